"""The entries of a store, in SQLite."""

import json
import os
import sqlite3
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from specks.errors import FileError, wrap_file_errors
from specks.line.alarms import Alarm
from specks.line.records.schema import bring_up_to_date

DATABASE_FILE = "records.sqlite"
_PAGE_ROWS = 1000


@dataclass(frozen=True)
class Review:
    """What an operator says of one finding."""

    is_real: bool
    label: str | None = None  # This is the right class, if the model gave another or none.


@dataclass(frozen=True)
class LogEntry:
    time: float
    outcome: str
    alarm: bool
    model: str
    details: dict[str, Any]
    reviews: dict[int, Review] = field(default_factory=dict)  # by the finding's index
    id: int | None = None
    part_id: str | None = None
    product: int | None = None
    product_name: str | None = None
    shadow: dict[str, Any] | None = None


_COLUMNS = [each.name for each in fields(LogEntry)]


def _entry(row: tuple[Any, ...]) -> LogEntry:
    values = dict(zip(_COLUMNS, row, strict=True))
    values |= {key: json.loads(values[key] or "null") for key in ("details", "reviews", "shadow")}
    reviews = {int(index): Review(**each) for index, each in (values["reviews"] or {}).items()}
    return LogEntry(**values | {"alarm": bool(values["alarm"]), "reviews": reviews})


class Database:
    """Any thread may use this, as each use has its own connection."""

    def __init__(self, folder: Path, *, is_recording: bool = False) -> None:
        self.folder, self.path = folder, folder / DATABASE_FILE
        self._is_recording = is_recording

    def require_writable(self) -> None:
        """SQLite maps one of these files to memory. If it turns read-only, a use is a SIGBUS."""
        for suffix in ("", "-wal", "-shm"):
            if not os.access(path := f"{self.path}{suffix}", os.W_OK) and os.path.exists(path):
                raise FileError(path, "cannot be written, as it is read-only")

    def connect(self, wait_s: float = 2) -> sqlite3.Connection:
        if self._is_recording:
            self.require_writable()
        with self.explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self.path, wait_s, check_same_thread=False)
            try:
                bring_up_to_date(connection, self.path)
                connection.execute("PRAGMA synchronous = FULL")  # Entries outlast a power cut.
            except BaseException:
                connection.close()
                raise
            return connection

    def explained(self) -> AbstractContextManager[None]:
        return wrap_file_errors(self.path, "cannot be used", sqlite3.Error)

    def rows(self, statement: str, *values: object) -> Generator[Any]:
        """Reads each row only when it is asked for."""
        with self.explained(), closing(self.connect()) as connection, connection:
            yield from connection.execute(statement, values)

    def execute(self, statement: str, *values: object) -> list[Any]:
        return list(self.rows(statement, *values))

    def _select(self, clause: str, *values: object) -> list[LogEntry]:
        rows = self.rows(f"SELECT {', '.join(_COLUMNS)} FROM entries {clause}", *values)
        return list(map(_entry, rows))

    def entry(self, entry_id: int) -> LogEntry | None:
        return next(iter(self._select("WHERE id = ?", entry_id)), None)

    def newest(self, count: int, *, before: int | None = None, but: str = "") -> list[LogEntry]:
        clause = "WHERE id < ? AND outcome != ? ORDER BY id DESC LIMIT ?"
        return self._select(clause, before or 2**62, but, count)

    def alarms(self) -> list[Alarm]:
        """Returns the unconfirmed alarms, oldest first."""
        cause = "coalesce(json_extract(details, '$.cause'), '')"
        statement = f"SELECT time, outcome, {cause}, id FROM entries WHERE alarm ORDER BY id"
        return [Alarm(*row) for row in self.rows(statement)]

    def state(self, name: str) -> float | None:
        rows = self.execute("SELECT value FROM state WHERE name = ?", name)
        return rows[0][0] if rows else None

    def entries(self, *, reviewed: bool = False) -> Iterator[LogEntry]:
        """Yields the oldest first. Reading a page at a time keeps each transaction short."""
        clause = (
            f"WHERE id > ? {'AND reviews IS NOT NULL' * reviewed} ORDER BY id LIMIT {_PAGE_ROWS}"
        )
        last: int | None = 0
        while page := self._select(clause, last):
            yield from page
            last = page[-1].id

    def counts(self, last_s: float) -> dict[str, int]:
        statement = """SELECT outcome, count(*) FROM entries
            WHERE time BETWEEN ?1 - ?2 AND ?1 GROUP BY outcome"""
        return dict(self.execute(statement, time.time(), last_s))

    def frames(self, entry_id: int | None) -> dict[int, Path]:
        rows = self.execute("SELECT camera, path FROM frames WHERE entry = ?", entry_id)
        return {camera: self.folder / path for camera, path in rows}

    def review(self, entry_id: int, finding: int, review: Review | None) -> None:
        """None withdraws a review. One statement does it, so two screens lose none of theirs."""
        patch = json.dumps({finding: review and asdict(review)})
        reviews = "nullif(json_patch(coalesce(reviews, '{}'), ?), '{}')"
        self.execute(f"UPDATE entries SET reviews = {reviews} WHERE id = ?", patch, entry_id)
