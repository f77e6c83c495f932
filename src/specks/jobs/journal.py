"""What a job has finished so far, kept in its folder so that it can resume."""

import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, NamedTuple

from specks import __version__
from specks.errors import FileError, require_readable, wrap_file_errors
from specks.files import require_empty

JOURNAL_FILE = "job.sqlite"
FORMAT_VERSION = 1

Record = dict[str, Any]

_COMMIT_S = 0.25
_TABLES = (
    "CREATE TABLE job (settings TEXT)",
    "CREATE TABLE files (id INTEGER PRIMARY KEY, stamp BLOB UNIQUE, is_finished INTEGER)",
    "CREATE TABLE frames (file INTEGER, frame INTEGER, record BLOB, PRIMARY KEY (file, frame))",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Entry(NamedTuple):
    id: int
    is_finished: bool


class Journal:
    """Opens the journal of this job in `folder`, which must otherwise be new or empty.

    `settings` are all that decides a frame's record. One process at a time may hold a journal.
    """

    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        self.path = folder / JOURNAL_FILE
        if not self.path.exists():
            require_empty(folder)
            folder.mkdir(parents=True, exist_ok=True)
        with self._blamed():
            self._database = sqlite3.connect(self.path, timeout=1)
            try:
                self._begin({**settings, "release of Specks": __version__})
            except BaseException as error:
                self._database.close()
                if getattr(error, "sqlite_errorname", None) == "SQLITE_BUSY":
                    raise FileError(folder, "is in use by another job") from None
                raise
        self._committed = time.monotonic()

    def _blamed(self) -> AbstractContextManager[None]:
        return wrap_file_errors(self.path, "cannot be used", sqlite3.Error, zlib.error)

    def _begin(self, settings: Mapping[str, object]) -> None:
        run = self._database.execute
        run("PRAGMA locking_mode = EXCLUSIVE")
        run("BEGIN EXCLUSIVE")
        (version,) = run("PRAGMA user_version").fetchone()
        require_readable(self.path, version, FORMAT_VERSION)
        if not version:
            for statement in _TABLES:
                run(statement)
            run("INSERT INTO job VALUES (?)", [json.dumps(settings)])
        self._database.commit()
        earlier = json.loads(run("SELECT settings FROM job").fetchone()[0])
        for name, value in json.loads(json.dumps(settings)).items():
            if earlier.get(name) != value:
                cause = f"holds a job with another {name}; choose another folder"
                raise FileError(self.path.parent, cause)

    def entry(self, source: str) -> Entry:
        """A file that has changed since counts as a new one."""
        with wrap_file_errors(source, "cannot be read"):
            status = os.stat(source)
        stamp = os.fsencode(f"{status.st_size} {status.st_mtime_ns} {os.path.abspath(source)}")
        with self._blamed():
            self._database.execute("INSERT OR IGNORE INTO files VALUES (NULL, ?, 0)", [stamp])
            query = "SELECT id, is_finished FROM files WHERE stamp = ?"
            return Entry(*self._database.execute(query, [stamp]).fetchone())

    def records(self, file: Entry, first: int = 0, last: int = 2**62) -> Iterator[Record]:
        query = "SELECT record FROM frames WHERE file = ? AND frame BETWEEN ? AND ? ORDER BY frame"
        with self._blamed(), closing(self._database.execute(query, [file.id, first, last])) as rows:
            for (record,) in rows:
                yield json.loads(zlib.decompress(record))

    def add(self, file: Entry, frame: int, record: Record) -> None:
        packed = zlib.compress(json.dumps(record).encode(), 1)
        self._write("INSERT OR REPLACE INTO frames VALUES (?, ?, ?)", file.id, frame, packed)

    def finish(self, file: Entry) -> None:
        self._write("UPDATE files SET is_finished = 1 WHERE id = ?", file.id)

    def _write(self, statement: str, *values: object) -> None:
        with self._blamed():
            self._database.execute(statement, values)
            if time.monotonic() > self._committed + _COMMIT_S:
                self._database.commit()
                self._committed = time.monotonic()

    def close(self) -> None:
        with self._blamed(), closing(self._database):
            self._database.commit()
