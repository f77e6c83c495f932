"""The alarms that wait for a person to confirm them."""

import itertools
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_LISTED = 100
# A page that was open before a restart knows none of the numbers that follow it.
_numbers = itertools.count(time.time_ns() // 1000)


@dataclass(eq=False, slots=True)
class Alarm:
    time: float
    outcome: str
    cause: str
    entry_id: int | None = None  # This leads to its frames, once it is recorded.
    is_confirmed: bool = False
    number: int = field(default_factory=_numbers.__next__)

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.__slots__}


class AlarmList:
    """Any thread may use this. It never waits for a disk: a `Recorder` stores it afterwards."""

    def __init__(self, waiting: Iterable[Alarm] = (), *, is_confirm_held: bool = False) -> None:
        self._waiting, self._lock = list(waiting), threading.RLock()
        self.is_confirm_held = is_confirm_held  # The PLC's confirm tag was 1 when last seen.
        self.confirmations = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, at: float, outcome: str, cause: str) -> Alarm:
        with self._lock:
            self._waiting.append(alarm := Alarm(at, outcome, cause))
            return alarm

    def newest(self) -> Alarm | None:
        with self._lock:
            return self._waiting[-1] if self._waiting else None

    def confirm(self, first: int = 0, last: int | None = None) -> int:
        """Confirms the alarms with these numbers and those between, or all. Returns how many."""
        with self._lock:
            before = len(self)
            for alarm in self._waiting:
                alarm.is_confirmed = last is None or first <= alarm.number <= last
            self._waiting = [alarm for alarm in self._waiting if not alarm.is_confirmed]
            self.confirmations += 1
            return before - len(self)

    def follow_confirm_tag(self, value: bool | None) -> None:
        """Only a rising edge confirms, as many PLCs write all their outputs at every scan."""
        with self._lock:
            if value and not self.is_confirm_held:
                self.confirm()
            if value is not None:
                self.is_confirm_held = value

    def to_json(self) -> dict[str, Any]:
        """Returns what a page shows: the count, and the alarms that have waited longest."""
        with self._lock:
            return {
                "count": len(self),
                "oldest": [alarm.to_json() for alarm in self._waiting[:_LISTED]],
                "newest": self._waiting[-1].number if self._waiting else None,
            }
