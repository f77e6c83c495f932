"""Starting from an earlier run, and keeping what it knew."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from specks.datasets.dataset import Sample, class_counts
from specks.detections import UNKNOWN
from specks.evaluation.evaluate import find_in
from specks.evaluation.thresholds import DEFAULT
from specks.training.data.teaching import with_findings
from specks.training.model import Model, ModelSpec
from specks.training.pruning import take_widths
from specks.training.recipes.base import Recipe
from specks.training.storage import NEVER, Thresholds, Weights


class EarlierRun:
    """What a fine-tuning must keep. The arrays have an entry for each of the earlier classes."""

    def __init__(
        self, record: Weights, names: tuple[str, ...], training: list[Sample], recipe: Recipe
    ) -> None:
        """`names` are the new set's classes. The new model has those first, then the others."""
        self.record, self.spec = record, record.plan.spec
        earlier_names, named = self.spec.class_names, {name.casefold() for name in names}
        self.class_names = *names, *(name for name in earlier_names if name.casefold() not in named)
        ids = {name.casefold(): index for index, name in enumerate(self.class_names)}
        self.own_ids = np.array([ids[name.casefold()] for name in earlier_names])
        defaults = (self.spec.architecture.default_threshold,) * len(earlier_names)
        self.thresholds = record.thresholds or Thresholds(by_class=defaults, stop=DEFAULT)
        self.is_known = np.array(self.thresholds.by_class) < NEVER
        if record.plan.finds_unknown:  # Every training teaches this class anew.
            self.is_known[earlier_names.index(UNKNOWN)] = False
        counts = class_counts(training, len(self.class_names))[self.own_ids]
        self.is_lacking = self.is_known & (counts < recipe.rehearsal.below_objects)
        self._is_unnamed = self.is_known & (self.own_ids >= len(names))

    def label_unnamed(self, model: Model, samples: list[Sample]) -> list[Sample]:
        """Nobody looked for a class that the set does not name, so the earlier `model` does."""
        if not self._is_unnamed.any():
            return samples
        levels = np.where(self._is_unnamed, self.thresholds.by_class, NEVER)
        detector = model.detector()
        labelled = []
        for sample, found in zip(
            samples, find_in(detector, samples, "finding earlier classes"), strict=True
        ):
            found = found[found.confidence >= levels[found.class_id]]
            found = replace(found, class_id=self.own_ids[found.class_id])
            labelled.append(with_findings(sample, found, np.ones(len(found))))
        return labelled


@torch.no_grad()
def start_from(model: Model, earlier: ModelSpec, tensors: dict[str, Tensor]) -> None:
    """Copies every layer that fits. Classes keep what was learned about them by name."""
    if earlier.pruned:
        take_widths(model, tensors)
    own = model.state_dict()
    known = {name.casefold(): row for row, name in enumerate(earlier.class_names)}
    class_layers = model.network.class_layers()
    by_class = {name for name, layer in model.named_modules() if layer in class_layers}
    for name in own.keys() & tensors.keys():
        old, new = tensors[name], own[name]
        if name.rpartition(".")[0] not in by_class:
            if old.shape == new.shape:
                new.copy_(old)
        elif old.shape[1:] == new.shape[1:]:
            # Only one of the two may have an outline's code after its box.
            own_rest, rest = new[len(model.spec.class_names) :], old[len(earlier.class_names) :]
            own_rest[: len(rest)] = rest[: len(own_rest)]
            for row, class_name in enumerate(model.spec.class_names):
                if class_name.casefold() in known:
                    new[row] = old[known[class_name.casefold()]]
