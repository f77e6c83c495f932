"""A jet followed from frame to frame."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import starmap
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from specks.errors import FileError
from specks.jet.monitor.dust import DustCheck
from specks.jet.monitor.flight import Flight
from specks.jet.monitor.good import GoodState
from specks.jet.monitor.status import DRIFT, OK, AlarmDebouncer, alarms_in, zone_end
from specks.jet.settings import WatchSettings
from specks.jet.vision.axis import direction_of, tilt_deg
from specks.jet.vision.finder import Finder, Hints
from specks.jet.vision.parallel import ParallelReader
from specks.jet.vision.reading import Reading
from specks.jet.vision.record import measurements
from specks.line.cameras import is_frozen
from specks.sources.frame import Frame

_CALIBRATING_FRAMES = 100
_LIVE_HOLD_S = 2.0  # long enough for a person to see


class Sight(NamedTuple):
    frame: Frame
    reading: Reading
    record: dict[str, Any]


class Watcher:
    """Give it frames in order, one by one or through `watch`."""

    def __init__(self, settings: WatchSettings | None = None, *, is_live: bool = False) -> None:
        self.settings = settings = settings or WatchSettings()
        self.finder = Finder(settings, threads=None if is_live else 1)
        self.good = GoodState.load(settings.good) if settings.good else None
        self._is_live = is_live
        self._hints: Hints | None = None
        self._widths: list[float] = []
        self._previous: Frame | None = None
        self._count = self._dropped = 0
        self._restart()

    def _restart(self) -> None:
        """The next frame begins another recording."""
        self._debouncer = AlarmDebouncer(self.settings.steady_frames, _LIVE_HOLD_S * self._is_live)
        self._flight, self._first, self._previous = Flight(), self._count, None
        self._dust = DustCheck(bool(self.settings.delays_us or self.settings.delay_step_us))

    def _um_per_px(self, frame: Frame, reading: Reading) -> float | None:
        settings = self.settings
        if not (known := settings.jet_width_um or settings.nozzle_width_um):
            return settings.um_per_px or frame.um_per_px
        width = reading.jet_width if settings.jet_width_um else reading.nozzle_width
        if width and len(self._widths) < _CALIBRATING_FRAMES:
            self._widths.append(width)
        return known / median(self._widths) if self._widths else None

    def _in_flight(self, reading: Reading, number: int) -> tuple[Reading, float | None]:
        """Returns the reading with what motion adds to it, and the velocity in pixels a second."""
        settings = self.settings
        if settings.delays_us:
            if not (turn := number % len(settings.delays_us)):
                self._flight = Flight()
            velocity = self._flight.update(reading, settings.delays_us[turn])
        elif settings.delay_step_us:
            velocity = self._flight.update(reading, number * settings.delay_step_us)
        else:
            spacing, frequency = reading.spacing, settings.frequency_hz
            return reading, spacing * frequency if spacing and frequency else None
        if velocity is None:
            return reading, None
        if reading.angle_deg is None:
            heading = math.atan2(velocity[1], velocity[0])
            reading = replace(reading, direction=direction_of(heading), angle_deg=tilt_deg(heading))
        return reading, 1e6 * math.hypot(*velocity)

    def _follow(self, frame: Frame, reading: Reading) -> Sight:
        settings, size = self.settings, (frame.width, frame.height)
        self._count += max(frame.dropped - self._dropped, 0)
        self._dropped = frame.dropped
        if previous := self._previous:
            is_same_size = size == (previous.width, previous.height)
            if not is_same_size or (previous.index and frame.source != previous.source):
                self._restart()
            elif is_frozen(frame, previous):
                reading = Reading(has_picture=False)
        reading, velocity = self._in_flight(reading, self._count - self._first)
        values = measurements(
            reading, self._um_per_px(frame, reading), velocity, settings.offset_um
        )
        may_be_dust = not settings.still_drop and self._dust.may_be_dust(reading)
        seen, drifted = alarms_in(reading, settings.zone, may_be_dust), []
        if (good := self.good) and reading.mains:
            if good.size != size:
                cause = "is {}×{}, and the good state was recorded at {}×{}"
                raise FileError(frame.source, cause.format(*size, *good.size))
            if drifted := good.drifted(values):
                seen.append(DRIFT)
        alarms = self._debouncer.update(seen, time.monotonic())
        record = {
            "frame": self._count,
            "source": frame.source,
            "time_s": frame.time_s,
            "width": frame.width,
            "height": frame.height,
            "dropped": frame.dropped,
            "status": alarms[0] if alarms else OK,
            "alarms": alarms,
            "seen": seen,
            "drifted": drifted,
            "zone_end_px": round(zone_end(reading, settings.zone), 1),
        }
        self._previous, self._count = frame, self._count + 1
        return Sight(frame, reading, record | values)

    def __call__(self, frame: Frame) -> Sight:
        reading, self._hints = self.finder.read(frame, self._hints)
        return self._follow(frame, reading)

    def without_picture(self, source: str) -> Sight:
        """Follows a blank frame, in place of the one that a lost camera did not send."""
        pixels = self._previous.pixels if self._previous else np.zeros((1, 1), np.uint8)
        return self._follow(Frame(np.zeros_like(pixels), source), Reading(has_picture=False))

    def watch(self, frames: Iterable[Frame], readers: ParallelReader) -> Iterator[Sight]:
        """Gives the same results as a call for each frame of a recording, on several cores."""
        return starmap(self._follow, readers.read(self.finder, frames))
