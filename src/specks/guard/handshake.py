"""The tags that the PLC sees, and the rules that keep a pass from outliving its request.

Expiry and the deadline are worked out at each read, so they hold even if the station's loop hangs.
"""

import queue
import threading
import time
from collections.abc import Callable, Collection
from typing import Annotated, NamedTuple

from specks.guard.verdicts import Fault, InspectionResult, Verdict
from specks.line.alarms import Alarm, AlarmList
from specks.line.tags import PART_ID, Commands, Heartbeat, Tag

NO_PRODUCT = 65535  # The station echoes this for a product that it does not know.
_MOST_WAITING = 10_000
_LOOP_SILENCE_S = 0.5
_GS1_SEPARATOR = "\x1d"
_PADDING = " \r\n"  # PLCs pad with spaces, and scanners end a code with a line break.


class GuardStatus(NamedTuple):
    go: bool = False
    verdict: Verdict = Verdict.NONE
    request: int = 0
    heartbeat: Heartbeat = 0
    ready: bool = False
    fault: Fault = Fault.NONE
    objects: int = 0
    milliseconds: Annotated[float, Tag("ms")] = 0
    alarm: bool = False
    product: int = 0
    part_id: Annotated[str, PART_ID] = ""


def _part_id_trouble(part_id: str) -> str | None:
    if len(part_id) > PART_ID.characters:
        return f"the part id has {len(part_id)} characters; the limit is {PART_ID.characters}"
    if not part_id.strip(_PADDING).replace(_GS1_SEPARATOR, "").isprintable():
        advice = "fill it up with zeros, and check `encoding` and `swap_bytes`"
        return f"the part id {part_id!a} is not plain text; {advice}"
    return None


class InspectionRequest:
    def __init__(
        self,
        number: int = 0,
        sender: object = None,
        clock: Callable[[], float] = time.perf_counter,
        *,
        product: int = 0,
        part_id: str = "",
    ) -> None:
        self.number, self.sender, self._clock = number, sender, clock
        self.product, self.part_id_as_sent = product, part_id
        self.is_superseded = False  # The PLC has written another product or part id since.
        self.at, self.began = time.time(), clock()
        self.answer: InspectionResult | None = None
        self.answered_ms = 0.0
        self.alarm: Alarm | None = None

    @property
    def part_id(self) -> str:
        return self.part_id_as_sent.strip(_PADDING)

    @property
    def elapsed_ms(self) -> float:
        return 1000 * (self._clock() - self.began)


