"""The API behind the live page."""

import time
from pathlib import Path
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse

from specks.jet.monitor.causes import cause_of, standing
from specks.jet.monitor.overlay import COLOURS, drawn, drawn_alarm
from specks.jet.monitor.station import JetStation
from specks.jet.monitor.status import MEANINGS, NO_PICTURE
from specks.jet.monitor.trend import STEP_S
from specks.jet.vision.record import QUANTITIES, SHOWN, in_words
from specks.line.alarm_routes import alarm_routes
from specks.line.records.database import LogEntry
from specks.sources.reader import read_image
from specks.web.downloads import csv_download, local_time
from specks.web.server import jpeg

STATIC = Path(__file__).with_name("static")
_CSV_DETAILS = "frame", "dropped", *QUANTITIES


def _csv_row(entry: LogEntry) -> list[object]:
    details, cause = map(entry.details.get, _CSV_DETAILS), entry.details.get("cause")
    return [entry.id, local_time(entry.time), entry.outcome, *details, entry.model, cause]


def _view(station: JetStation) -> dict[str, Any]:
    """Returns what the page shows of the latest frame."""
    if (sight := station.latest) is None:
        return {"status": NO_PICTURE, "record": {}, "causes": {}, "jets": []}
    record, good = sight.record, station.watcher.good
    return {
        "status": record["status"],
        "record": {key: value for key, value in record.items() if key not in ("jets", "drops")},
        "causes": {
            name: cause_of(name, own, record, good) for name, own in standing(record).items()
        },
        "jets": [{"status": jet["status"], "values": in_words(jet)} for jet in record["jets"]],
    }


def routes(station: JetStation) -> APIRouter:
    api, recorder = APIRouter(), station.recorder
    api.include_router(alarm_routes(station.alarms))

    @api.get("/state")
    async def state(since: float = 0) -> Response:
        """The state includes the trend's points that are later than `since`."""
        now, view, good = time.time(), _view(station), station.watcher.good
        since = since if since <= now else 0  # The clock was set back.
        content = view | {
            "meaning": MEANINGS[view["status"]],
            "alarms": station.alarms.to_json(),
            "trouble": recorder and recorder.trouble,
            "has_records": recorder is not None,
            "values": dict.fromkeys(SHOWN) | in_words(view["record"]),
            "good": good and {name: band.model_dump() for name, band in good.bands.items()},
            "events": list(station.events),
            "trend": [
                point for point in list(station.trend.points) if since < point["time"] <= now
            ],
            "gap_s": station.settings.silence_s + 2 * STEP_S,
            "colours": COLOURS,
        }
        return JSONResponse(content)

    @api.get("/frame.jpg")
    def frame() -> Response:
        if (sight := station.latest) is None:
            raise HTTPException(404, "there is no picture")
        return jpeg(drawn(sight))

    @api.get("/alarm.jpg")
    def alarm_frame(number: int, entry: int | None = None) -> Response:
        if sight := station.alarm_sights.get(number):
            return jpeg(drawn(sight))
        if recorder and entry and (stored := recorder.database.entry(entry)):
            for path in recorder.database.frames(entry).values():
                return jpeg(drawn_alarm(read_image(path).pixels, stored.details))
        raise HTTPException(404, "its frame was not kept")

    @api.post("/good")
    def record_as_good() -> str:
        if file := station.record_as_good():
            return f"The good state is recorded in {file.name}."
        return "The good state holds only until the watcher stops. Give --store to keep it."

    @api.delete("/good")
    def forget_good() -> str:
        station.forget_good()
        return "The good state is no longer in use."

    @api.get("/records.csv")
    def table() -> Response:
        if recorder is None:
            raise HTTPException(404, "no records are kept; give --store")
        columns = "id", "time", "status", *_CSV_DETAILS, "model", "cause"
        return csv_download("jet.csv", columns, map(_csv_row, recorder.database.entries()))

    return api
