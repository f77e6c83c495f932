"""What a training learns from: labels, good frames, a teacher and an earlier run."""

from itertools import compress

import torch
from torch import Tensor

from specks.datasets.dataset import Dataset, Sample, class_counts
from specks.datasets.load import load_dataset
from specks.detections import UNKNOWN
from specks.errors import FileError
from specks.files import StrPath
from specks.progress import log
from specks.training import storage
from specks.training.data.good_frames import good_digest, read_good_frames, require_enough
from specks.training.data.hold_out import labels_digest
from specks.training.data.sets import divide, has_objects
from specks.training.data.teaching import Teacher
from specks.training.finetuning import EarlierRun
from specks.training.model import Model
from specks.training.recipes.base import Recipe
from specks.training.request import TrainingRequest
from specks.training.storage import Weights


class Sources:
    """The files that the user gave."""

    def __init__(self, data: StrPath | Dataset | None, request: TrainingRequest) -> None:
        self.teacher = Teacher(request.teacher, request.unlabelled) if request.teacher else None
        if not (data is None or isinstance(data, Dataset)):
            data = load_dataset(data).require_sound()
        self.dataset = data
        self.good = read_good_frames(request.good, self.dataset)
        self.paths = [*([self.dataset.path] if self.dataset else []), *request.good]
        self.has_good_folders = bool(request.good)
        self.digest = labels_digest(self.dataset) if self.dataset else ""
        self.digest += (self.teacher.identity if self.teacher else "") + good_digest(self.good)


class Inputs:
    """The sources, divided into sets and given their classes."""

    def __init__(
        self,
        sources: Sources,
        recipe: Recipe,
        false_stops: float | None,
        earlier: Weights | None,
        held_out: tuple[str, ...] | None = None,
    ) -> None:
        self.sources, dataset = sources, sources.dataset
        needs_objects = not (sources.has_good_folders or earlier)
        self.sets = divide(
            dataset, sources.good, false_stops, held_out, needs_objects=needs_objects
        )
        # Without any object, painted defects are all that a network can be taught and checked on.
        self.finds_unknown = sources.has_good_folders or not has_objects(dataset)
        if self.finds_unknown:
            require_enough(len(self.sets.all_good) + len(self.sets.calibration), sources.paths[-1])
        self.finds_unknown |= bool(earlier and earlier.plan.finds_unknown)

        names = dataset.class_names if dataset and has_objects(dataset) else ()
        if earlier and not names:
            names = earlier.plan.spec.class_names
        if self.finds_unknown and UNKNOWN not in names:
            if UNKNOWN in map(str.casefold, names):
                cause = f"has a class that differs from {UNKNOWN!r} only in case; rename it"
                raise FileError(sources.paths[0], cause)
            names = *names, UNKNOWN
        labelled = self.sets.labelled
        self.earlier = EarlierRun(earlier, names, labelled, recipe) if earlier else None
        self.class_names = self.earlier.class_names if self.earlier else names
        self.labels = class_counts(labelled, len(self.class_names))
        self._labelled = labelled

    def ask_teacher(self) -> None:
        if (teacher := self.sources.teacher) and (dataset := self.sources.dataset):
            self._labelled = teacher.label(dataset, self._labelled)

    def rehearse(self, tensors: dict[str, Tensor], device: torch.device) -> Model | None:
        """Returns the earlier model, frozen, if it has classes that must be rehearsed."""
        if not ((earlier := self.earlier) and earlier.is_lacking.any()):
            return None
        lacking = ", ".join(compress(earlier.spec.class_names, earlier.is_lacking))
        log.info("these images hold little or no %s: rehearsing from the earlier model", lacking)
        model = storage.model_from(earlier.spec, tensors).requires_grad_(False).eval()
        self._labelled = earlier.label_unnamed(model.to(device), self._labelled)
        return model

    @property
    def training(self) -> list[Sample]:
        """These are the images that the main network trains on."""
        return self._labelled + self.sets.good_for_network
