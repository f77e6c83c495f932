"""What a job has finished so far, kept in its folder so that it can resume."""

import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from specks import __version__
from specks.errors import FileError, require_readable, wrap_file_errors
from specks.files import require_empty

JOURNAL_FILE = "job.sqlite"
FORMAT_VERSION = 1

_COMMIT_S = 0.25
_TABLES = (
    "CREATE TABLE job (settings TEXT)",
    "CREATE TABLE files (id INTEGER PRIMARY KEY, stamp BLOB UNIQUE, is_finished INTEGER)",
    "CREATE TABLE frames (file INTEGER, frame INTEGER, record BLOB, PRIMARY KEY (file, frame))",
    "CREATE TABLE outputs (stamp BLOB PRIMARY KEY, name BLOB)",
    "CREATE TABLE note (text TEXT)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class FileRow(NamedTuple):
    id: int
    is_finished: bool


def _stamp(source: str) -> bytes:
    """The file's size, time of modification and path. A changed file counts as a new one."""
    with wrap_file_errors(source, "cannot be read"):
        status = os.stat(source)
    return os.fsencode(f"{status.st_size} {status.st_mtime_ns} {os.path.abspath(source)}")


class Journal:
    """Opens the journal of this job in `folder`, which must otherwise be new or empty.

    `settings` are all that decides a frame's record. One process at a time may hold a journal.
    """

    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        self.path = folder / JOURNAL_FILE
        if not self.path.exists():
            require_empty(folder)
            folder.mkdir(parents=True, exist_ok=True)
        with self._errors_wrapped():
            self._database = sqlite3.connect(self.path, timeout=1)
            try:
                self._begin({**settings, "release of Specks": __version__})
            except BaseException as error:
                self._database.close()
                if getattr(error, "sqlite_errorname", None) == "SQLITE_BUSY":
                    raise FileError(folder, "is in use by another job") from None
                raise
        self._committed = time.monotonic()

    def _errors_wrapped(self) -> AbstractContextManager[None]:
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

    @contextmanager
    def planned(self, names: Mapping[str, str]) -> Iterator[set[str]]:
        """Note the output name of each file, and give the earlier names that are out of date.

        Their files are gone, changed or named otherwise now, and are forgotten after the block.
        """
        plan = {}
        for source, name in names.items():
            with suppress(FileError):  # it is reported when its turn comes
                plan[_stamp(source)] = os.fsencode(name)
        paths, run = set(map(os.path.abspath, names)), self._database.execute
        with self._errors_wrapped():
            earlier = run("SELECT stamp, name FROM outputs").fetchall()
        outdated = {stamp: name for stamp, name in earlier if plan.get(stamp) != name}
        for stamp in outdated:
            if (path := os.fsdecode(stamp).split(" ", 2)[2]) not in paths and os.path.exists(path):
                cause = f"holds a job that also has {path} as a source; choose another folder"
                raise FileError(self.path.parent, cause)
        yield set(map(os.fsdecode, outdated.values()))
        with self._errors_wrapped(), self._database:
            for stamp in outdated:
                run(
                    "DELETE FROM frames WHERE file IN (SELECT id FROM files WHERE stamp = ?)",
                    [stamp],
                )
                run("DELETE FROM files WHERE stamp = ?", [stamp])
            run("DELETE FROM outputs")
            self._database.executemany("INSERT INTO outputs VALUES (?, ?)", plan.items())

    def note(self) -> str | None:
        """The text that the job's last run left for the next."""
        with self._errors_wrapped():
            return self._database.execute("SELECT max(text) FROM note").fetchone()[0]

    def set_note(self, text: str | None) -> None:
        with self._errors_wrapped(), self._database:
            self._database.execute("REPLACE INTO note (rowid, text) VALUES (1, ?)", [text])

    def file(self, source: str) -> FileRow:
        stamp = _stamp(source)
        with self._errors_wrapped():
            self._database.execute("INSERT OR IGNORE INTO files VALUES (NULL, ?, 0)", [stamp])
            query = "SELECT id, is_finished FROM files WHERE stamp = ?"
            return FileRow(*self._database.execute(query, [stamp]).fetchone())

    def records(self, file: FileRow, first: int = 0, last: int = 2**62) -> Iterator[bytes]:
        query = "SELECT record FROM frames WHERE file = ? AND frame BETWEEN ? AND ? ORDER BY frame"
        with (
            self._errors_wrapped(),
            closing(self._database.execute(query, [file.id, first, last])) as rows,
        ):
            for (record,) in rows:
                yield zlib.decompress(record)

    def add(self, file: FileRow, frame: int, record: bytes) -> None:
        packed = zlib.compress(record, 1)
        self._write("INSERT OR REPLACE INTO frames VALUES (?, ?, ?)", file.id, frame, packed)

    def finish(self, file: FileRow) -> None:
        self._write("UPDATE files SET is_finished = 1 WHERE id = ?", file.id)

    def _write(self, statement: str, *values: object) -> None:
        with self._errors_wrapped():
            self._database.execute(statement, values)
            if time.monotonic() > self._committed + _COMMIT_S:
                self._database.commit()
                self._committed = time.monotonic()

    def close(self) -> None:
        with self._errors_wrapped(), closing(self._database):
            self._database.commit()
