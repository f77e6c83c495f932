"""The process that makes one download. It shares no GIL with the station, and gives way to it.

It reads a pickled job from its input. It writes a line of JSON, and then the file.
"""

import itertools
import json
import pickle
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from specks.errors import SpecksError, extras_explained
from specks.outputs.tables import csv_text
from specks.threads import give_way


class Download(NamedTuple):
    write: Callable[[BinaryIO], object]
    note: str = ""  # The page shows this once the file has arrived.


def csv_file(columns: Iterable[str], rows: Iterable[Iterable[object]]) -> Download:
    def write(file: BinaryIO) -> None:
        file.write(csv_text([columns]).encode("utf-8-sig"))
        for batch in itertools.batched(rows, 1000, strict=False):
            file.write(csv_text(batch).encode(errors="backslashreplace"))

    return Download(write)


def main() -> None:
    give_way()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Temporary files are removed.
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            with extras_explained():
                download = pickle.load(sys.stdin.buffer)()
        except SpecksError as error:
            print(json.dumps({"error": str(error)}))
        else:
            print(json.dumps({"note": download.note}), flush=True)
            download.write(sys.stdout.buffer)
            return
    sys.exit(1)


if __name__ == "__main__":
    main()
