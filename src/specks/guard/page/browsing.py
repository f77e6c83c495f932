"""The API for many parts: the history, counts and reports."""

import math
import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from specks.guard import page_downloads
from specks.guard.entries import brief
from specks.guard.station import GuardStation
from specks.line.records.schema import IS_DISAGREEMENT, IS_STOP
from specks.line.records.times import Span
from specks.web.downloads import ProcessDownload
from specks.web.server import as_json

_ROWS = 50
_CONDITIONS = {
    "all": "1",
    "stops": IS_STOP,
    "reviewed": "reviews IS NOT NULL",
    "disagreements": IS_DISAGREEMENT,
    "samples": "id IN (SELECT entry FROM frames WHERE is_sample)",
}
Count = Annotated[int, Query(ge=0, lt=2**62)]
Seconds = Annotated[float | None, Query(ge=0, lt=2**34)]


def _span(start: Seconds = None, end: Seconds = None) -> Span:
    return Span(start or -math.inf, end or math.inf)


AskedSpan = Annotated[Span, Depends(_span)]


def routes(station: GuardStation) -> APIRouter:
    api, database = APIRouter(), station.recorder.database

    @api.get("/history")
    def history(
        show: Literal["all", "stops", "reviewed", "disagreements", "samples"] = "all",
        until: Seconds = None,
        before: Count = 0,
        part: str = "",
        skip: Count = 0,
    ) -> Response:
        """A search by `part` goes on with `skip`, and any other list with `before`."""
        if part := part.strip():
            entries = database.of_parts(part, _ROWS + 1, skip)
        else:
            before = before or (database.last_id_until(until) + 1 if until else 0)
            entries = database.newest(_ROWS + 1, _CONDITIONS[show], before)
        rows = list(map(brief, entries[:_ROWS]))
        return as_json({"entries": rows, "has_more": len(entries) > _ROWS})

    @api.get("/counts")
    def counts() -> Response:
        """These are of the last 24 hours."""
        statement = """SELECT count(*), total(outcome = 'reject'), total(outcome = 'fault')
            FROM entries WHERE time BETWEEN ?1 - 86400 AND ?1"""
        ((total, rejects, faults),) = database.execute(statement, time.time())
        return as_json({"passes": total - rejects - faults, "rejects": rejects, "faults": faults})

    @api.get("/report.json")
    async def report_tables(span: AskedSpan) -> Response:
        return ProcessDownload("report.json", page_downloads.report_tables, database.folder, span)

    @api.get("/report.html")
    async def report_page(span: AskedSpan) -> Response:
        return ProcessDownload("report.html", page_downloads.report_page, database.folder, span)

    @api.get("/inspections.csv")
    async def inspections(span: AskedSpan) -> Response:
        return ProcessDownload("inspections.csv", page_downloads.inspections, database.folder, span)

    return api
