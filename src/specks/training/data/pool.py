"""The training frames that are in memory."""

import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.datasets.dataset import Sample
from specks.runtime.card import Preparation
from specks.threads import map_ahead
from specks.training.data.survey import load_prepared

MAX_BYTES = 1_000_000_000
MAX_FRAMES = 4000


def frames_that_fit(samples: list[Sample], how: Preparation, budget_bytes: float) -> int:
    pixels = np.mean([s.width * s.height * how.scale_for(s.width, s.height) ** 2 for s in samples])
    return max(int(budget_bytes / (pixels * how.channels * (1 if how.white == 255 else 2))), 1)


class FramePool:
    """It holds all the frames if they fit, or else a window that moves through them.

    What it holds depends only on how many frames have been replaced, so a run resumes exactly.
    A shallow copy keeps its frames when the pool moves on.
    """

    def __init__(self, samples: list[Sample], how: Preparation, seed: int) -> None:
        self.samples, self.how = samples, how
        self.capacity = min(len(samples), MAX_FRAMES, frames_that_fit(samples, how, MAX_BYTES))
        self._order = np.random.default_rng(seed).permutation(len(samples))
        self._replaced: int | None = None
        self.rows = np.empty(0, int)
        self.frames: dict[int, NDArray] = {}
        self._pyramids: dict[int, dict[int, NDArray]] = {}
        self.fingerprints: set[str] = set()  # of every frame loaded so far

    def at_level(self, row: int, level: int) -> NDArray:
        """Returns a held frame, halved `level` times."""
        levels = self._pyramids[row]
        if level not in levels:
            levels.update(enumerate(images.pyramid(self.frames[row], level + 1)))
        return levels[level]

    def advance(self, replaced: int) -> None:
        replaced = replaced if self.capacity < len(self.samples) else 0
        if replaced == self._replaced:
            return
        self._replaced = replaced
        self.rows = self._order.take(np.arange(replaced, replaced + self.capacity), mode="wrap")
        wanted = set(self.rows.tolist())
        self.frames = {row: pixels for row, pixels in self.frames.items() if row in wanted}
        self._pyramids = {row: self._pyramids.get(row, {}) for row in wanted}
        missing = sorted(wanted - self.frames.keys())
        loaded = map_ahead(lambda row: load_prepared(self.samples[row], self.how), missing)
        for row, (pixels, identity) in zip(missing, loaded, strict=True):
            self.frames[row] = pixels
            self.fingerprints.add(identity)
