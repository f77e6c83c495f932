"""Serving an application's page beside its work."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from numpy.typing import NDArray
from pydantic import Field, model_validator

from specks import images
from specks.addresses import Address, WrittenAddress, is_loopback, listening_socket
from specks.errors import FileError, SpecksError
from specks.settings import Record
from specks.web.access import gate

_DEFAULT = Address("127.0.0.1", 8020)


class PageSettings(Record):
    listen: WrittenAddress | None = None
    token: str | None = Field(default=None, min_length=16, repr=False)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.listen and not is_loopback(self.listen.host) and not self.token:
            raise ValueError(f"a page on {self.listen} needs a `token` of 16 characters or more")
        return self


def jpeg(pixels: NDArray) -> Response:
    return Response(images.encode(pixels, ".jpg"), media_type="image/jpeg")


def _listener(settings: PageSettings) -> socket.socket:
    try:
        return listening_socket(settings.listen or _DEFAULT, "the page")
    except FileError:
        if settings.listen:
            raise
        return listening_socket(_DEFAULT._replace(port=0), "the page")  # a second one on this PC


def _explain(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 503)


@contextmanager
def serving(routes: APIRouter, static: Path, settings: PageSettings) -> Iterator[str]:
    """`routes` under /api, and the files in `static`. Gives the page's address."""
    app = FastAPI(openapi_url=None)  # its documentation pages load scripts from elsewhere
    app.middleware("http")(gate(settings.token))
    app.add_exception_handler(SpecksError, _explain)
    app.include_router(routes, prefix="/api")
    app.mount("/shared", StaticFiles(directory=Path(__file__).with_name("static")))
    app.mount("/", StaticFiles(directory=static, html=True))
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    with _listener(settings) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = Address(*listener.getsockname()[:2])
        thread.start()
        try:
            yield f"http://{address}/"
        finally:
            server.should_exit = True
            thread.join(3)
