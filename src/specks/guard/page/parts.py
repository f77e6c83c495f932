"""The API for one part: its pictures, its findings and their reviews."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, HTTPException, Response
from pydantic import AfterValidator, StringConstraints

from specks.detections import UNKNOWN
from specks.guard.entries import MISSED, brief, findings_to_review
from specks.guard.history import Inspection
from specks.guard.page.pictures import CLOSE_UPS_AT_ONCE, Frames, Pictures, render
from specks.guard.station import GuardStation
from specks.line.records.database import LogEntry, Review
from specks.settings import StrictModel
from specks.threads import give_way
from specks.web.server import as_json

_CACHED_PARTS = 8
_REVIEWS_WITH_CLASSES = 100  # Classes that were named in this many recent reviews are offered.


def _printable(label: str) -> str:
    if not label.isprintable():
        raise ValueError("a class's name must be plain text on one line")
    return label


Id = Annotated[int, fastapi.Path(ge=0, lt=2**62)]
_Length = StringConstraints(strip_whitespace=True, min_length=1, max_length=64)


class ReviewRequest(StrictModel):
    time: float  # This is the inspection's, as a store that was replaced uses the same ids again.
    finding: int
    is_real: bool | None  # None withdraws the review.
    label: Annotated[str, _Length, AfterValidator(_printable)] | None = None


class Viewer:
    """Draws one part at a time, at low priority, and once for all screens."""

    def __init__(self, station: GuardStation) -> None:
        self._history, self._recorder = station.history, station.recorder
        self._painter, self._lock = ThreadPoolExecutor(1, initializer=give_way), threading.Lock()
        self._cache: dict[tuple[object, ...], Pictures] = {}

    def _frames(self, entry: LogEntry, latest: Inspection | None) -> Frames:
        if latest and (latest.entry.id, latest.entry.time) == (entry.id, entry.time):
            return latest.frames
        # In this order, no frame is missed on its way from memory to the disk.
        waiting = self._recorder.archive.waiting(entry.id or 0)
        return waiting or self._recorder.database.frames(entry.id)

    def pictures(
        self, entry: LogEntry, finding: int = 0, latest: Inspection | None = None
    ) -> Pictures | None:
        first = finding - finding % CLOSE_UPS_AT_ONCE
        key = entry.id, entry.time, len(findings_to_review(entry)), first
        if cached := self._cache.get(key):
            return cached
        frames = self._frames(entry, latest or self._history.latest)
        with self._lock:
            made = (
                self._cache.get(key) or self._painter.submit(render, entry, frames, first).result()
            )
            if made:
                self._cache = dict([*self._cache.items(), (key, made)][-_CACHED_PARTS:])
            return made


def _jpeg(content: bytes | None) -> Response:
    if content is None:
        raise HTTPException(404, "its frame is not kept")
    return Response(content, media_type="image/jpeg")


def routes(station: GuardStation) -> APIRouter:
    api, database, viewer = APIRouter(), station.recorder.database, Viewer(station)
    products = station.products

    def stored(entry_id: int) -> LogEntry:
        if (entry := database.entry(entry_id)) is None:
            raise HTTPException(404, "this inspection is no longer on record")
        return entry

    def described(entry: LogEntry, pictures: Pictures | None) -> Response:
        content: dict[str, Any] = brief(entry) | {
            "findings": findings_to_review(entry),
            "reviews": {index: vars(review) for index, review in entry.reviews.items()},
            "cameras": [camera["name"] for camera in entry.details["cameras"]],
            "layout": pictures and pictures.layout,
        }
        return as_json(content)

    @api.get("/inspections/latest")
    def latest() -> Response:
        """A fast line drops a pass's frames before a page could ask for it by its id."""
        if (inspection := station.history.latest) is None:
            raise HTTPException(404, "there is no inspection yet")
        if inspection.entry.id is None:
            return described(inspection.entry, None)
        entry = stored(inspection.entry.id)
        return described(entry, viewer.pictures(entry, latest=inspection))

    @api.get("/inspections/{entry_id}")
    def inspection(entry_id: Id) -> Response:
        return described(entry := stored(entry_id), viewer.pictures(entry))

    @api.get("/inspections/{entry_id}/view.jpg")
    def view(entry_id: Id) -> Response:
        pictures = viewer.pictures(stored(entry_id))
        return _jpeg(pictures.view if pictures else None)

    @api.get("/inspections/{entry_id}/findings/{index}.jpg")
    def close_up(entry_id: Id, index: Id) -> Response:
        pictures = viewer.pictures(stored(entry_id), index)
        return _jpeg(pictures.close_ups.get(index) if pictures else None)

    @api.post("/inspections/{entry_id}/review")
    def review(entry_id: Id, asked: ReviewRequest) -> bool:
        entry = stored(entry_id)
        is_missed = asked.finding == MISSED and asked.is_real is not False
        is_known = is_missed or asked.finding in range(len(findings_to_review(entry)))
        if entry.time != asked.time or not is_known:
            raise HTTPException(404, "this finding is not on record")
        label = asked.label if asked.is_real else None
        given = None if asked.is_real is None else Review(asked.is_real, label)
        station.history.review(entry_id, asked.finding, given)
        return True

    @api.get("/classes")
    def classes(product: int = 0) -> list[str]:
        """These are the product's classes, and those that operators have named of late."""
        own = next((each for each in products if each.number == product), products.current)
        reviewed = database.newest(_REVIEWS_WITH_CLASSES, "reviews IS NOT NULL")
        named = {review.label for entry in reviewed for review in entry.reviews.values()}
        names = *own.active.inspector.detector.class_names, *sorted(filter(None, named))
        return [name for name in dict.fromkeys(names) if name != UNKNOWN]

    return api
