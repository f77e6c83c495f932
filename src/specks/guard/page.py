"""The API behind the operator's page."""

import shutil
import tempfile
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import fastapi
from fastapi import APIRouter, BackgroundTasks, HTTPException, Response
from fastapi.responses import FileResponse
from numpy.typing import NDArray

from specks.guard.history import Details, Inspection
from specks.guard.pictures import close_up, stitched
from specks.guard.reviewed import export_reviewed
from specks.guard.station import GuardStation
from specks.line.alarm_routes import alarm_routes
from specks.line.records.database import LogEntry, Review
from specks.sources.reader import read_image
from specks.web.downloads import csv_download, local_time
from specks.web.server import jpeg

STATIC = Path(__file__).with_name("static")
_HISTORY_ROWS, _FINDINGS_SHOWN = 12, 12
_CSV_DETAILS = "request", "fault_code", "fault", "cause", "ms", "grab_ms"
Id = Annotated[int, fastapi.Path(ge=0, lt=2**62)]


def _brief(entry: LogEntry) -> dict[str, Any]:
    """The page gets the JSON as it is stored, with only the first findings."""
    findings = entry.details["findings"]
    shown = {"findings": findings[:_FINDINGS_SHOWN], "objects": len(findings)}
    return vars(entry) | {
        "details": entry.details | shown,
        "review": (entry.reviews and ("real" if entry.reviews[0].is_real else "false")) or None,
    }


def _csv_row(entry: LogEntry) -> list[object]:
    details = Details.of(entry)
    return [
        entry.id,
        local_time(entry.time),
        entry.outcome,
        *(getattr(details, name) for name in _CSV_DETAILS),
        len(details.findings),
        "; ".join(finding.label for finding in details.findings),
        "; ".join("real" if each.is_real else "false" for each in entry.reviews.values()),
        entry.model,
    ]


def routes(station: GuardStation) -> APIRouter:
    api, database, handshake = APIRouter(), station.recorder.database, station.handshake
    api.include_router(alarm_routes(alarms := station.recorder.alarms))

    @lru_cache(maxsize=1)
    def stored(paths: tuple[tuple[int, Path], ...]) -> dict[int, NDArray]:
        return {camera: read_image(path).pixels for camera, path in paths}

    def inspection(entry_id: int) -> Inspection:
        if (latest := station.history.latest) and latest.entry.id == entry_id:
            return latest
        if (entry := database.entry(entry_id)) is None:
            raise HTTPException(404, "no such inspection")
        paths = tuple(item for item in database.frames(entry_id).items() if item[1].exists())
        return Inspection(entry, stored(paths))

    @api.get("/state")
    async def state() -> dict[str, Any]:
        status, trouble = handshake.status(), station.trouble()
        cause = trouble and trouble.cause
        if not handshake.is_beating:
            cause = "the inspection loop has stopped"
        elif not handshake.is_linked:
            cause = "there is no link to the PLC"
        latest = station.history.latest
        return {
            "registers": status._asdict(),
            "trouble": cause,
            "latest": latest and _brief(latest.entry),
            "alarms": alarms.to_json(),
        }

    @api.get("/history")
    def history(
        before: Annotated[int, fastapi.Query(ge=0, lt=2**62)] = 0, passes: bool = True
    ) -> dict[str, Any]:
        entries = database.newest(_HISTORY_ROWS, before=before, but="" if passes else "pass")
        times = sorted(
            Details.of(entry).ms for entry in database.newest(100) if entry.outcome != "fault"
        )
        alarm = (newest := alarms.newest()) and database.entry(newest.entry_id or 0)
        return {
            "entries": list(map(_brief, entries)),
            "alarm": alarm and _brief(alarm),
            "counts": database.counts(86400),
            "median_ms": times[len(times) // 2] if times else None,
            "slowest_ms": times[-1] if times else None,
            "deadline_ms": station.settings.deadline_ms,
        }

    @api.post("/inspections/{entry_id}/review/{review}")
    def review(entry_id: Id, review: Literal["real", "false"]) -> bool:
        if (entry := database.entry(entry_id)) is None or not Details.of(entry).findings:
            raise HTTPException(404, "no such reject")
        for index in range(len(entry.details["findings"])):
            database.review(entry_id, index, Review(review == "real"))
        return True

    @api.get("/inspections/{entry_id}/view.jpg")
    def view(entry_id: Id) -> Response:
        entry, frames = inspection(entry_id)
        if not frames:
            raise HTTPException(404, "its frames are not kept")
        return jpeg(stitched(frames, Details.of(entry)))

    @api.get("/inspections/{entry_id}/findings/{number}.jpg")
    def finding(entry_id: Id, number: Id) -> Response:
        entry, frames = inspection(entry_id)
        for found in Details.of(entry).findings[number : number + 1]:
            if found.camera in frames:
                return jpeg(close_up(frames[found.camera], found.xyxy))
        raise HTTPException(404, "no such finding, or its frame is not kept")

    @api.get("/inspections.csv")
    def table() -> Response:
        columns = "id", "time", "verdict", *_CSV_DETAILS, "objects", "labels", "review", "model"
        return csv_download("inspections.csv", columns, map(_csv_row, database.entries()))

    @api.get("/reviewed.zip")
    def reviewed(afterwards: BackgroundTasks) -> Response:
        with ExitStack() as stack:
            data = Path(stack.enter_context(tempfile.TemporaryDirectory()), "reviewed")
            export_reviewed(database, station.inspector.detector.class_names, data)
            archive = shutil.make_archive(str(data), "zip", data)
            afterwards.add_task(stack.pop_all().close)
        return FileResponse(archive, filename="reviewed.zip")

    return api
