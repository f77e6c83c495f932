"""The entries of a store, in SQLite."""

import json
import os
import sqlite3
import sys
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from specks.errors import FileError, wrap_file_errors
from specks.line.alarms import Alarm
from specks.line.records.schema import bring_up_to_date
from specks.line.records.times import ALWAYS, Span

DATABASE_FILE = "records.sqlite"
_PAGE_ROWS = 1000


class Selection(NamedTuple):
    """The entries that were in a span at one moment. Later ones never join it."""

    first_id: int | None
    last_id: int | None
    start: float
    end: float


# This takes a `Selection`'s values. The + keeps SQLite to the order of the ids.
IS_SELECTED = "id BETWEEN ? AND ? AND +time >= ? AND +time < ?"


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
    values.update(alarm=bool(values["alarm"]), reviews=reviews)
    return LogEntry(**values)


class Database:
    """Any thread may use this, as each use has its own connection."""

    def __init__(self, folder: Path, *, is_recording: bool = False) -> None:
        self.folder, self.path = folder, folder / DATABASE_FILE
        self._is_recording = is_recording

    def require_records(self) -> None:
        """A query would make an empty store."""
        if not self.path.exists():
            raise FileError(self.folder, "holds no records; is that the station's `store`?")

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
            connection = sqlite3.connect(self.path, timeout=wait_s, check_same_thread=False)
            # SQLite gives broken UTF-8 for a cause that quotes a file name in another encoding.
            connection.text_factory = lambda text: text.decode(errors="replace")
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

    def tidy(self, statement: str, *values: object) -> None:
        """Makes a change without waiting for the disk, so the store is locked only for a moment.

        A power cut before the next entry may undo it.
        """
        with self.explained(), closing(self.connect()) as connection, connection:
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute(statement, values)

    def select(self, clause: str, *values: object) -> list[LogEntry]:
        rows = self.rows(f"SELECT {', '.join(_COLUMNS)} FROM entries {clause}", *values)
        return list(map(_entry, rows))

    def entry(self, entry_id: int) -> LogEntry | None:
        return next(iter(self.select("WHERE id = ?", entry_id)), None)

    def newest(self, count: int, condition: str, before: int | None = None) -> list[LogEntry]:
        clause = f"WHERE id < ? AND {condition} ORDER BY id DESC LIMIT ?"
        return self.select(clause, before or 2**62, count)

    def last_id_until(self, at: float) -> int:
        rows = self.execute("SELECT id FROM entries WHERE time < ? ORDER BY time DESC LIMIT 1", at)
        return rows[0][0] if rows else 0

    def of_parts(self, start: str, count: int, skip: int = 0) -> list[LogEntry]:
        """Finds the part ids that begin with `start` in either case. An exact match comes first."""
        clause = "WHERE part_id BETWEEN ? AND ? ORDER BY part_id, id DESC LIMIT ? OFFSET ?"
        return self.select(clause, start, start + chr(sys.maxunicode), count, skip)

    def alarms(self) -> list[Alarm]:
        """Returns the unconfirmed alarms, oldest first."""
        cause = "coalesce(json_extract(details, '$.cause'), '')"
        statement = f"SELECT time, outcome, {cause}, id FROM entries WHERE alarm ORDER BY id"
        return [Alarm(*row) for row in self.rows(statement)]

    def state(self, name: str) -> float | None:
        rows = self.execute("SELECT value FROM state WHERE name = ?", name)
        return rows[0][0] if rows else None

    def selection(self, span: Span = ALWAYS) -> Selection:
        statement = "SELECT min(id), max(id) FROM entries WHERE time >= ? AND time < ?"
        ((first_id, last_id),) = self.execute(statement, *span)
        return Selection(first_id, last_id, *span)

    def entries(self, within: Selection | None = None, condition: str = "1") -> Iterator[LogEntry]:
        """Yields the oldest first. Reading a page at a time keeps each transaction short."""
        within = within or self.selection()
        clause = f"WHERE {IS_SELECTED} AND {condition} ORDER BY id LIMIT {_PAGE_ROWS}"
        while page := self.select(clause, *within):
            yield from page
            within = within._replace(first_id=(page[-1].id or 0) + 1)

    def all_frames(self) -> dict[int, dict[int, Path]]:
        """Returns the paths by entry, and then by camera."""
        paths: dict[int, dict[int, Path]] = {}
        for entry_id, camera, path in self.execute("SELECT entry, camera, path FROM frames"):
            paths.setdefault(entry_id, {})[camera] = self.folder / path
        return paths

    def frames(self, entry_id: int | None) -> dict[int, Path]:
        rows = self.execute("SELECT camera, path FROM frames WHERE entry = ?", entry_id)
        return {camera: self.folder / path for camera, path in rows}

    def review(self, entry_id: int, finding: int, review: Review | None) -> None:
        """None withdraws a review. One statement does it, so two screens lose none of theirs."""
        patch = json.dumps({finding: review and asdict(review)})
        reviews = "nullif(json_patch(coalesce(reviews, '{}'), ?), '{}')"
        self.execute(f"UPDATE entries SET reviews = {reviews} WHERE id = ?", patch, entry_id)
