"""The API behind the live page."""

import time
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse

from specks.jet.monitor.overlay import COLOURS, drawn
from specks.jet.monitor.station import JetStation
from specks.jet.monitor.status import MEANINGS, NO_PICTURE
from specks.jet.vision.record import QUANTITIES, SHOWN, in_words
from specks.line.records.database import LogEntry
from specks.web.downloads import csv_download, local_time
from specks.web.server import jpeg

STATIC = Path(__file__).with_name("static")
_CSV_DETAILS = "frame", "dropped", *QUANTITIES


def _csv_row(entry: LogEntry) -> list[object]:
    details = map(entry.details.get, _CSV_DETAILS)
    return [entry.id, local_time(entry.time), entry.outcome, *details, entry.model]


def routes(station: JetStation) -> APIRouter:
    api, recorder = APIRouter(), station.recorder

    @api.get("/state")
    async def state(since: float = 0) -> Response:
        """The state includes the trend's points that are later than `since`."""
        now = time.time()
        since = since if since <= now else 0  # The clock was set back.
        record: dict[str, Any] = sight.record if (sight := station.latest) else {}
        status, good = record.get("status", NO_PICTURE), station.watcher.good
        content = {
            "status": status,
            "meaning": MEANINGS[status],
            "alarms": station.alarms.to_json(),
            "trouble": recorder and recorder.trouble,
            "has_records": recorder is not None,
            "record": record,
            "values": dict.fromkeys(SHOWN) | in_words(record),
            "good": good and {name: band.model_dump() for name, band in good.bands.items()},
            "events": list(station.events),
            "trend": [point for point in list(station.trend) if since < point["time"] <= now],
            "colours": COLOURS,
        }
        return JSONResponse(content)

    @api.get("/frame.jpg")
    def frame() -> Response:
        if (sight := station.latest) is None:
            raise HTTPException(404, "there is no picture")
        return jpeg(drawn(sight))

    @api.post("/confirm")
    async def confirm() -> bool:
        station.alarms.confirm()
        return True

    @api.post("/good")
    def record_as_good() -> bool:
        station.record_as_good()
        return True

    @api.get("/records.csv")
    def table() -> Response:
        if recorder is None:
            raise HTTPException(404, "no records are kept; give --store")
        columns = "id", "time", "status", *_CSV_DETAILS, "model"
        return csv_download("jet.csv", columns, map(_csv_row, recorder.database.entries()))

    return api
