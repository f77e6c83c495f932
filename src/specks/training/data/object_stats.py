"""The sizes and shapes of a set's labelled objects, from which training makes its choices."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets.dataset import Sample
from specks.runtime.card import Preparation

LARGE_FRAME_PX = 2_500_000
_FEW_OBJECTS, _MANY_OBJECTS = 200, 2000
_ROUNDISH, _ROD = 2.4, 3.4  # a box's long side over its short one


@dataclass(frozen=True, eq=False)
class ObjectStats:
    """Lengths are in pixels of the original frames."""

    sides: NDArray  # (n, 2)
    class_id: NDArray
    places: NDArray  # (n, 3): image, and the centre's x and y
    frames_wh: NDArray

    @classmethod
    def of(cls, samples: list[Sample]) -> "ObjectStats":
        xyxy = np.concatenate([sample.xyxy for sample in samples])
        image = np.arange(len(samples)).repeat([len(sample.xyxy) for sample in samples])
        real = np.concatenate([s.is_object & (s.certainties >= 0.5) for s in samples])
        return cls(
            boxes.sides(xyxy)[real],
            np.concatenate([sample.class_id for sample in samples])[real],
            np.c_[image, boxes.centres(xyxy)][real],
            np.array([(sample.width, sample.height) for sample in samples]),
        )

    def with_class(self, sides: NDArray) -> "ObjectStats":
        """Adds a class of objects with these sides, each in an image of its own."""
        images = len(self.frames_wh) + np.arange(len(sides))
        return ObjectStats(
            np.r_[self.sides, sides],
            np.r_[self.class_id, np.full(len(sides), -1)],
            np.r_[self.places, np.c_[images, sides]],
            self.frames_wh,
        )

    def by_class(self, values: NDArray, percentile: float) -> NDArray:
        """Returns each class's percentile, so that a rare class counts as much as a common one."""
        return np.array(
            [
                np.percentile(values[self.class_id == c], percentile)
                for c in np.unique(self.class_id)
            ]
        )

    @property
    def small(self) -> float:
        return float(self.by_class(np.sqrt(self.sides.prod(1)), 20).min())

    @property
    def large(self) -> float:
        longest = self.sides.max(1)
        return float(max(np.percentile(longest, 97), self.by_class(longest, 70).max()))

    @property
    def frame_px(self) -> float:
        return float(np.median(self.frames_wh.prod(1)))

    def scales(self, how: Preparation) -> NDArray:
        return np.array([how.scale_for(*size) for size in self.frames_wh.tolist()])

    def typical_scale(self, how: Preparation) -> float:
        return float(np.median(self.scales(how)))

    @property
    def allow_transposes(self) -> bool:
        """A class that is mostly tall or mostly wide may be defined by its direction."""
        leaning = self.by_class(np.log(self.sides[:, 0] / self.sides[:, 1]), 50)
        return bool(np.abs(leaning).max() < np.log(1.4))

    @property
    def scarcity(self) -> float:
        """How easily the objects could be learned by heart, from 0 to 1."""
        bounds = np.log([_FEW_OBJECTS, _MANY_OBJECTS])
        return float(np.interp(np.log(len(self.sides)), bounds, [1, 0]))

    @property
    def most_turn(self) -> float:
        """The largest turn, in radians. It is 0 for rods, as a box hides which way a rod lies."""
        proportions = self.by_class(self.sides.max(1) / self.sides.min(1), 90).max()
        return float(np.interp(proportions, [_ROUNDISH, _ROD], [math.pi / 4, 0]))