class Handshake:
    def __init__(
        self,
        alarms: AlarmList,
        *,
        deadline_ms: float,
        go_ms: float,
        is_restart: bool,
        products: Collection[int] = (0,),
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._alarms, self._deadline_ms, self._go_ms = alarms, deadline_ms, go_ms
        self._clock, self._lock = clock, threading.RLock()
        self._current: InspectionRequest | None = None  # This is None while the request tag is 0.
        self._inspecting: InspectionRequest | None = None
        self._heartbeat, self._last_beat, self._able = 0, clock() - _LOOP_SILENCE_S, False
        self._may_be_stale = is_restart  # The PLC may have set its request while nobody listened.
        self.is_linked = True
        self._products, self._prepared = products, NO_PRODUCT
        # These are as the PLC last wrote them. After a restart, 0 may not be the line's product.
        self.picked_product, self._part_id = 0 if set(products) == {0} else NO_PRODUCT, ""
        # These wait to be inspected, or only to be recorded if they have their answer.
        self.requests: queue.Queue[InspectionRequest] = queue.Queue(_MOST_WAITING)

    def answer(self, request: InspectionRequest, result: InspectionResult) -> InspectionResult:
        """Returns the request's answer. An earlier answer stands, and a late one is a fault."""
        with self._lock:
            if request.answer is None:
                request.answered_ms = request.elapsed_ms
                if request.answered_ms > self._deadline_ms:
                    cause = f"no verdict within {self._deadline_ms:g} ms"
                    result = InspectionResult(Fault.DEADLINE, cause)
                request.answer = InspectionResult(result.fault, result.cause, result.findings)
                if result.verdict != Verdict.PASS:
                    outcome = result.verdict.name.lower()
                    request.alarm = self._alarms.add(request.at, outcome, result.cause)
            return request.answer

    def finished(self, request: InspectionRequest) -> None:
        with self._lock:
            if self._inspecting is request:
                self._inspecting = None

    def _withdraw(self, cause: str) -> None:
        if self._current:
            self.answer(self._current, InspectionResult(Fault.WITHDRAWN, cause))
        self._current = None

    def product_trouble(self) -> tuple[Fault, str] | None:
        if (number := self.picked_product) in self._products:
            return None
        if number == NO_PRODUCT:
            return Fault.UNKNOWN_PRODUCT, "the PLC has not picked a product"
        return Fault.UNKNOWN_PRODUCT, f"the PLC's product, {number}, is not in the station file"

    def _refusal(self, number: int) -> tuple[Fault, str] | None:
        if self._may_be_stale:
            return Fault.STALE_REQUEST, "the PLC has not sent a 0 since the link came up"
        if self._current and self._current.number == number:
            return Fault.STALE_REQUEST, "a new connection repeated the request without a 0"
        if self._current:
            return Fault.BUSY, f"request {self._current.number} was not cleared with a 0"
        if self._inspecting and (self._inspecting.answer is None or self._inspecting.answer.fault):
            return Fault.BUSY, "the last inspection is still running"
        # If it were accepted and never served, the station would stay busy.
        if self.requests.full():
            return Fault.BUSY, "requests come faster than they can be recorded"
        if cause := _part_id_trouble(self._part_id):
            return Fault.BAD_PART_ID, cause
        return self.product_trouble()

    def _request(self, number: int, sender: object) -> None:
        current = self._current
        if current and (current.number, current.sender) == (number, sender):
            return  # Many PLCs write their outputs at every scan.
        refusal = self._refusal(number)
        self._withdraw("the PLC took the request back before the verdict")
        self.is_linked, self._may_be_stale = True, False
        if number:
            part_id = "" if _part_id_trouble(self._part_id) else self._part_id
            self._current = request = InspectionRequest(
                number, sender, self._clock, product=self.picked_product, part_id=part_id
            )
            if refusal:
                self.answer(request, InspectionResult(*refusal))
            else:
                self._inspecting = request
            if not self.requests.full():
                self.requests.put(request)

    def _require_unchanged(self, request: InspectionRequest) -> None:
        """A PLC that wrote its request first would otherwise get a verdict for the wrong part."""
        if (request.product, request.part_id_as_sent) != (self.picked_product, self._part_id):
            request.is_superseded = True
            what = "part id" if request.product == self.picked_product else "product"
            cause = f"the {what} changed before the verdict; write it with the request or earlier"
            self.answer(request, InspectionResult(Fault.CHANGED, cause))

    def command(self, commands: Commands, sender: object) -> None:
        with self._lock:
            # A confirmation that comes with a request must not silence that request's alarm.
            self._alarms.follow_confirm_tag(commands.confirm)
            if commands.product is not None:
                self.picked_product = commands.product
            if commands.part_id is not None:
                self._part_id = commands.part_id
            if commands.request is not None:
                self._request(commands.request, sender)
            if self._current:
                self._require_unchanged(self._current)

    def link_lost(self) -> None:
        with self._lock:
            self._withdraw("the link to the PLC was lost before the verdict")
            self.is_linked, self._may_be_stale = False, True

    def beat(self, *, able: bool) -> None:
        """The loop calls this to show that it is alive. `able` says whether it could inspect."""
        with self._lock:
            self._heartbeat, self._last_beat, self._able = self._heartbeat + 1, self._clock(), able

    def prepared_for(self, product: int) -> None:
        """The loop calls this with the product that the cameras are set for, or NO_PRODUCT."""
        with self._lock:
            self._prepared = product

    @property
    def is_beating(self) -> bool:
        return self._clock() - self._last_beat < _LOOP_SILENCE_S

    def status(self) -> GuardStatus:
        with self._lock:
            request = self._current
            if request and request.elapsed_ms > self._deadline_ms:
                self.answer(request, InspectionResult(Fault.DEADLINE))
            product = request.product if request else self.picked_product
            is_known = product in self._products
            is_set = is_known and product == self._prepared
            is_idle = self._able and self.is_beating and not (request or self._inspecting)
            status = GuardStatus(
                heartbeat=self._heartbeat,
                ready=is_idle and is_set,
                # A PLC that waits for `ready` would otherwise never learn why it does not come.
                fault=Fault.NONE if is_known else Fault.UNKNOWN_PRODUCT,
                alarm=bool(self._alarms),
                product=self._prepared if is_known else NO_PRODUCT,
            )
            if request is None or (answer := request.answer) is None:
                return status
            is_fresh = request.elapsed_ms - request.answered_ms < self._go_ms
            return status._replace(
                go=answer.verdict == Verdict.PASS and is_fresh and not request.is_superseded,
                verdict=answer.verdict,
                request=request.number,
                fault=answer.fault,
                objects=len(answer.findings),
                milliseconds=request.answered_ms,
                product=product if is_known else NO_PRODUCT,
                part_id=request.part_id_as_sent,
            )
