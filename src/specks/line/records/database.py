"""The entries of a store, in SQLite."""

import json
import sqlite3
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specks.errors import require_readable, wrap_file_errors

FORMAT_VERSION = 1
DATABASE_FILE = "records.sqlite"
_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,        -- seconds since 1970, UTC
    outcome TEXT NOT NULL,
    alarm INTEGER NOT NULL,    -- 1 until a person confirms it
    model TEXT NOT NULL,       -- the SHA-256 of model.onnx
    details TEXT NOT NULL,     -- JSON
    review TEXT
);
CREATE INDEX by_time ON entries (time, outcome);
CREATE INDEX alarms ON entries (id) WHERE alarm;
CREATE INDEX reviewed ON entries (id) WHERE review IS NOT NULL;
CREATE TABLE frames (
    entry INTEGER NOT NULL,
    camera INTEGER NOT NULL,
    path TEXT NOT NULL,        -- from this file's folder
    bytes INTEGER NOT NULL,
    PRIMARY KEY (entry, camera)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_PAGE_ROWS = 1000


@dataclass(frozen=True)
class Entry:
    time: float
    outcome: str
    alarm: bool
    model: str
    details: dict[str, Any]
    review: str | None = None
    id: int | None = None


class Database:
    """Safe on any thread: each use has its own connection."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / DATABASE_FILE

    def connect(self, wait_s: float = 2) -> sqlite3.Connection:
        with self.explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self.path, wait_s, check_same_thread=False)
            try:
                version = connection.execute("PRAGMA user_version").fetchone()[0]
                require_readable(self.path, version, FORMAT_VERSION)
                if version == 0:
                    connection.execute("PRAGMA journal_mode = WAL")
                    connection.executescript(_SCHEMA)
                connection.execute("PRAGMA synchronous = FULL")  # an entry survives a power cut
            except BaseException:
                connection.close()
                raise
            return connection

    def explained(self) -> AbstractContextManager[None]:
        return wrap_file_errors(self.path, "cannot be used", sqlite3.Error)

    def rows(self, statement: str, *values: object) -> Generator[Any]:
        """Each is read when it is asked for."""
        with self.explained(), closing(self.connect()) as connection, connection:
            yield from connection.execute(statement, values)

    def execute(self, statement: str, *values: object) -> list[Any]:
        return list(self.rows(statement, *values))

    def _select(self, clause: str, *values: object) -> list[Entry]:
        columns = "time, outcome, alarm, model, details, review, id"
        rows = self.execute(f"SELECT {columns} FROM entries {clause}", *values)
        return [
            Entry(at, outcome, bool(alarm), model, json.loads(details), review, entry_id)
            for at, outcome, alarm, model, details, review, entry_id in rows
        ]

    def entry(self, entry_id: int) -> Entry | None:
        return next(iter(self._select("WHERE id = ?", entry_id)), None)

    def newest(self, count: int, *, before: int | None = None, but: str = "") -> list[Entry]:
        clause = "WHERE id < ? AND outcome != ? ORDER BY id DESC LIMIT ?"
        return self._select(clause, before or 2**62, but, count)

    def newest_alarm(self) -> Entry | None:
        return next(iter(self._select("WHERE alarm ORDER BY id DESC LIMIT 1")), None)

    def entries(self, *, reviewed: bool = False) -> Iterator[Entry]:
        """Oldest first, a page at a time."""
        clause = (
            f"WHERE id > ? {'AND review IS NOT NULL' * reviewed} ORDER BY id LIMIT {_PAGE_ROWS}"
        )
        last: int | None = 0
        while page := self._select(clause, last):
            yield from page
            last = page[-1].id

    def counts(self, last_s: float) -> dict[str, int]:
        statement = "SELECT outcome, count(*) FROM entries WHERE time > ? GROUP BY outcome"
        return dict(self.execute(statement, time.time() - last_s))

    def frames(self, entry_id: int | None) -> dict[int, Path]:
        rows = self.execute("SELECT camera, path FROM frames WHERE entry = ?", entry_id)
        return {camera: self.folder / path for camera, path in rows}

    def review(self, entry_id: int, review: str | None) -> None:
        self.execute("UPDATE entries SET review = ? WHERE id = ?", review, entry_id)
