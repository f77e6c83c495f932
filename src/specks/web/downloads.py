"""Records as files to download."""

import itertools
from collections.abc import Iterable, Sequence
from datetime import datetime

from fastapi.responses import StreamingResponse

from specks.outputs.tables import csv_text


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
