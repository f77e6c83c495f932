"""What a watcher offers to others: registers, records and trends.

Staleness is worked out at each read, so a lost camera or a hung watcher is never "ok".
"""

import hashlib
import queue
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from specks.errors import FileError
from specks.jet.monitor.good import GoodState
from specks.jet.monitor.status import NO_PICTURE, OK, STATUSES
from specks.jet.settings import StationSettings
from specks.jet.vision.record import summary
from specks.jet.watcher import Sight, Watcher
from specks.line.modbus.link import CONFIRM
from specks.line.records.database import Entry
from specks.line.records.recorder import Recorder
from specks.sources.live import SILENCE_LIMIT_S

GOOD_FILE = "good.toml"
_TICK_S, _TREND_STEP_S, _TREND_POINTS, _ENTRY_EVERY_S = 0.05, 0.5, 1200, 10
_RECENT_FRAMES, _EVENTS = 100, 12
_WORD = 2**16
_UNKNOWN, _UNKNOWN_ANGLE = _WORD - 1, _WORD // 2


class Status(NamedTuple):
    """The input registers, in order."""

    healthy: int
    status: int
    satellites: int  # per 100 drops
    heartbeat: int
    angle: int  # hundredths of a degree, signed
    velocity: int  # cm/s
    breakoff: int  # µm
    diameter: int  # tenths of a µm
    alarm: int


def _word(value: float | None, factor: float) -> int:
    return _UNKNOWN if value is None else min(round(value * factor), _UNKNOWN - 1)


class Station:
    def __init__(self, settings: StationSettings, watcher: Watcher, good_file: Path | None) -> None:
        self.settings, self.watcher = settings, watcher
        self._model_hash = hashlib.sha256(watcher.finder.model.read_bytes()).hexdigest()
        self.good_file = good_file or (settings.store and settings.store / GOOD_FILE)
        if settings.store and not watcher.good and (settings.store / GOOD_FILE).exists():
            watcher.good = GoodState.load(settings.store / GOOD_FILE)
        self.recorder = Recorder(settings.store, settings.keep) if settings.store else None
        self._alarm_stored = bool(self.recorder and self.recorder.database.newest_alarm())
        self.alarm = self._alarm_stored
        self.trend: deque[dict[str, Any]] = deque(maxlen=_TREND_POINTS)
        self.events: deque[dict[str, Any]] = deque(maxlen=_EVENTS)
        self._recent: deque[dict[str, Any]] = deque(maxlen=_RECENT_FRAMES)
        self._changes: queue.SimpleQueue[tuple[Entry, Sight | None]] = queue.SimpleQueue()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._latest: Sight | None = None
        self._seen_at, self._heartbeat = time.monotonic(), 0
        self._noted: str | None = None
        self._thread = threading.Thread(target=self._tick, daemon=True)
        self._thread.start()

    @property
    def _is_silent(self) -> bool:
        return time.monotonic() - self._seen_at > self.settings.silence_s

    @property
    def latest(self) -> Sight | None:
        return None if self._is_silent else self._latest

    def _entry(self, status: str, is_alarm: bool, details: dict[str, Any]) -> Entry:
        return Entry(time.time(), status, is_alarm, self._model_hash, details)

    def _note(self, status: str, sight: Sight | None) -> None:
        if status != self._noted:
            self._noted, self.alarm = status, self.alarm or status != OK
            entry = self._entry(status, status != OK, sight.record if sight else {})
            self.events.appendleft({"time": entry.time, "status": status})
            self._changes.put((entry, sight))

    def show(self, sight: Sight) -> None:
        with self._lock:
            self._latest, self._seen_at = sight, time.monotonic()
            self._recent.append(sight.record)
            self._note(sight.record["status"], sight)

    def record_as_good(self) -> None:
        with self._lock:
            records = list(self._recent) if self.latest else []
        good = GoodState.of(records)
        if self.good_file:
            good.save(self.good_file)
        self.watcher.good = good

    def status(self) -> Status:
        record = sight.record if (sight := self.latest) else {}
        status, angle = record.get("status", NO_PICTURE), record.get("angle_deg")
        return Status(
            healthy=int(status == OK),
            status=STATUSES.index(status),
            satellites=_word(record.get("satellites_per_drop"), 100),
            heartbeat=self._heartbeat,
            angle=_UNKNOWN_ANGLE if angle is None else round(100 * angle) % _WORD,
            velocity=_word(record.get("velocity_m_s"), 100),
            breakoff=_word(record.get("breakoff_um"), 1),
            diameter=_word(record.get("diameter_um"), 10),
            alarm=int(self.alarm),
        )

    def command(self, register: int, value: int, sender: object) -> None:
        if (register, value) == (CONFIRM, 1):
            self.confirm()

    def link_lost(self) -> None:
        """The status answers no request, so nothing is withdrawn."""

    def confirm(self) -> None:
        self.alarm = False

    def _write(self) -> None:
        while not self._changes.empty():
            entry, sight = self._changes.get()
            if self.recorder:
                is_kept = sight and entry.alarm and sight.reading.has_picture
                self.recorder.keep(entry, {0: sight.frame.pixels} if sight and is_kept else {})
                self._alarm_stored |= entry.alarm
        if self.recorder:
            self.recorder.recover()
            if self._alarm_stored and not self.alarm and not self.recorder.trouble:
                with suppress(FileError):
                    self.recorder.confirm_alarms()
                    self._alarm_stored = False

    def _tick(self) -> None:
        began = plotted_at = entered_at = time.monotonic()
        plotted_frame = -1
        while not self._closing.wait(_TICK_S):
            self._heartbeat, now = (self._heartbeat + 1) % _WORD, time.monotonic()
            with self._lock:
                # A camera that is slow to start is not healthy, but no cause for an alarm.
                if self._is_silent and (self._latest or now - began > SILENCE_LIMIT_S):
                    self._note(NO_PICTURE, None)
                status, recent = self._noted, list(self._recent)
            if status and now - plotted_at >= _TREND_STEP_S:
                new = [record for record in recent if record["frame"] > plotted_frame]
                plotted_at, plotted_frame = now, new[-1]["frame"] if new else plotted_frame
                if new or status == NO_PICTURE:
                    self.trend.append({"time": time.time(), "status": status} | summary(new))
                if new and now - entered_at >= _ENTRY_EVERY_S:
                    details = {key: new[-1][key] for key in ("frame", "dropped")} | summary(new)
                    self._changes.put((self._entry(status, False, details), None))
                    entered_at = now
            self._write()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._write()
        if self.recorder:
            self.recorder.close()
