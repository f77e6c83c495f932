"""Medians over time: each half second for the page, and each ten seconds for the store."""

import time
from collections import deque
from typing import Any

from specks.jet.vision.record import QUANTITIES, summary

STEP_S = 0.5
_POINTS, _ENTRY_EVERY_S = 1200, 10


class Trend:
    def __init__(self, now: float) -> None:
        self.points: deque[dict[str, Any]] = deque(maxlen=_POINTS)
        self._values: list[dict[str, Any]] = []  # of every frame since the last entry
        self._plotted, self._plotted_at, self._entered_at = 0, now, now

    def add(self, record: dict[str, Any]) -> None:
        self._values.append({key: record[key] for key in ("frame", "dropped", *QUANTITIES)})

    def advance(self, status: str, now: float) -> dict[str, Any] | None:
        """Adds a point if one is due. Returns the medians for the store if those are due."""
        if now - self._plotted_at < STEP_S or not (new := self._values[self._plotted :]):
            return None
        self.points.append({"time": time.time(), "status": status} | summary(new))
        self._plotted, self._plotted_at = len(self._values), now
        if now - self._entered_at < _ENTRY_EVERY_S:
            return None
        values, self._values, self._plotted, self._entered_at = self._values, [], 0, now
        return values[-1] | summary(values)
