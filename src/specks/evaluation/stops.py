"""Scores for a station that stops on any finding, and the sugar-bag paper's placement trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets.dataset import Sample
from specks.datasets.regions import holds
from specks.detections import Detections
from specks.evaluation.intervals import share_with_interval

MISS_COST = 10  # in false stops
LEVELS = np.arange(5, 96) / 100
_ON_THE_OBJECT_IOU, _WITHIN_THE_OBJECT = 0.1, 0.8
_TABLED = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95


def surest_on(
    xyxy: NDArray, found: Detections, min_iou: float, *, pieces: bool = False
) -> tuple[NDArray, NDArray]:
    """The confidence of the surest finding on each box, and the rows of all that are on one.

    With `pieces`, a finding that lies within a box is on it, however small it is.
    """
    both = np.concatenate([found.xyxy, xyxy])
    finding, box, overlap = boxes.overlapping_pairs(both, 1e-9 if pieces else min_iou)
    shared = boxes.intersection(both[finding], both[box])
    is_on = (overlap >= min_iou) | (shared >= _WITHIN_THE_OBJECT * boxes.area(both[finding]))
    across = is_on & (finding < len(found)) & (box >= len(found))
    surest = np.zeros(len(xyxy))
    np.maximum.at(surest, box[across] - len(found), found.confidence[finding[across]])
    return surest, finding[across]


@dataclass(frozen=True, eq=False)
class Stops:
    """A finding on an object stops the robot, whatever its class and however loose its box."""

    objects: NDArray  # the confidence of the surest finding on each
    strays: NDArray  # of each finding that is on no object
    surest_strays: NDArray  # in each frame
    scores: NDArray  # of each frame, which is the confidence of its surest finding
    is_clean: NDArray
    has_objects: NDArray
    is_fault: NDArray  # The frame's view cannot be judged, so it stops at any threshold.

    @classmethod
    def of(
        cls, samples: list[Sample], findings: list[Detections], faults: Sequence[str] = ()
    ) -> Self:
        objects, strays = [], []
        findings = [
            found if sample.finished is None else found[holds(sample.finished, found.xyxy)]
            for sample, found in zip(samples, findings, strict=True)
        ]
        for sample, found in zip(samples, findings, strict=True):
            surest, on_objects = surest_on(sample.xyxy, found, _ON_THE_OBJECT_IOU, pieces=True)
            objects.append(surest[sample.is_object])
            strays.append(np.delete(found.confidence, on_objects))
        return cls(
            np.concatenate(objects),
            np.concatenate(strays),
            np.array([own.max(initial=0) for own in strays]),
            np.array([found.confidence.max(initial=0) for found in findings]),
            np.array([len(sample.xyxy) == 0 for sample in samples]),
            np.array([sample.is_object.any() for sample in samples]),
            np.array([bool(cause) for cause in faults] or [False] * len(samples)),
        )

    def rates(self, levels: NDArray) -> tuple[NDArray, NDArray]:
        """The share of objects missed, and the false stops of a frame, at each threshold.

        Neither depends on how many objects were laid in one frame. A frame's further strays count
        ever less: in full they would outweigh most misses, and as nothing they would make
        stopping always the cheapest choice.
        """
        missed = np.sort(self.objects).searchsorted(levels)
        strays = len(self.strays) - np.sort(self.strays).searchsorted(levels)
        return missed / max(len(self.objects), 1), np.log1p(strays / len(self.is_clean))

    def threshold(self) -> float:
        """The cheapest level, for where good frames are too few to set one.

        Among equals it leans to the low side, where misses are rarer.
        """
        missed, false = self.rates(LEVELS)
        cost = MISS_COST * missed + false
        cheapest = LEVELS[np.isclose(cost, cost.min())]
        return float(cheapest[len(cheapest) // 4])

    def summary(self, threshold: float) -> dict[str, Any]:
        stops = (self.scores >= threshold) | self.is_fault
        events = {
            "missed": self.objects < threshold,
            "false_stops": stops[self.is_clean],
            "passed_frames": ~stops[self.has_objects],
        }
        shares = {
            name: share_with_interval(int(own.sum()), len(own)) for name, own in events.items()
        }
        return {"threshold": threshold, **shares}

    def table(self, threshold: float) -> list[dict[str, Any]]:
        """Summaries at round thresholds, and at this one."""
        return [self.summary(level) for level in sorted({*_TABLED, threshold})]


def placement_trial(confusion: NDArray, class_names: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """T: found as its class; F: found as another; E: found where nothing is. Pr ignores misses."""
    trial = {}
    for index, name in enumerate(class_names):
        true, extra, missed = (
            int(confusion[at]) for at in ((index, index), (-1, index), (index, -1))
        )
        false = int(confusion[index, :-1].sum()) - true
        if true + false + extra + missed:
            trial[name] = {
                "T": true,
                "F": false,
                "E": extra,
                "Pr": share_with_interval(true, true + false + extra),
                "Ac": share_with_interval(extra, true + false + extra),
                "missed": share_with_interval(missed, true + false + missed),
            }
    return trial
