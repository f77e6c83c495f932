"""The sizes and shapes of a set's labelled objects, from which training makes its choices."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets.dataset import Sample
from specks.runtime.card import Preparation

LARGE_FRAME_PX = 2_500_000
_FEW_OBJECTS, _MANY_OBJECTS = 200, 2000
_ENOUGH_OUTLINES = 20  # A class needs this many outlines, or else one for most of its objects.
_FILLS_BOX = 0.99
_AT_EDGE_PX, _FEW_AT_EDGE = 1.5, 20
_ROUNDISH, _ROD = 2.4, 3.4  # a box's long side over its short one


@dataclass(frozen=True, eq=False)
class ObjectStats:
    """Lengths are in pixels of the original frames."""

    sides: NDArray  # (n, 2)
    class_id: NDArray
    places: NDArray  # (n, 3): image, and the centre's x and y
    frames_wh: NDArray
    areas: NDArray  # of the outlines, and NaN for a plain box

    @classmethod
    def of(cls, samples: list[Sample]) -> ObjectStats:
        xyxy = np.concatenate([sample.xyxy for sample in samples])
        image = np.arange(len(samples)).repeat([len(sample.xyxy) for sample in samples])
        real = np.concatenate([s.is_object & (s.certainties >= 0.5) for s in samples])
        shapes = (sample.shape(row) for sample in samples for row in range(len(sample.xyxy)))
        return cls(
            boxes.sides(xyxy)[real],
            np.concatenate([sample.class_id for sample in samples])[real],
            np.c_[image, boxes.centres(xyxy)][real],
            np.array([(sample.width, sample.height) for sample in samples]),
            np.array([shape.area if shape else np.nan for shape in shapes])[real],
        )

    def with_class(self, sides: NDArray) -> ObjectStats:
        """Adds a class of objects with these sides, each in an image of its own."""
        images = len(self.frames_wh) + np.arange(len(sides))
        return ObjectStats(
            np.r_[self.sides, sides],
            np.r_[self.class_id, np.full(len(sides), -1)],
            np.r_[self.places, np.c_[images, sides]],
            self.frames_wh,
            np.r_[self.areas, np.full(len(sides), np.nan)],
        )

    def as_boxes(self) -> ObjectStats:
        return replace(self, areas=np.full_like(self.areas, np.nan))

    @property
    def outlined(self) -> list[int]:
        """The classes with enough outlines to learn from. An upright rectangle is only a box."""
        is_outlined = abs(self.areas / self.sides.prod(1) - 1) > 1 - _FILLS_BOX
        own = {c: is_outlined[self.class_id == c] for c in np.unique(self.class_id).tolist()}
        return [c for c in own if own[c].sum() >= min(_ENOUGH_OUTLINES, len(own[c]) / 2)]

    @property
    def thickness(self) -> NDArray:
        """The short side of each box, or less where an outline shows a slanting, thin object."""
        return np.fmin(self.sides.min(1), 4 / np.pi * self.areas / self.sides.max(1))

    def least_visible(self, class_id: int, usual: float) -> float:
        """Estimates how much of a cut object must be in the frame for it to have a label.

        Objects lie as densely across the frame's edge as just inside it, so any that are missing
        there were left out. Where few come near an edge, the estimate stays near `usual`.
        """
        own = self.class_id == class_id
        sides, places = self.sides[own], self.places[own]
        frames, centres = self.frames_wh[places[:, 0].astype(int)], places[:, 1:]
        gaps = np.minimum(centres, frames - centres) - sides / 2 - _AT_EDGE_PX
        cut, near = (gaps < 0).sum(), ((gaps >= 0) & (gaps < sides)).sum()
        return float(1 - (cut + _FEW_AT_EDGE * (1 - usual)) / (near + _FEW_AT_EDGE))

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

    def share_overlapping(self, least_iou: float) -> float:
        """Returns the share of the boxes that overlap another of their image and class."""
        groups = np.c_[self.places[:, 0], self.class_id] * 2 * self.frames_wh.max()
        centres = self.places[:, 1:] + groups  # Each group gets a region of its own.
        xyxy = np.c_[centres - self.sides / 2, centres + self.sides / 2]
        return len(np.union1d(*boxes.overlapping_pairs(xyxy, least_iou)[:2])) / len(xyxy)

    @property
    def scarcity(self) -> float:
        """How easily the objects could be learned by heart, from 0 to 1."""
        bounds = np.log([_FEW_OBJECTS, _MANY_OBJECTS])
        return float(np.interp(np.log(len(self.sides)), bounds, [1, 0]))

    @property
    def most_turn(self) -> float:
        """The largest turn, in radians. It is 0 for rods whose boxes hide which way they lie."""
        proportions = np.where(np.isnan(self.areas), self.sides.max(1) / self.sides.min(1), 1)
        proportions = self.by_class(proportions, 90).max()
        return float(np.interp(proportions, [_ROUNDISH, _ROD], [math.pi / 4, 0]))
