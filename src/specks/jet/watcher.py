"""A jet, or a row of them, followed from frame to frame."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from specks.errors import FileError, SpecksError
from specks.jet.monitor.dust import are_abreast
from specks.jet.monitor.good import GoodState
from specks.jet.monitor.row import NozzleRow, odd_ones
from specks.jet.monitor.track import Track, row_record
from specks.jet.settings import WatchSettings
from specks.jet.vision.finder import Finder, Hints
from specks.jet.vision.parallel import ParallelReader
from specks.jet.vision.reading import UPRIGHT, Reading
from specks.jet.vision.record import measurements
from specks.line.cameras import is_frozen
from specks.sources.frame import Frame

_CALIBRATING_FRAMES = 100


class Sight(NamedTuple):
    frame: Frame
    jets: list[Reading]  # one for each nozzle
    record: dict[str, Any]


class Watcher:
    """Give it frames in order, one by one or through `watch`."""

    def __init__(self, settings: WatchSettings | None = None, *, is_live: bool = False) -> None:
        self.settings = settings = settings or WatchSettings()
        self.finder = Finder(settings, threads=None if is_live else 1)
        self._is_live = is_live
        self._hints: Hints | None = None
        self._widths: list[float] = []
        self._previous: Frame | None = None
        self._count = self._dropped = 0
        self.good = GoodState.load(settings.good) if settings.good else None
        self._restart()

    @property
    def good(self) -> GoodState | None:
        """Another thread may set this. The next frame is the first to be judged by it."""
        return self._good

    @good.setter
    def good(self, good: GoodState | None) -> None:
        settings, known = self.settings, dict[str, Any]()
        if good:
            known = {
                "nozzles": len(good.jets or [good]),
                "direction": settings.direction or good.direction,
            }
            if settings.nozzles not in (None, known["nozzles"]):
                cause = f"the good state has {known['nozzles']}; record it again"
                raise SpecksError(f"`nozzles` is {settings.nozzles}, and {cause}")
        self.finder.settings, self._good = settings.model_copy(update=known), good

    def _restart(self) -> None:
        """The next frame begins another recording."""
        self._first, self._previous, self._tracks = self._count, None, list[Track]()
        self._is_upright = self.finder.settings.direction in (None, *UPRIGHT)
        self._use(self.good)

    def _use(self, good: GoodState | None) -> None:
        count, places = self.finder.settings.nozzles, good.places if good else []
        self._row, self._used = NozzleRow(count, places, self.settings.steady_frames), good

    def _um_per_px(self, frame: Frame, jets: list[Reading]) -> float | None:
        settings = self.settings
        if not (known := settings.jet_width_um or settings.nozzle_width_um):
            return settings.um_per_px or frame.um_per_px
        widths = [jet.jet_width if settings.jet_width_um else jet.nozzle_width for jet in jets]
        if any(widths) and len(self._widths) < _CALIBRATING_FRAMES:
            self._widths.append(median(filter(None, widths)))
        return known / median(self._widths) if self._widths else None

    def _by_nozzle(self, frame: Frame, jets: list[Reading]) -> list[Reading]:
        """Returns a reading for each nozzle, and keeps a track for each."""
        if (good := self.good) is not self._used:
            self._use(good)
        size = frame.width, frame.height
        if good and good.size != size and any(jet.mains for jet in jets):
            cause = "is {}×{}, and the good state was recorded at {}×{}"
            raise FileError(frame.source, cause.format(*size, *good.size))
        if jets and jets[0].direction:
            self._is_upright = jets[0].direction in UPRIGHT
        view = (self.settings.region or (0, 0, *size))[not self._is_upright :: 2]
        row = self._row.arranged(jets, (view[0], view[1]))
        kept = self._tracks[: len(row)]
        self._tracks = kept + [Track(self.settings, self._is_live) for _ in row[len(kept) :]]
        return row

    def _follow(self, frame: Frame, jets: list[Reading]) -> Sight:
        self._count += max(frame.dropped - self._dropped, 0)
        self._dropped = frame.dropped
        if previous := self._previous:
            is_same_size = frame.pixels.shape[:2] == previous.pixels.shape[:2]
            if not is_same_size or (previous.index and frame.source != previous.source):
                self._restart()
            elif is_frozen(frame, previous):
                jets = [Reading(has_picture=False)]
        row, number = self._by_nozzle(frame, jets), self._count - self._first
        flights = [
            track.in_flight(jet, number) for track, jet in zip(self._tracks, row, strict=True)
        ]
        row, velocities = [jet for jet, _ in flights], [velocity for _, velocity in flights]
        about = {
            "frame": self._count,
            "source": frame.source,
            "time_s": frame.time_s,
            "width": frame.width,
            "height": frame.height,
            "dropped": frame.dropped,
        }
        records = [
            about | own for own in self._judged(row, velocities, self._um_per_px(frame, row))
        ]
        self._previous, self._count = frame, self._count + 1
        whole = about | row_record(records) if len(row) > 1 else records[0]
        return Sight(frame, row, whole | {"jets": records})

    def _judged(
        self, row: list[Reading], velocities: list[float | None], um_per_px: float | None
    ) -> Iterator[dict[str, Any]]:
        """Yields each jet's status and values. With no good state, it is held to the others."""
        good, is_flying = self._used, self.settings.still_drop
        is_flying |= len(row) > 1 and are_abreast(row, bool(self.finder.settings.nozzles))
        odd = odd_ones(row, velocities) if len(row) > 1 and not good else [[]] * len(row)
        for number, (track, jet) in enumerate(zip(self._tracks, row, strict=True)):
            values = measurements(jet, um_per_px, velocities[number], self.settings.offset_um)
            if len(row) > 1:
                flight = jet.flight and round(jet.flight, 2)
                values |= {
                    "nozzle": number + 1,
                    "place_px": round(jet.place, 2),
                    "flight_px": flight,
                }
            own = good.jets[number] if good and good.jets else good
            yield track.judged(jet, values, own, odd[number], is_flying) | values

    def __call__(self, frame: Frame) -> Sight:
        jets, self._hints = self.finder.read(frame, self._hints)
        return self._follow(frame, jets)

    def without_picture(self, source: str) -> Sight:
        """Follows a blank frame, in place of the one that a lost camera did not send."""
        pixels = self._previous.pixels if self._previous else np.zeros((1, 1), np.uint8)
        return self._follow(Frame(np.zeros_like(pixels), source), [Reading(has_picture=False)])

    def watch(self, frames: Iterable[Frame], readers: ParallelReader) -> Iterator[Sight]:
        """Gives the same results as a call for each frame of a recording, on several cores."""
        return starmap(self._follow, readers.read(self.finder, frames))
