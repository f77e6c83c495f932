"""The registers that the PLC sees, and the rules that keep a pass from outliving its request.

Expiry and the deadline are worked out at each read, so they hold even if the station's loop hangs.
"""

import queue
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from specks.guard.verdicts import Fault, Result, Verdict
from specks.line.modbus.link import CONFIRM, REQUEST

_MOST_WAITING = 10_000
_WORD = 2**16
_LOOP_SILENCE_S = 0.5


class Status(NamedTuple):
    """The input registers, in order."""

    go: int = 0
    verdict: int = 0
    request: int = 0
    heartbeat: int = 0
    ready: int = 0
    fault: int = 0
    objects: int = 0
    milliseconds: int = 0
    alarm: int = 0


@dataclass(eq=False)
class Request:
    number: int
    sender: object
    at: float = field(default_factory=time.time)
    _began: float = field(default_factory=time.perf_counter)
    answer: Result | None = None  # the first one stands
    answered_ms: float = 0

    @property
    def elapsed_ms(self) -> float:
        return 1000 * (time.perf_counter() - self._began)


class Handshake:
    def __init__(self, *, deadline_ms: float, go_ms: float, alarm: bool) -> None:
        self._deadline_ms, self._go_ms = deadline_ms, go_ms
        self._lock = threading.RLock()
        self._current: Request | None = None  # None while the request register is 0
        self._inspecting: Request | None = None
        self._heartbeat, self._last_beat, self._able = 0, 0.0, False
        self.alarm, self.linked = alarm, True
        self.requests: queue.Queue[Request] = queue.Queue(_MOST_WAITING)  # to inspect, or to record

    def answer(self, request: Request, result: Result) -> Result:
        """The answer that the request gets: this one, unless it has another or its time is up."""
        with self._lock:
            if request.answer is None:
                request.answered_ms = request.elapsed_ms
                if request.answered_ms > self._deadline_ms:
                    result = Result(Fault.DEADLINE, f"no verdict within {self._deadline_ms:g} ms")
                request.answer = Result(result.fault, result.cause, result.findings)
                self.alarm |= result.verdict != Verdict.PASS
            return request.answer

    def finished(self, request: Request) -> None:
        with self._lock:
            if self._inspecting is request:
                self._inspecting = None

    def _withdraw(self, cause: str) -> None:
        if self._current:
            self.answer(self._current, Result(Fault.WITHDRAWN, cause))
        self._current = None

    def _refusal(self, number: int) -> Result | None:
        if not self.linked:
            return Result(
                Fault.STALE_REQUEST, "the request stood in the PLC before the link came up"
            )
        if self._current and self._current.number == number:
            return Result(Fault.STALE_REQUEST, "a new connection repeated the request without a 0")
        if self._current:
            return Result(Fault.BUSY, f"request {self._current.number} was not cleared with a 0")
        if self._inspecting and (self._inspecting.answer is None or self._inspecting.answer.fault):
            return Result(Fault.BUSY, "the last inspection is still running")
        if self.requests.full():  # taken on and never served, it would keep the station busy
            return Result(Fault.BUSY, "requests come faster than they can be recorded")
        return None

    def _request(self, number: int, sender: object) -> None:
        current = self._current
        if current and (current.number, current.sender) == (number, sender):
            return  # many PLCs write their outputs at every scan
        refusal = self._refusal(number)
        self._withdraw("the PLC took the request back before the verdict")
        self.linked = True
        if number:
            self._current = request = Request(number, sender)
            if refusal:
                self.answer(request, refusal)
            else:
                self._inspecting = request
            if not self.requests.full():
                self.requests.put(request)

    def command(self, register: int, value: int, sender: object) -> None:
        with self._lock:
            if register == REQUEST:
                self._request(value, sender)
            elif register == CONFIRM and value == 1:
                self.confirm()

    def link_lost(self) -> None:
        with self._lock:
            self._withdraw("the link to the PLC was lost before the verdict")
            self.linked = False

    def confirm(self) -> None:
        with self._lock:
            self.alarm = False

    def beat(self, *, able: bool) -> None:
        """The loop is alive. `able` says whether it could inspect."""
        with self._lock:
            self._heartbeat, self._last_beat = (self._heartbeat + 1) % _WORD, time.monotonic()
            self._able = able

    @property
    def is_beating(self) -> bool:
        return time.monotonic() - self._last_beat < _LOOP_SILENCE_S

    def status(self) -> Status:
        with self._lock:
            request = self._current
            if request and request.elapsed_ms > self._deadline_ms:
                self.answer(request, Result(Fault.DEADLINE))
            ready = self._able and self.is_beating and not (request or self._inspecting)
            status = Status(heartbeat=self._heartbeat, ready=int(ready), alarm=int(self.alarm))
            if request is None or (answer := request.answer) is None:
                return status
            is_fresh = request.elapsed_ms - request.answered_ms < self._go_ms
            return status._replace(
                go=int(answer.verdict == Verdict.PASS and is_fresh),
                verdict=int(answer.verdict),
                request=request.number,
                fault=int(answer.fault),
                objects=min(len(answer.findings), _WORD - 1),
                milliseconds=min(round(request.answered_ms), _WORD - 1),
            )
