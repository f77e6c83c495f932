"""The jet station keeps a watcher's tags, alarms, records and trends.

Staleness is worked out at each read, so a lost camera or a hung watcher is never "ok".
"""

import hashlib
import threading
import time
from collections import deque
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from numpy.typing import NDArray

from specks.errors import SpecksError, wrap_file_errors
from specks.jet.monitor.causes import cause_of, standing
from specks.jet.monitor.good import GoodState
from specks.jet.monitor.status import NO_PICTURE, OK, STATUSES
from specks.jet.monitor.trend import Trend
from specks.jet.settings import StationSettings
from specks.jet.watcher import Sight, Watcher
from specks.line.alarms import Alarm, AlarmList
from specks.line.records.database import LogEntry
from specks.line.records.recorder import Recorder
from specks.line.tags import Commands, Heartbeat, Tag
from specks.sources.live import SILENCE_LIMIT_S

GOOD_FILE, FORGOTTEN_FILE = "good.toml", "forgotten.toml"
_TICK_S, _RECENT_FRAMES, _EVENTS = 0.05, 100, 12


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
    bad_nozzles: int | None
    first_bad_nozzle: int | None  # Nozzles count from 1, and this is 0 if all are good.


def _gravest(alarms: dict[str, list[int]]) -> str:
    return next(iter(alarms), OK)


def _details(sight: Sight | None) -> dict[str, Any]:
    """A single jet's record is stored without its copy under `jets`."""
    if sight is None:
        return {}
    return {key: value for key, value in sight.record.items() if key != "jets" or len(value) > 1}


class JetStation:
    def __init__(self, settings: StationSettings, watcher: Watcher, good_file: Path | None) -> None:
        self.settings, self.watcher = settings, watcher
        self._model_hash = hashlib.sha256(watcher.finder.model.read_bytes()).hexdigest()
        self.good_file = good_file or (settings.store and settings.store / GOOD_FILE)
        if settings.store and not watcher.good and (settings.store / GOOD_FILE).exists():
            watcher.good = GoodState.load(settings.store / GOOD_FILE)
        self.recorder = Recorder(settings.store, settings.keep) if settings.store else None
        self.alarms = self.recorder.alarms if self.recorder else AlarmList()
        self.trend = Trend(time.monotonic())
        self.alarm_sights: dict[int, Sight] = {}  # of the latest alarms, by number
        self.events: deque[dict[str, Any]] = deque(maxlen=_EVENTS)
        self._recent: deque[dict[str, Any]] = deque(maxlen=_RECENT_FRAMES)  # since any alarm
        # The arguments of `Recorder.keep` wait here, so that the disk never holds up a frame.
        self._unwritten: deque[tuple[LogEntry, dict[int, NDArray], Alarm | None]] = deque()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._latest: Sight | None = None
        self._seen_at, self._heartbeat = time.monotonic(), 0
        self._noted: dict[str, list[int]] | None = None  # the standing alarms, and their nozzles
        self._good_lock = threading.Lock()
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

    def _raise(self, name: str, cause: str, sight: Sight | None) -> None:
        entry = self._entry(name, True, _details(sight) | {"cause": cause})
        alarm, frames = self.alarms.add(entry.time, name, cause), {}
        if sight and sight.jets[0].has_picture:
            frames[0], self.alarm_sights[alarm.number] = sight.frame.pixels, sight
            if len(self.alarm_sights) > _EVENTS:
                del self.alarm_sights[min(self.alarm_sights)]
        self.events.appendleft({"time": entry.time, "status": name, "cause": cause})
        self._unwritten.append((entry, frames, alarm))

    def _note(self, sight: Sight | None, camera_trouble: str) -> None:
        """Raises each alarm that is new to a nozzle, and logs any other change of status."""
        before, now = self._noted, standing(sight.record) if sight else {NO_PICTURE: [1]}
        if now == before:
            return
        self._noted, raised, status = now, [], _gravest(now)
        for name, nozzles in now.items():
            earlier = (before or {}).get(name, ())
            new = [number for number in nozzles if number not in earlier]
            if new and not (earlier and name == NO_PICTURE):
                cause = sight and cause_of(name, new, sight.record, self.watcher.good)
                self._raise(name, cause or camera_trouble, sight)
                raised.append(name)
        if status not in raised and (before is None or status != _gravest(before)):
            entry = self._entry(status, False, _details(sight))
            self.events.appendleft({"time": entry.time, "status": status, "cause": ""})
            self._unwritten.append((entry, {}, None))

    def show(self, sight: Sight, camera_trouble: str = "") -> None:
        with self._lock:
            self._latest, self._seen_at = sight, time.monotonic()
            self._recent.append(sight.record)
            if sight.record["alarms"]:
                self._recent.clear()
            self.trend.add(sight.record)
            self._note(sight, camera_trouble)

    def record_as_good(self) -> Path | None:
        """Returns the file that keeps the good state, if there is one."""
        with self._lock:
            records, status = list(self._recent), STATUSES[self.status().status]
        if status != OK:
            hint = "; to accept a new state, forget the good one first" * bool(self.watcher.good)
            raise SpecksError(f"the status is {status}, so nothing is saved{hint}")
        good = GoodState.of(records)
        with self._good_lock:
            if self.good_file:
                good.save(self.good_file)
            self.watcher.good = good
        return self.good_file

    def forget_good(self) -> None:
        """The store's good state is set aside. A file that the user named stays as it is."""
        with self._good_lock:
            if (store := self.settings.store) and (store / GOOD_FILE).exists():
                with wrap_file_errors(store / GOOD_FILE, "cannot be set aside"):
                    (store / GOOD_FILE).replace(store / FORGOTTEN_FILE)
            self.watcher.good = None

    def status(self) -> JetStatus:
        record = sight.record if (sight := self.latest) else {}
        status = record.get("status", NO_PICTURE)
        bad = [number for number, jet in enumerate(record.get("jets", ()), 1) if jet["alarms"]]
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
            bad_nozzles=None if status == NO_PICTURE else len(bad),
            first_bad_nozzle=None if status == NO_PICTURE else min(bad, default=0),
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
        began = time.monotonic()
        while not self._closing.wait(_TICK_S):
            self._heartbeat, now = self._heartbeat + 1, time.monotonic()
            with self._lock:
                # A camera that is slow to start is not healthy, but no cause for an alarm.
                if self._is_silent and (self._latest or now - began > SILENCE_LIMIT_S):
                    self._note(None, "no frames come")
                status = _gravest(self._noted or {})
                if medians := self.trend.advance(status, now):
                    self._unwritten.append((self._entry(status, False, medians), {}, None))
            self._write()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._write()
        if self.recorder:
            self.recorder.close()
