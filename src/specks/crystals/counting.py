"""Turns frames into table rows and tallies, and counts each droplet once."""

import itertools
import os
import random
from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.crystals.fields import FieldOfView
from specks.crystals.layout import Layout, Setup
from specks.crystals.planes import with_repeats
from specks.crystals.tables import FrameTables
from specks.crystals.tally import Tally
from specks.crystals.tracking import DropletTracker, Time, Track
from specks.errors import FileError
from specks.measurement.circles import bounding_boxes
from specks.sources.reader import holds_one_frame, is_video

_NOT_VIEW_AXES = set("TCZIQ")  # I and Q are the pages of a TIFF that does not say what they are


def _is_recording(source: str) -> bool:
    try:
        return not holds_one_frame(source)
    except FileError:  # a damaged TIFF among single images must not restart their clock
        return False


def _coincide(first: NDArray, second: NDArray) -> bool:
    pairs = boxes.overlapping_pairs(bounding_boxes(np.concatenate([first, second])), 0.7)
    return len(pairs[0]) >= max(3, 0.8 * len(second))


class ScreenCounter:
    """Counts files one after another. The files of one folder must come together."""

    def __init__(self, layout: Layout, setup: Setup, tables: FrameTables) -> None:
        self._layout, self._setup, self._tables = layout, setup, tables
        rng = random.Random(0)
        self.tallies = {condition: Tally(rng) for condition in layout.values}
        self._numbers = itertools.count(1)
        self._recording: object = None
        self._trackers: dict[object, DropletTracker] = {}
        self._starts: dict[object, float] = {}
        self._last_file: tuple[str | None, NDArray] = None, np.empty((0, 3))  # condition, circles
        self.frames = self.unfamiliar = 0
        self._files = 0  # Files of this recording that were counted so far.

    def _droplet(self, condition: str | None, setup: Setup, track: Track) -> None:
        self._tables.add_track(track, condition, setup.depth_um)
        if condition is not None:
            self.tallies[condition].add_droplet(track, setup.depth_um)

    def _slurry(self, condition: str | None, field: FieldOfView) -> None:
        if condition is not None:
            self.tallies[condition].add_slurry(field)

    def _time(self, field: FieldOfView, view: object, step: int, setup: Setup) -> Time:
        if setup.interval_s:
            return Time(step * setup.interval_s, "s")
        if field.time_s is None:
            return Time(step, "frames")
        return Time(field.time_s - self._starts.setdefault(view, field.time_s), "s")

    def _follow(
        self, field: FieldOfView, step: int, condition: str | None, setup: Setup
    ) -> tuple[dict[int, int], float | None]:
        """Returns the numbers of the field's whole droplets, and the field's time in seconds."""
        key = tuple(at for axis, at in field.position.items() if axis not in _NOT_VIEW_AXES)
        if key not in self._trackers:
            on_droplet = partial(self._droplet, condition, setup)
            on_slurry = partial(self._slurry, condition)
            self._trackers[key] = DropletTracker(self._numbers, on_droplet, on_slurry)
        time = self._time(field, key, field.position.get("T", step), setup)
        is_timed = bool(setup.interval_s) or "T" in field.position or is_video(field.source)
        if condition is not None:
            self.tallies[condition].add_frame(field)
            if not is_timed and not field.frame:
                earlier, circles = self._last_file
                if earlier == condition:
                    self.tallies[condition].lookalikes += _coincide(circles, field.circles)
                self._last_file = condition, field.circles
        numbers = self._trackers[key].see(field, time, is_timed)
        return numbers, round(time.value, 4) if time.unit == "s" else None

    def add_file(self, source: str, records: Iterable[dict]) -> None:
        """A file that could not be read has no records, but keeps its place in time."""
        place = self._layout.places.get(source)
        condition = place.condition if place else None
        setup = self._setup.over(place.setup) if place else self._setup
        # Given an interval, the single images of a folder are one recording.
        joins = setup.interval_s and not _is_recording(source)
        recording = (os.path.dirname(source), condition) if joins else source
        if recording != self._recording:
            self.close()
            self._recording = recording
        fields = (FieldOfView.of(source, record, setup.um_per_px) for record in records)
        steps = itertools.count(self._files)
        for field, is_repeat in with_repeats(fields, bool(setup.interval_s)):
            self.frames += 1
            self.unfamiliar += field.is_unfamiliar
            if is_repeat:
                numbers, time_s = {row: next(self._numbers) for row in field.droplets}, None
            else:
                numbers, time_s = self._follow(field, next(steps), condition, setup)
            self._tables.add_field(field, condition, numbers, time_s, is_repeat)
        self._files += 1

    def close(self) -> None:
        for tracker in self._trackers.values():
            tracker.close()
        self._trackers, self._starts, self._files = {}, {}, 0
