"""Serving an application's page beside its work."""

import asyncio
import json
import mimetypes
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from numpy.typing import NDArray
from uvicorn.protocols.http.h11_impl import H11Protocol

from specks import images
from specks.addresses import Address
from specks.connections import BACKLOG, Connections, LimitedProtocol, listening_socket, server_loop
from specks.errors import FileError, SpecksError
from specks.progress import log
from specks.web.access import gate
from specks.web.settings import PageSettings

_DEFAULT = Address("127.0.0.1", 8020)


def jpeg(pixels: NDArray) -> Response:
    return Response(images.encode(pixels, ".jpg"), media_type="image/jpeg")


def as_json(content: object) -> Response:
    """This takes a tenth of the time of FastAPI's own encoding, which holds the GIL."""
    return Response(json.dumps(content), media_type="application/json")


def _listener(settings: PageSettings) -> socket.socket:
    try:
        return listening_socket(settings.listen or _DEFAULT, "the page")
    except FileError:
        if settings.listen:
            raise
        return listening_socket(_DEFAULT._replace(port=0), "the page")  # Another page has the port.


def _explain(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error).encode(errors="backslashreplace"), 503)


@contextmanager
def serving(routes: APIRouter, static: Path, settings: PageSettings) -> Iterator[str]:
    """Serves `routes` under /api and the files in `static`, and yields the page's address."""
    # Windows takes these from its registry, and a browser runs no script that is called plain text.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = FastAPI(openapi_url=None)  # Its documentation pages load scripts from elsewhere.
    app.add_exception_handler(SpecksError, _explain)
    app.include_router(routes, prefix="/api")
    app.mount("/shared", StaticFiles(directory=Path(__file__).with_name("static")))
    app.mount("/", StaticFiles(directory=static, html=True))

    class Http(LimitedProtocol, H11Protocol):
        pool = Connections()

    config = uvicorn.Config(
        gate(app, settings.token),
        http=Http,
        ws="none",
        backlog=BACKLOG,
        log_config=None,
        access_log=False,
        lifespan="off",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    with _listener(settings) as listener:
        thread = threading.Thread(
            target=lambda: asyncio.run(server.serve([listener]), loop_factory=server_loop),
            daemon=True,
        )
        address = Address(*listener.getsockname()[:2])
        thread.start()
        try:
            log.info("the page is %s", url := f"http://{address}/")
            yield url
        finally:
            server.should_exit = True
            thread.join(3)
