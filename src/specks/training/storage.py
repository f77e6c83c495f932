"""Weights and checkpoints on disk: tensors with a JSON record, and nothing pickled."""

from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from specks.errors import FileError, validated, wrap_file_errors
from specks.files import StrPath, write_atomically
from specks.runtime.card import METADATA_KEY, stored_json
from specks.settings import StrictModel
from specks.training.model import Model
from specks.training.plan import Plan
from specks.training.pruning import take_widths

FORMAT_VERSION = 2  # version 1 lacks fields that have defaults
WEIGHTS_FILE = "weights.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"


class Weights(StrictModel):
    format_version: int = FORMAT_VERSION
    plan: Plan
    trained_on: tuple[str, ...] = ()
    tuned_on: tuple[str, ...] = ()


class Progress(StrictModel):
    step: int = 0
    share: float = 0.0  # of the budget
    seconds: float = 0.0
    history: tuple[dict[str, float], ...] = ()
    checks: int = 0  # the number of the last validation
    best: float = -1.0
    stale: int = 0  # validations since the best one


class Checkpoint(Weights):
    progress: Progress = Progress()
    labels_digest: str


W = TypeVar("W", bound=Weights)


def save(path: Path, record: Weights, tensors: dict[str, Tensor]) -> None:
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(dense, {METADATA_KEY: record.model_dump_json()}))


def load(path: Path, kind: type[W]) -> tuple[W, dict[str, Tensor]]:
    with (
        wrap_file_errors(path, "is damaged", safetensors.SafetensorError),
        safetensors.safe_open(path, "pt") as file,
    ):
        content = stored_json(file.metadata(), path, FORMAT_VERSION)
        # Copies, or the file would stay mapped and Windows could not replace it.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    with validated(path):
        return kind.model_validate(content), tensors


def weights_file(run: StrPath) -> Path:
    """From a run folder, its weights file, or the model.onnx beside that."""
    path = Path(run)
    if path.suffix != ".safetensors":
        path = (path.parent if path.is_file() else path) / WEIGHTS_FILE
    if not path.is_file():
        raise FileError(path, "no such file; it is written when a training ends")
    return path


def load_weights(run: StrPath) -> tuple[Weights, dict[str, Tensor]]:
    return load(weights_file(run), Weights)


def load_model(run: StrPath) -> Model:
    record, tensors = load_weights(run)
    model = Model(record.plan)
    if record.plan.pruned:
        take_widths(model, tensors)
    model.load_state_dict(tensors)
    return model.eval()


def section(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    return {
        key.removeprefix(f"{name}/"): value
        for key, value in tensors.items()
        if key.startswith(f"{name}/")
    }


@torch.no_grad()
def start_from(model: Model, earlier: Weights, tensors: dict[str, Tensor]) -> None:
    """Copy every layer that fits. Classes keep what was learned about them by name."""
    own = model.state_dict()
    known = {name.casefold(): row for row, name in enumerate(earlier.plan.class_names)}
    class_layers = model.network.class_layers()
    by_class = {name for name, layer in model.named_modules() if layer in class_layers}
    for name in own.keys() & tensors.keys():
        old, new = tensors[name], own[name]
        if name.rpartition(".")[0] not in by_class:
            if old.shape == new.shape:
                new.copy_(old)
        elif old.shape[1:] == new.shape[1:]:
            new[len(model.plan.class_names) :] = old[len(earlier.plan.class_names) :]
            for row, class_name in enumerate(model.plan.class_names):
                if class_name.casefold() in known:
                    new[row] = old[known[class_name.casefold()]]
