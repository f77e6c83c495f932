"""Scores for a station that stops on any finding, and the sugar-bag paper's placement trial."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets.dataset import Sample
from specks.detections import Detections
from specks.evaluation.intervals import share_with_interval

MISS_COST = 10  # in false stops
LEVELS = np.arange(5, 96) / 100
_ON_THE_OBJECT_IOU = 0.1


def surest_on(xyxy: NDArray, found: Detections, min_iou: float) -> tuple[NDArray, NDArray]:
    """The confidence of the surest finding on each box, and the rows of all that are on one."""
    finding, box, _ = boxes.overlapping_pairs(np.concatenate([found.xyxy, xyxy]), min_iou)
    across = (finding < len(found)) & (box >= len(found))
    surest = np.zeros(len(xyxy))
    np.maximum.at(surest, box[across] - len(found), found.confidence[finding[across]])
    return surest, finding[across]


@dataclass(frozen=True, eq=False)
class Stops:
    """A finding on an object stops the robot, whatever its class and however loose its box."""

    objects: NDArray  # the confidence of the surest finding on each
    strays: NDArray  # of each finding that is on no object
    surest_strays: NDArray  # in each frame
    is_clean: NDArray

    @classmethod
    def of(cls, samples: list[Sample], findings: list[Detections]) -> Self:
        objects, strays = [], []
        for sample, found in zip(samples, findings, strict=True):
            surest, on_objects = surest_on(sample.xyxy, found, _ON_THE_OBJECT_IOU)
            objects.append(surest[sample.is_object])
            strays.append(np.delete(found.confidence, on_objects))
        is_clean = np.array([len(sample.xyxy) == 0 for sample in samples])
        surest_strays = np.array([own.max(initial=0) for own in strays])
        return cls(np.concatenate(objects), np.concatenate(strays), surest_strays, is_clean)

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
        """The cheapest level. Among equals it leans to the low side, where misses are rarer."""
        missed, false = self.rates(LEVELS)
        cost = MISS_COST * missed + false
        cheapest = LEVELS[np.isclose(cost, cost.min())]
        return float(cheapest[len(cheapest) // 4])

    def summary(self, threshold: float) -> dict[str, Any]:
        clean = self.surest_strays[self.is_clean]
        return {
            "threshold": threshold,
            "missed": share_with_interval(int((self.objects < threshold).sum()), len(self.objects)),
            "false_stops": share_with_interval(int((clean >= threshold).sum()), len(clean)),
        }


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
