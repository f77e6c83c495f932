"""A source watched to its end, with whatever the settings add: a page, a PLC link, records."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specks.addresses import Address
from specks.errors import FileError
from specks.jet.monitor.good import GoodState, require_replaceable
from specks.jet.monitor.results import WatchResults
from specks.jet.monitor.station import JetStation
from specks.jet.settings import StationSettings
from specks.jet.vision.parallel import ParallelReader
from specks.jet.watcher import Sight, Watcher
from specks.line.cameras import Frozen, supervised_frames
from specks.line.link import open_link, require_live_or_loopback
from specks.progress import log
from specks.sources.frame import Frame
from specks.sources.reader import is_live, read_frames

_GOOD_FRAMES = 1000


@dataclass(frozen=True)
class Playback:
    """These say how a recording is played."""

    fps: float | None = None  # Without this, it plays as fast as it can be read.
    loop: bool = False


def _paced(sights: Iterable[Sight], fps: float) -> Iterator[Sight]:
    due = time.perf_counter()  # On Windows, the monotonic clock ticks every 16 ms.
    for sight in sights:
        time.sleep(max(due - time.perf_counter(), 0))
        due = max(due, time.perf_counter() - 1 / fps) + 1 / fps
        yield sight


class WatchSession:
    """Iterate over it for each frame's record, and close it afterwards."""

    def __init__(
        self,
        source: str,
        settings: StationSettings,
        playback: Playback = Playback(),
        save_good: Path | None = None,
        out: Path | None = None,
    ) -> None:
        if save_good:
            require_replaceable(save_good)
        self._source, self._playback, self._save_good = source, playback, save_good
        self.watcher = Watcher(settings, is_live=is_live(source))
        self.station: JetStation | None = None
        self.page: str | None = None
        self.plc: Address | None = None
        self.opcua: Address | None = None
        self.failures, self._camera_trouble = 0, ""
        self._last: deque[dict[str, Any]] = deque(maxlen=_GOOD_FRAMES if save_good else 0)
        with ExitStack() as stack:
            is_endless = playback.loop or is_live(source)
            self._results = out and stack.enter_context(closing(WatchResults(out, is_endless)))
            self._readers = stack.enter_context(closing(ParallelReader()))
            if settings.page or settings.plc or settings.opcua or settings.store:
                self._serve(settings, stack)
            self.close: Callable[[], None] = stack.pop_all().close

    def _serve(self, settings: StationSettings, stack: ExitStack) -> None:
        if settings.plc:
            require_live_or_loopback(self._source, settings.plc)
        if settings.opcua:
            require_live_or_loopback(self._source, settings.opcua)
        station = JetStation(settings, self.watcher, self._save_good)
        self.station = stack.enter_context(closing(station))
        if settings.page:
            from specks.jet.monitor import page  # These need the station extra.
            from specks.web.server import serving

            routes = page.routes(station)
            self.page = stack.enter_context(serving(routes, page.STATIC, settings.page))
        if settings.opcua:
            opening = open_link(settings.opcua, station, is_read_only=bool(settings.plc))
            self.opcua = stack.enter_context(opening)
        if settings.plc:
            self.plc = stack.enter_context(open_link(settings.plc, station))

    def _failed(self, error: FileError) -> None:
        self.failures += 1
        log.error("%s", error)

    def _recorded(self) -> Iterator[Frame]:
        """An unreadable file counts as a dropped frame, so that later ones keep their delays."""
        store = self.station.settings.store if self.station else None
        for _ in itertools.count() if self._playback.loop else range(1):
            for frame in read_frames(self._source, on_error=self._failed, skip=store):
                yield replace(frame, dropped=self.failures)
            if self.failures:
                return

    def _live(self) -> Iterator[Sight]:
        """A lost camera ends the command, unless others rely on it: then it is tried again."""
        for frame in supervised_frames(self._source, self.watcher.settings.camera):
            self._camera_trouble = frame.cause if isinstance(frame, FileError) else ""
            if isinstance(frame, Frame):
                yield self.watcher(frame)
                continue
            yield self.watcher.without_picture(frame.file)
            if self.station is None and not isinstance(frame, Frozen):
                raise frame

    def _sights(self) -> Iterator[Sight]:
        if is_live(self._source):
            return self._live()
        if self._playback.fps:
            return _paced(map(self.watcher, self._recorded()), self._playback.fps)
        return self.watcher.watch(self._recorded(), self._readers)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for sight in self._sights():
            if self.station:
                self.station.show(sight, self._camera_trouble)
            if self._results:
                self._results.add(sight)
            self._last.append(sight.record)
            yield sight.record

    def save_good(self) -> None:
        if self._save_good:
            GoodState.of(self._last).save(self._save_good)
            log.info("the good state is in %s", self._save_good)
