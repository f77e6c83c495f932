"""Which level of an image pyramid answers for which objects.

Each level is the one before at half the size. A large object is small at some level, so a small
network finds it there, and a small crop is enough to learn it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_OVERLAP = 1.25  # Neighbouring levels both take an object whose size is this near their border.


class Pyramid(NamedTuple):
    levels: int = 1
    longest_px: float = math.inf  # of the objects that a level takes, unless it is the last

    def level_for(self, lengths: NDArray, rng: np.random.Generator | None = None) -> NDArray:
        """Returns the finest level that takes each object or, given `rng`, any that does."""
        spread = rng.uniform(1, _OVERLAP, len(lengths)) if rng else 1
        return (self.longest_px * 2 ** np.arange(self.levels - 1)).searchsorted(lengths * spread)

    def takes(self, lengths: NDArray, level: NDArray, *, nearly: bool = False) -> NDArray:
        """Returns whether a level answers for objects that are this long in it."""
        slack = _OVERLAP if nearly else 1
        return ((level == 0) | (lengths * slack >= self.longest_px / 2 / _OVERLAP)) & (
            (level == self.levels - 1) | (lengths / slack <= self.longest_px)
        )

    def as_seen(self, large_px: float) -> float:
        """Returns how long the largest objects are at their own levels."""
        return max(min(large_px, self.longest_px), large_px / 2 ** (self.levels - 1))
