"""Records as files to download."""

import asyncio
import itertools
import json
import pickle
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

from specks.outputs.tables import csv_text
from specks.web import download_process
from specks.web.download_process import Download

_MOST_AT_ONCE = 4
_CHUNK_BYTES = 1 << 20
_MEDIA_TYPES = {
    "csv": "text/csv",
    "html": "text/html",
    "json": "application/json",
    "zip": "application/zip",
}
_LOW_PRIORITY = getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)  # Only Windows has this.


def _reap(process: subprocess.Popen[bytes]) -> None:
    assert process.stdout
    with process:
        process.stdout.read()  # It cannot end while it waits to write.


class ProcessDownload(Response):
    """Sends the file that `job(*arguments)` makes in another process. Both must be picklable.

    A thread that ran Python for seconds would delay every inspection, however low its priority.
    Threads wait on its pipes, since on Windows the server's loop cannot.
    """

    _running = 0

    def __init__(self, name: str, job: Callable[..., Download], *arguments: object) -> None:
        super().__init__()
        self._name, self._job = name, pickle.dumps(partial(job, *arguments))

    async def _response(self, process: subprocess.Popen[bytes]) -> Response:
        assert process.stdin and process.stdout
        output = process.stdout
        with process.stdin:
            await asyncio.to_thread(process.stdin.write, self._job)
        failure = "it failed, and the station's log says why"
        line = await asyncio.to_thread(output.readline)
        outcome = json.loads(line or json.dumps({"error": failure}))
        if "error" in outcome:
            await asyncio.to_thread(process.wait)
            return PlainTextResponse(outcome["error"].encode(errors="backslashreplace"), 503)

        async def content() -> AsyncIterator[bytes]:
            while chunk := await asyncio.to_thread(output.read, _CHUNK_BYTES):
                yield chunk
            if await asyncio.to_thread(process.wait):
                raise ConnectionAbortedError

        headers = {
            "Content-Disposition": f'attachment; filename="{self._name}"',
            "Specks-Note": quote(outcome["note"]),
        }
        return StreamingResponse(content(), 200, headers, _MEDIA_TYPES[self._name.split(".")[-1]])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The server cuts an unfinished response, so no browser takes half a file for a whole one.
        with suppress(ConnectionAbortedError, asyncio.CancelledError):
            await self._send(scope, receive, send)

    async def _send(self, scope: Scope, receive: Receive, send: Send) -> None:
        if ProcessDownload._running >= _MOST_AT_ONCE:
            busy = PlainTextResponse("other downloads are running; try again when they end", 503)
            return await busy(scope, receive, send)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", download_process.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            creationflags=_LOW_PRIORITY,
        )
        ProcessDownload._running += 1
        try:
            return await (await self._response(process))(scope, receive, send)
        finally:
            ProcessDownload._running -= 1
            process.terminate()
            await asyncio.to_thread(_reap, process)


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")


def csv_download(
    name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]
) -> StreamingResponse:
    remaining = iter(rows)
    pages = iter(lambda: csv_text(itertools.islice(remaining, 1000)), "")
    text = itertools.chain(["\ufeff", csv_text([columns])], pages)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(
        (part.encode(errors="backslashreplace") for part in text), 200, headers, "text/csv"
    )
