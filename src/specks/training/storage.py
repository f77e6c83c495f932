"""Weights and checkpoints on disk: tensors with a JSON record, and nothing pickled."""

from pathlib import Path
from typing import Self

import safetensors
import safetensors.torch
from torch import Tensor

from specks.errors import FileError, validated, wrap_file_errors
from specks.files import StrPath, write_atomically
from specks.runtime.card import (
    METADATA_KEY,
    ModelCard,
    PatchMemorySettings,
    SecondLookSettings,
    UnknownScales,
    stored_json,
)
from specks.runtime.palette import Palette
from specks.settings import StrictModel
from specks.training.catalogue import named_models, named_recipes, restored
from specks.training.folder import WEIGHTS_FILE
from specks.training.migrations import FORMAT_VERSION, migrate
from specks.training.model import Model, ModelSpec
from specks.training.plan import Plan
from specks.training.pruning import take_widths

NEVER = 1.0  # the threshold of a class that nothing taught
PARTS = "parts/"  # This starts the names of tensors that are not the main network's.


class Thresholds(StrictModel):
    by_class: tuple[float, ...]
    stop: float
    unknown: UnknownScales | None = None
    good_frames: int = 0  # how many set these

    @classmethod
    def of(cls, card: ModelCard) -> Self:
        frames = card.false_stops.frames if card.false_stops else 0
        levels = {"by_class": card.thresholds, "stop": card.stop_threshold}
        return cls.model_validate(levels | {"unknown": card.unknown, "good_frames": frames})


class Weights(StrictModel):
    format_version: int = FORMAT_VERSION
    plan: Plan
    labels_digest: str  # identifies the data and the teacher; empty if that is not known
    thresholds: Thresholds | None = None  # known once the training has ended
    trained_on: tuple[str, ...] = ()
    tuned_on: tuple[str, ...] = ()
    second_look: SecondLookSettings | None = None
    patch_memory: PatchMemorySettings | None = None
    palette: Palette | None = None


class LoopState(StrictModel):
    step: int = 0
    share: float = 0.0  # of the budget
    seconds: float = 0.0
    history: tuple[dict[str, float], ...] = ()
    checks: int = 0  # the number of the last validation
    best: float = -1.0
    stale: int = 0  # validations since the best one


class Checkpoint(Weights):
    state: LoopState = LoopState()
    earlier: Weights | None = None  # the run that is being fine-tuned
    # The fingerprints of the held-out images, if today's rule would hold out others.
    held_out: tuple[str, ...] | None = None


def save(path: Path, record: Weights, tensors: dict[str, Tensor]) -> None:
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(dense, {METADATA_KEY: record.model_dump_json()}))


def load[W: Weights](path: Path, kind: type[W]) -> tuple[W, dict[str, Tensor]]:
    with (
        wrap_file_errors(path, "is damaged", safetensors.SafetensorError),
        safetensors.safe_open(path, "pt") as file,
    ):
        content = stored_json(file.metadata(), path, FORMAT_VERSION)
        # Copies, or the file would stay mapped and Windows could not replace it.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    with wrap_file_errors(path, "has damaged metadata", KeyError, TypeError), validated(path):
        migrate(content, tensors, path)
        for record in filter(None, (content, content.get("earlier"))):
            plan, spec = record["plan"], record["plan"]["spec"]
            plan["recipe"] = restored(named_recipes(), plan["recipe"])
            spec["architecture"] = restored(named_models(), spec["architecture"])
        return kind.model_validate(content), tensors


def weights_file(run: StrPath) -> Path:
    """Finds the weights, given a run folder, its weights file or its model file."""
    path = Path(run)
    if path.suffix != ".safetensors":
        path = (path.parent if path.is_file() else path) / WEIGHTS_FILE
    if not path.is_file():
        raise FileError(path, "no such file; it is written when a training ends")
    return path


def load_weights(run: StrPath) -> tuple[Weights, dict[str, Tensor]]:
    return load(weights_file(run), Weights)


def model_from(spec: ModelSpec, tensors: dict[str, Tensor]) -> Model:
    model = Model(spec)
    if spec.pruned:
        take_widths(model, tensors)
    model.load_state_dict({k: own for k, own in tensors.items() if not k.startswith(PARTS)})
    return model


def load_model(run: StrPath) -> Model:
    record, tensors = load_weights(run)
    return model_from(record.plan.spec, tensors).eval()


def prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {prefix + key: value for key, value in tensors.items()}


def section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key[len(prefix) :]: value for key, value in tensors.items() if key.startswith(prefix)}
