"""Picking a model's thresholds on the validation images, where those are enough to judge by."""

import numpy as np
from numpy.typing import NDArray

from specks.detections import Detections
from specks.evaluation.matching import Matches
from specks.evaluation.stops import Stops
from specks.evaluation.thresholds import DEFAULT, pick_thresholds
from specks.training.engine.validation import ENOUGH_OBJECTS, Validation
from specks.training.finetuning import EarlierRun
from specks.training.model import ModelSpec
from specks.training.storage import NEVER, Thresholds


def calibrate(
    spec: ModelSpec,
    validation: Validation,
    findings: list[Detections],
    labels: NDArray,
    earlier: EarlierRun | None,
) -> Thresholds:
    """`labels` counts each class's training boxes. A class never taught is never reported."""
    classes = len(spec.class_names)
    matches = Matches.of(validation.samples, findings)
    if validation.can_pick_thresholds:
        levels = np.array(pick_thresholds(matches, classes))
        stop = Stops.of(validation.samples, findings).threshold()
    else:
        levels, stop = np.full(classes, spec.architecture.default_threshold), DEFAULT
    levels[labels == 0] = NEVER
    if earlier:
        validated = np.bincount(matches.true_class, minlength=classes) >= ENOUGH_OBJECTS
        is_judged = validated[earlier.own_ids] & validation.can_pick_thresholds
        kept = earlier.is_known & (earlier.is_lacking | ~is_judged)
        levels[earlier.own_ids[kept]] = np.array(earlier.thresholds.by_class)[kept]
        if not validation.can_pick_thresholds:
            stop = earlier.thresholds.stop
        elif earlier.is_lacking.any():  # A higher one might pass the objects that were not seen.
            stop = min(stop, earlier.thresholds.stop)
    return Thresholds(by_class=tuple(levels.tolist()), stop=stop)
