"""Picking confidence thresholds."""

import numpy as np

from specks.evaluation.matching import Matches

DEFAULT = 0.25
_LEVELS = np.arange(0.05, 0.951, 0.01)
_ENOUGH_OBJECTS = 20
_AS_GOOD = 0.01


def _best(matches: Matches, class_id: int | None) -> float | None:
    """The middle of the levels with about the best F1, which is steadier than the very best."""
    f1 = matches.curve(class_id, _LEVELS)[2]
    good = _LEVELS[f1 >= f1.max() - _AS_GOOD]
    return round(float(good[len(good) // 2]), 2) if f1.max() > _AS_GOOD else None


def pick_thresholds(matches: Matches, classes: int) -> tuple[float, ...]:
    """One for each class. Classes with few objects share the one that suits all."""
    pooled = _best(matches, None) or DEFAULT
    objects = np.bincount(matches.true_class, minlength=classes)
    return tuple(
        (objects[class_id] >= _ENOUGH_OBJECTS and _best(matches, class_id)) or pooled
        for class_id in range(classes)
    )
