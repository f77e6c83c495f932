"""Follows droplets through the frames of one view."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks.crystals.fields import FieldOfView, Observation

_MOST_MISSES = 5  # frames in a row


class Time(NamedTuple):
    value: float  # since the recording's start
    unit: str  # "s", or "frames" where nothing gives the interval


@dataclass(eq=False)
class Track:
    """A droplet's history. It counts as crystallised from the frame after which most frames show
    crystals, so that one speck of dust or one missed crystal leaves its induction time alone."""

    number: int
    circle: NDArray
    misses: int = 0
    frames: int = 0  # in which it was wholly in view
    first: float = 0
    last: float = 0
    unit: str = ""
    last_empty: float | None = None
    induction: float | None = None
    observation: Observation | None = None  # the latest one that agrees with its state
    _lead: int = 0  # frames with crystals minus empty frames, since `induction`

    def see(self, observation: Observation, time: Time) -> None:
        if not self.frames:
            self.first = time.value
        self.frames += 1
        self.last, self.unit = time
        if observation.crystals and not self._lead:
            self.induction = time.value
        self._lead = max(self._lead + (1 if observation.crystals else -1), 0)
        if not self._lead:
            self.last_empty, self.induction = time.value, None
        if observation.crystals or not self._lead:
            self.observation = observation


def _crystals_vanish(known: dict[int, Track], field: FieldOfView) -> bool:
    """Many vanished crystals mean that this is another field of a regular array of traps."""
    emptied = [
        not field.droplets[row]
        for row, track in known.items()
        if row in field.droplets and track.induction is not None
    ]
    return sum(emptied) >= max(3, len(emptied) / 4)


class DropletTracker:
    """Takes one view's frames in order, and reports each droplet once, when it has left.

    Each frame is also reported as a slurry, unless the next one shows the same crystals. Which of
    the two counts is known only when all frames of a condition have been seen.
    """

    def __init__(
        self,
        numbers: Iterator[int],
        on_droplet: Callable[[Track], None],
        on_slurry: Callable[[FieldOfView], None],
    ) -> None:
        self._numbers, self._on_droplet, self._on_slurry = numbers, on_droplet, on_slurry
        self._tracks: list[Track] = []
        self._shift = np.zeros(2)
        self._slurry: FieldOfView | None = None
        self._start = self._latest = 0.0

    def _known(self, field: FieldOfView, is_timed: bool) -> dict[int, Track]:
        """Returns the continuing tracks by row of the field's circles, and ends the lost ones."""
        if not self._tracks:
            return {}
        from specks.crystals.matching import match  # SciPy is slow to import

        before = np.array([track.circle for track in self._tracks])
        matched = match(before, field.circles, self._shift, is_timed)
        origins, self._shift = matched or ({}, np.zeros(2))
        known = {row: self._tracks[origin] for row, origin in origins.items()}
        if not known or (not is_timed and _crystals_vanish(known, field)):
            self._end(self._tracks)
            return {}
        for track in self._tracks:
            track.misses += 1
            track.circle = track.circle + np.r_[self._shift, 0]
        for track in known.values():
            track.misses = 0
        self._end([track for track in self._tracks if track.misses > _MOST_MISSES])
        return known

    def _end(self, tracks: list[Track]) -> None:
        for track in tracks:
            if track.frames:
                self._on_droplet(track)
        ended = set(tracks)
        self._tracks = [track for track in self._tracks if track not in ended]

    def _see_slurry(self, field: FieldOfView) -> None:
        if self._slurry:
            from specks.crystals.matching import crystals_stay

            if not crystals_stay(self._slurry, field):
                self._on_slurry(self._slurry)
        self._slurry = field

    def see(self, field: FieldOfView, time: Time, is_timed: bool) -> dict[int, int]:
        """Returns each whole droplet's number by row. `is_timed` marks a known time-lapse."""
        if field.crystals:
            self._see_slurry(field)
        if not len(field.circles):  # a dark or blurred frame loses no droplet
            return {}
        if time.value < self._latest:  # The file's next series has begun.
            self._end(self._tracks)
        self._latest = time.value
        known = self._known(field, is_timed)
        if not (known or is_timed):  # a plain stack has gone on to another view
            self._start = time.value
        numbers = {}
        for row, circle in enumerate(field.circles):
            if not (track := known.get(row)):
                self._tracks.append(track := Track(0, circle))
            track.circle = circle
            if row in field.droplets:
                numbers[row] = track.number = track.number or next(self._numbers)
                track.see(Observation.of(field, row), Time(time.value - self._start, time.unit))
        return numbers

    def close(self) -> None:
        self._end(self._tracks)
        if self._slurry:
            self._on_slurry(self._slurry)
