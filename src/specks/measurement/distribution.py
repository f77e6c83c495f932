"""Size distributions by number and by volume, corrected for the objects that the frame cuts.

A large object is cut more often than a small one. So each whole object counts for one over its
chance of being whole, as Miles (1974) and Lantuéjoul (1980) showed.
"""

import math
from array import array
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from specks.measurement.objects import CUT, MeasuredObject, room_for

PERCENTILES = 10, 50, 90
MEASURES = "length", "width", "diameter"
MOST_UNSIZED = 0.2
Basis = Literal["number", "volume", "uncorrected"]

_COLUMNS = *MEASURES, "diagonal", "weight"
_TOO_LARGE = 1.25  # A cut object is in a class of its own at this many times the largest whole one.


class Distribution(NamedTuple):
    sizes: NDArray  # in rising order
    weights: NDArray
    unsized: float  # This share of the objects, by the same weights, has no size.

    @property
    def is_sound(self) -> bool:
        return bool(len(self.sizes)) and self.unsized <= MOST_UNSIZED

    def at(self, percents: ArrayLike) -> NDArray:
        below = self.weights.cumsum() - self.weights / 2
        return np.interp(percents, 100 * below / self.weights.sum(), self.sizes)

    @property
    def percentiles(self) -> list[float | None]:
        """D10, D50 and D90. They are None if too many objects have no size."""
        return self.at(PERCENTILES).tolist() if self.is_sound else [None] * len(PERCENTILES)


class SizeSample:
    """Collects objects in one unit of length, and keeps five numbers of each."""

    def __init__(self) -> None:
        self._rows = array("f")
        self.count = self.sized = self.cut = 0

    @classmethod
    def pooled(cls, samples: Iterable[Self]) -> Self:
        pool = cls()
        for sample in samples:
            pool.extend(sample)
        return pool

    def extend(self, other: Self) -> None:
        self._rows += other._rows
        self.count += other.count
        self.sized += other.sized
        self.cut += other.cut

    def add(self, found: MeasuredObject, frame_wh: tuple[int, int] | None, scale: float) -> None:
        """Give no `frame_wh` for an object that no border could have cut."""
        sizes = (None,) * 3 if found.flag else (found.length, found.width, found.diameter)
        diagonal = math.dist(found.xyxy[:2], found.xyxy[2:])
        self._rows.extend(size * scale if size else math.nan for size in (*sizes, diagonal))
        weight = 1 / room_for(found.xyxy, frame_wh) if frame_wh else 1
        self._rows.append(0 if found.flag == CUT else weight)
        self.count += 1
        self.sized += not found.flag
        self.cut += found.flag == CUT

    def distribution(self, measure: str, basis: Basis = "number") -> Distribution:
        """A volume is that of a sphere with the object's diameter. Uncorrected is by number."""
        own = dict(zip(_COLUMNS, np.array(self._rows, float).reshape(-1, 5).T, strict=True))
        weights, diagonals = own["weight"], np.nan_to_num(own["diagonal"])
        # Objects that were framed on purpose are not cut, so no more are added than were cut.
        if (added := (weights - 1).clip(0)).sum() > self.cut:
            weights -= added * (1 - self.cut / added.sum())
        # No whole object can stand for a cut one that is larger than them all.
        weights[diagonals > _TOO_LARGE * diagonals[weights > 0].max(initial=0)] = 1
        if basis == "uncorrected":
            weights = np.sign(weights)
        power = 3 if basis == "volume" else 0
        # Objects without a size have a box, so boxes tell how much of the volume is theirs.
        amounts, is_sized = weights * diagonals**power, ~np.isnan(own[measure])
        unsized = amounts[~is_sized].sum() / amounts.sum() if amounts.any() else 0
        rows = own[measure].argsort()[: is_sized.sum()]
        weights = weights[rows] * own["diameter"][rows] ** power
        return Distribution(own[measure][rows], weights, float(unsized))
