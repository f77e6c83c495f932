"""What the labelling page asks of Specks."""

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, HTTPException, Query, Response
from fastapi.responses import HTMLResponse

from specks.datasets.folder import folded
from specks.datasets.labelme import State
from specks.errors import FileError
from specks.files import read_bytes
from specks.labelling import pictures
from specks.labelling.proposal import outline_at
from specks.labelling.records import FrameLabels
from specks.labelling.store import EditConflict
from specks.web.server import as_json, jpeg

if TYPE_CHECKING:
    from specks.labelling.session import LabellingSession

_LISTED = 200
_MAX_REPORT_MB = 200
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; sandbox"
Text = Annotated[str, Body(embed=True)]
Pixels = Annotated[float, Query(ge=0, le=1e6)]


def _frame_routes(session: LabellingSession) -> APIRouter:
    routes, store, catalogue = APIRouter(), session.store, session.catalogue

    @routes.get("/frames")
    def frames(state: State | None = None, text: str = "") -> Response:
        """Lists the frames in one state, or else the files."""
        names = catalogue.order if state in (None, "unlabelled") else list(store.names)
        wanted = folded(text)
        chosen = (name for name in names if not wanted or wanted in folded(name))
        rows = ((name, store.state(name)) for name in chosen)
        return as_json(list(islice((row for row in rows if state in (None, row[1])), _LISTED)))

    @routes.get("/place")
    def place(name: str | None = None, index: int | None = None, step: int = 0) -> Response:
        """Names a frame without reading it, so that the page can step over a broken one."""
        file, own = catalogue.place(name or catalogue.order[0])
        if step and file in catalogue.files:
            return as_json(catalogue.neighbour(name or file, 1 if step > 0 else -1))
        try:
            return as_json(catalogue.frame_name(file, (own or 0) if index is None else index))
        except FileError:
            return as_json(file if file in catalogue.files else catalogue.order[0])

    @routes.get("/frame")
    def frame(name: str) -> Response:
        pixels, (labels, revision) = catalogue.pixels(name), store.read(name)
        file, index = catalogue.place(name)
        facts = {"name": name, "width": pixels.shape[1], "height": len(pixels)}
        facts |= {"index": index, "count": catalogue.count(file) if index is not None else 1}
        facts |= {"levels": pictures.levels(pixels), "revision": revision}
        return as_json(facts | {"labels": labels.model_dump()})

    @routes.put("/frame")
    def save(name: str, base: str, labels: FrameLabels) -> Response:
        try:
            revision = store.save(name, labels, base, lambda: catalogue.image_file(name))
        except EditConflict as error:
            raise HTTPException(409, str(error)) from None
        session.assistant.wake()
        return as_json(revision)

    @routes.get("/picture")
    def picture(
        name: str,
        box: Annotated[list[int], Query(min_length=4, max_length=4)],
        side: Annotated[int, Query(ge=1, le=pictures.LONGEST_SIDE)],
        low: int,
        high: int,
    ) -> Response:
        return jpeg(pictures.view_of(catalogue.pixels(name), np.array(box), side, low, high))

    @routes.get("/outline")
    def outline(name: str, x: Pixels, y: Pixels, size: Pixels = 0) -> Response:
        found = outline_at(catalogue.pixels(name), x, y, size)
        return as_json(None if found is None else found.round(2).tolist())

    @routes.post("/classes")
    def add_class(name: Text) -> Response:
        store.add_classes([name])
        return as_json(store.classes)

    @routes.put("/classes")
    def rename_class(old: Text, new: Text) -> Response:
        store.rename_class(old, new)
        session.assistant.wake()
        return as_json(store.classes)

    return routes


def page_routes(session: LabellingSession) -> APIRouter:
    routes, store, assistant = _frame_routes(session), session.store, session.assistant

    @routes.get("/state")
    def state(name: str = "") -> Response:
        every = store.all()
        progress = {
            "states": Counter(saved.labels.state for saved in every.values()),
            "objects": sum(len(saved.labels.shapes) for saved in every.values()),
            "files": len(session.catalogue.order),
            "revision": every[name].revision if name in every else "",
        }
        model: dict[str, Any] = {
            "number": assistant.model_number,
            "status": assistant.status,
            "is_live": assistant.is_live and assistant.detector is not None,
            "threshold": assistant.threshold,
            "score": assistant.score and assistant.score._asdict(),
        }
        rest = {"classes": store.classes, "model": model, "final": session.final.to_json()}
        return as_json(progress | rest)

    @routes.get("/suggestions")
    def suggestions(name: str) -> Response:
        found = assistant.suggestions(name)
        return as_json([] if found is None else found.to_records())

    @routes.post("/next")
    def next_offer() -> Response:
        return as_json((offer := assistant.next_offer()) and offer._asdict())

    @routes.get("/suspects")
    def suspects() -> Response:
        return as_json(session.suspects)

    @routes.post("/final")
    def train(minutes: Annotated[float, Query(gt=0, le=10_000)]) -> Response:
        session.final.start(minutes)
        return as_json(None)

    @routes.delete("/final")
    def stop_training() -> Response:
        session.final.stop()
        return as_json(None)

    @routes.get("/report")
    def report() -> Response:
        content = read_bytes(session.final.report, _MAX_REPORT_MB)
        return HTMLResponse(content, headers={"Content-Security-Policy": _REPORT_POLICY})

    return routes
