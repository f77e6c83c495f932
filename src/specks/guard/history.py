"""Inspections as the store keeps them. A pass or reject is on disk before the PLC can read it."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray
from pydantic import TypeAdapter

from specks.errors import FileError
from specks.guard.entries import in_words
from specks.guard.findings import Finding
from specks.guard.handshake import Handshake, InspectionRequest
from specks.guard.settings import StationCamera
from specks.guard.verdicts import Fault, InspectionResult, Verdict
from specks.line.records.database import LogEntry, Review
from specks.line.records.recorder import Recorder
from specks.progress import log


@dataclass(frozen=True)
class CameraPlacement:
    name: str
    region: tuple[int, int, int, int] | None
    position_mm: tuple[float, float] | None
    px_per_mm: float | None

    @classmethod
    def of(cls, cameras: Iterable[StationCamera]) -> list[Self]:
        return [cls(each.title, each.region, each.position_mm, each.px_per_mm) for each in cameras]


@dataclass(frozen=True)
class Setup:
    """What an inspection was made with."""

    model: str  # the SHA-256 of model.onnx
    threshold: float
    cameras: list[CameraPlacement]
    product: int | None = None
    product_name: str | None = None


@dataclass(frozen=True)
class Shadow:
    """What a shadow model made of the same frames. The fields are the keys of stored JSON."""

    model: str  # the SHA-256 of model.onnx
    verdict: str
    cause: str
    findings: list[Finding]


@dataclass(frozen=True)
class Details:
    """The fields are the keys of an entry's stored JSON, so they must not change."""

    request: int
    fault: str | None
    fault_code: int
    cause: str
    ms: float
    grab_ms: float | None
    threshold: float
    cameras: list[CameraPlacement]
    findings: list[Finding]

    @classmethod
    def of(cls, entry: LogEntry) -> Self:
        return _DETAILS.validate_python(entry.details)

    def to_json(self) -> dict[str, Any]:
        return _DETAILS.dump_python(self)


_DETAILS: TypeAdapter = TypeAdapter(Details)
_SHADOW: TypeAdapter = TypeAdapter(Shadow)


class Inspection(NamedTuple):
    entry: LogEntry
    frames: dict[int, NDArray]  # by camera


def _entry(
    request: InspectionRequest, result: InspectionResult, setup: Setup, part_id: str | None
) -> LogEntry:
    details = Details(
        request=request.number,
        fault=result.fault.name.lower() if result.fault else None,
        fault_code=int(result.fault),
        cause=result.cause or in_words(finding.label for finding in result.findings),
        ms=round(request.answered_ms if request.answer else request.elapsed_ms, 1),
        grab_ms=result.grab_ms and round(result.grab_ms, 1),
        threshold=setup.threshold,
        cameras=setup.cameras,
        findings=result.findings,
    )
    return LogEntry(
        request.at,
        outcome=result.verdict.name.lower(),
        alarm=result.verdict != Verdict.PASS,
        model=setup.model,
        details=details.to_json(),
        part_id=part_id or None,
        product=setup.product,
        product_name=setup.product_name,
    )


class History:
    def __init__(self, recorder: Recorder, handshake: Handshake) -> None:
        self._recorder, self._handshake = recorder, handshake
        self.latest: Inspection | None = None
        self.revision = time.time()  # This changes with an entry, so that all screens follow.
        # For each product, active and shadow model, this counts the pairs of their verdicts.
        self.comparisons: dict[tuple[int, str, str], Counter[tuple[str, str]]] = {}

    def conclude(
        self,
        request: InspectionRequest,
        result: InspectionResult,
        setup: Setup,
        part_id: str | None = None,
    ) -> Inspection:
        """Records the result and answers with it. If the PLC gets another, that is recorded."""
        entry_id, recorder = None, self._recorder
        if request.answer is None:
            entry = _entry(request, result, setup, part_id)
            try:
                entry_id = recorder.write(entry)
            except FileError as error:
                result = replace(result, fault=Fault.RECORDS, cause=str(error))
        answer = self._handshake.answer(request, result)
        if entry_id is None or answer.fault != result.fault:
            result = replace(result, fault=answer.fault, cause=answer.cause)
            entry = replace(_entry(request, result, setup, part_id), id=entry_id)
            entry_id = recorder.keep(entry, result.frames, request.alarm)
        elif entry.alarm:
            recorder.attach(entry_id, entry.time, result.frames, request.alarm)
        else:
            recorder.archive.sample(entry_id, entry.time, result.frames, entry.product)
        if request.alarm:
            request.alarm.cause = entry.details["cause"]
        self.latest = Inspection(replace(entry, id=entry_id), result.frames)
        if result.fault:
            log.warning("request %d: fault %d, %s", request.number, result.fault, result.cause)
        return self.latest

    def _revised(self) -> None:
        self.revision = max(time.time(), self.revision + 1e-3)

    def review(self, entry_id: int, finding: int, review: Review | None) -> None:
        self._recorder.database.review(entry_id, finding, review)
        self._revised()

    def attach_shadow(self, inspection: Inspection, model: str, result: InspectionResult) -> None:
        """Adds a shadow model's result to what `conclude` returned. Any thread may call this."""
        entry, frames = inspection
        if entry.id is None:
            return
        shadow = Shadow(model, result.verdict.name.lower(), result.cause, result.findings)
        self._recorder.add_shadow(entry.id, entry.time, _SHADOW.dump_python(shadow))
        verdicts = self.comparisons.setdefault((entry.product or 0, entry.model, model), Counter())
        verdicts[entry.outcome, shadow.verdict] += 1
        if shadow.verdict != entry.outcome:
            if entry.outcome == "pass":
                self._recorder.archive.offer(entry.id, entry.time, frames)
            self._revised()
