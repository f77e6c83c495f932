"""Fits the velocity of a drop on demand to frames at known strobe delays."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from specks.jet.vision.reading import Reading

_FITTED = 8  # frames


class Flight:
    def __init__(self) -> None:
        self._track: deque[tuple[float, ...]] = deque(maxlen=_FITTED)  # delay, x, y

    def _velocity(self) -> NDArray | None:
        track = np.array(self._track).reshape(-1, 3)
        if len(track) < 2 or not np.ptp(track[:, 0]):
            return None
        track -= track.mean(0)
        return track[:, 0] @ track[:, 1:] / (track[:, 0] @ track[:, 0])

    def _same_drop(self, centres: NDArray, delay_us: float, diameter: float) -> int | None:
        """Returns the row of `centres` (in order of flight) that is the followed drop, if any."""
        if not self._track:
            return None
        then, *place = self._track[-1]
        if (velocity := self._velocity()) is None:
            ahead = (centres - place) @ (centres[-1] - centres[0]) * (delay_us - then)
            misses = np.where(ahead < 0, np.inf, np.hypot(*(centres - place).T))
            return int(misses.argmin()) if np.isfinite(misses.min()) else None
        step = velocity * (delay_us - then)
        misses = np.hypot(*(centres - place - step).T)
        is_near = misses.min() < max(diameter / 2, np.hypot(*step) / 2)
        return int(misses.argmin()) if is_near else None

    def update(self, reading: Reading, delay_us: float) -> NDArray | None:
        """Returns x and y velocity in pixels a microsecond, or None until a drop is seen twice."""
        if not (centres := np.array([drop.centre for drop in reading.mains])).size:
            self._track.clear()
            return None
        if (same := self._same_drop(centres, delay_us, reading.diameter or 0)) is None:
            self._track.clear()
        self._track.append((delay_us, *centres[same or 0]))
        return self._velocity()
