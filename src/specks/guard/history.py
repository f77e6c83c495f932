"""Inspections as the store keeps them. A pass or reject is on disk before the PLC can read it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray
from pydantic import TypeAdapter

from specks.errors import FileError
from specks.guard.findings import Finding
from specks.guard.handshake import Handshake, InspectionRequest
from specks.guard.settings import StationSettings
from specks.guard.verdicts import Fault, InspectionResult, Verdict
from specks.line.records.database import LogEntry
from specks.line.records.recorder import Recorder
from specks.progress import log


@dataclass(frozen=True)
class CameraPlacement:
    name: str
    region: tuple[int, int, int, int] | None
    position_mm: tuple[float, float] | None
    px_per_mm: float | None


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


class Inspection(NamedTuple):
    entry: LogEntry
    frames: dict[int, NDArray]  # by camera


class History:
    def __init__(
        self,
        recorder: Recorder,
        handshake: Handshake,
        settings: StationSettings,
        model_hash: str,
        threshold: float,
    ) -> None:
        self._recorder, self._handshake = recorder, handshake
        self._model_hash, self._threshold = model_hash, threshold
        self._cameras = [
            CameraPlacement(camera.title, camera.region, camera.position_mm, camera.px_per_mm)
            for camera in settings.cameras
        ]
        self.latest: Inspection | None = None

    def _entry(self, request: InspectionRequest, result: InspectionResult, ms: float) -> LogEntry:
        details = Details(
            request=request.number,
            fault=result.fault.name.lower() if result.fault else None,
            fault_code=int(result.fault),
            cause=result.cause,
            ms=round(ms, 1),
            grab_ms=result.grab_ms and round(result.grab_ms, 1),
            threshold=self._threshold,
            cameras=self._cameras,
            findings=result.findings,
        )
        outcome, is_alarm = result.verdict.name.lower(), result.verdict != Verdict.PASS
        return LogEntry(request.at, outcome, is_alarm, self._model_hash, details.to_json())

    def conclude(self, request: InspectionRequest, result: InspectionResult) -> None:
        """Records the result and answers with it. If the PLC gets another, that is recorded."""
        entry_id, recorder = None, self._recorder
        if request.answer is None:
            entry = self._entry(request, result, request.elapsed_ms)
            try:
                entry_id = recorder.write(entry)
            except FileError as error:
                result = replace(result, fault=Fault.RECORDS, cause=str(error))
        answer = self._handshake.answer(request, result)
        if entry_id is None or answer.fault != result.fault:
            result = replace(result, fault=answer.fault, cause=answer.cause)
            entry = replace(self._entry(request, result, request.answered_ms), id=entry_id)
            entry_id = recorder.keep(entry, result.frames, request.alarm)
        elif entry.alarm:
            recorder.attach(entry_id, entry.time, result.frames, request.alarm)
        self.latest = Inspection(replace(entry, id=entry_id), result.frames)
        if result.fault:
            log.warning("request %d: fault %d, %s", request.number, result.fault, result.cause)
