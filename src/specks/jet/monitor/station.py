"""The jet station keeps a watcher's tags, alarms, records and trends.

Staleness is worked out at each read, so a lost camera or a hung watcher is never "ok".
"""

import hashlib
import threading
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from numpy.typing import NDArray

from specks.jet.monitor.good import GoodState
from specks.jet.monitor.status import DRIFT, NO_PICTURE, OK, STATUSES
from specks.jet.settings import StationSettings
from specks.jet.vision.record import summary
from specks.jet.watcher import Sight, Watcher
from specks.line.alarms import Alarm, AlarmList
from specks.line.records.database import LogEntry
from specks.line.records.recorder import Recorder
from specks.line.tags import Commands, Heartbeat, Tag
from specks.sources.live import SILENCE_LIMIT_S

GOOD_FILE = "good.toml"
_TICK_S, _TREND_STEP_S, _TREND_POINTS, _ENTRY_EVERY_S = 0.05, 0.5, 1200, 10
_RECENT_FRAMES, _EVENTS = 100, 12


class JetStatus(NamedTuple):
    healthy: bool
    status: int  # This is an index into STATUSES.
    satellites: Annotated[float | None, Tag("per drop", scale=100)]
    heartbeat: Heartbeat
    angle: Annotated[float | None, Tag("°", scale=100, is_signed=True)]
    velocity: Annotated[float | None, Tag("m/s", scale=100)]
    breakoff: Annotated[float | None, Tag("µm")]
    diameter: Annotated[float | None, Tag("µm", scale=10)]
    alarm: bool


class JetStation:
    def __init__(self, settings: StationSettings, watcher: Watcher, good_file: Path | None) -> None:
        self.settings, self.watcher = settings, watcher
        self._model_hash = hashlib.sha256(watcher.finder.model.read_bytes()).hexdigest()
        self.good_file = good_file or (settings.store and settings.store / GOOD_FILE)
        if settings.store and not watcher.good and (settings.store / GOOD_FILE).exists():
            watcher.good = GoodState.load(settings.store / GOOD_FILE)
        self.recorder = Recorder(settings.store, settings.keep) if settings.store else None
        self.alarms = self.recorder.alarms if self.recorder else AlarmList()
        self.trend: deque[dict[str, Any]] = deque(maxlen=_TREND_POINTS)
        self.events: deque[dict[str, Any]] = deque(maxlen=_EVENTS)
        self._recent: deque[dict[str, Any]] = deque(maxlen=_RECENT_FRAMES)
        # The arguments of `Recorder.keep` wait here, so that the disk never holds up a frame.
        self._unwritten: deque[tuple[LogEntry, dict[int, NDArray], Alarm | None]] = deque()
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

    def _entry(self, status: str, is_alarm: bool, details: dict[str, Any]) -> LogEntry:
        return LogEntry(time.time(), status, is_alarm, self._model_hash, details)

    def _note(self, status: str, sight: Sight | None, cause: str) -> None:
        if status == self._noted:
            return
        self._noted, details, frames, alarm = status, sight.record if sight else {}, {}, None
        entry = self._entry(status, status != OK, details)
        if entry.alarm:
            entry = replace(entry, details=details | {"cause": cause})
            alarm = self.alarms.add(entry.time, status, cause)
            if sight and sight.reading.has_picture:
                frames[0] = sight.frame.pixels
        self.events.appendleft({"time": entry.time, "status": status})
        self._unwritten.append((entry, frames, alarm))

    def show(self, sight: Sight, camera_trouble: str = "") -> None:
        with self._lock:
            self._latest, self._seen_at = sight, time.monotonic()
            self._recent.append(sight.record)
            status, drifted = sight.record["status"], ", ".join(sight.record["drifted"])
            self._note(status, sight, drifted if status == DRIFT else camera_trouble)

    def record_as_good(self) -> None:
        with self._lock:
            records = list(self._recent) if self.latest else []
        good = GoodState.of(records)
        if self.good_file:
            good.save(self.good_file)
        self.watcher.good = good

    def status(self) -> JetStatus:
        record = sight.record if (sight := self.latest) else {}
        status = record.get("status", NO_PICTURE)
        return JetStatus(
            healthy=status == OK,
            status=STATUSES.index(status),
            satellites=record.get("satellites_per_drop"),
            heartbeat=self._heartbeat,
            angle=record.get("angle_deg"),
            velocity=record.get("velocity_m_s"),
            breakoff=record.get("breakoff_um"),
            diameter=record.get("diameter_um"),
            alarm=bool(self.alarms),
        )

    def command(self, commands: Commands, sender: object) -> None:
        self.alarms.follow_confirm_tag(commands.confirm)

    def link_lost(self) -> None:
        """The status answers no request, so nothing is withdrawn."""

    def _write(self) -> None:
        while self._unwritten:
            arguments = self._unwritten.popleft()
            if self.recorder:
                self.recorder.keep(*arguments)
        if self.recorder:
            self.recorder.flush()

    def _tick(self) -> None:
        began = plotted_at = entered_at = time.monotonic()
        plotted_frame = -1
        while not self._closing.wait(_TICK_S):
            self._heartbeat, now = self._heartbeat + 1, time.monotonic()
            with self._lock:
                # A camera that is slow to start is not healthy, but no cause for an alarm.
                if self._is_silent and (self._latest or now - began > SILENCE_LIMIT_S):
                    self._note(NO_PICTURE, None, "no frames come")
                status, recent = self._noted, list(self._recent)
            if status and now - plotted_at >= _TREND_STEP_S:
                new = [record for record in recent if record["frame"] > plotted_frame]
                plotted_at, plotted_frame = now, new[-1]["frame"] if new else plotted_frame
                if new or status == NO_PICTURE:
                    self.trend.append({"time": time.time(), "status": status} | summary(new))
                if new and now - entered_at >= _ENTRY_EVERY_S:
                    details = {key: new[-1][key] for key in ("frame", "dropped")} | summary(new)
                    self._unwritten.append((self._entry(status, False, details), {}, None))
                    entered_at = now
            self._write()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._write()
        if self.recorder:
            self.recorder.close()
