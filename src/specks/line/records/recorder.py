"""Writing entries, for the one thread that makes them."""

import json
import sqlite3
from collections import deque
from contextlib import suppress
from pathlib import Path

from numpy.typing import NDArray

from specks.errors import FileError
from specks.line.records.archive import Archive, Retention
from specks.line.records.database import Database, Entry

_WAIT_S = 0.15  # for another writer
_MOST_UNWRITTEN = 10_000


class Recorder:
    def __init__(self, folder: Path, retention: Retention) -> None:
        self.database = Database(folder)
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._failure: str | None = None
        self._unwritten: deque[Entry] = deque(maxlen=_MOST_UNWRITTEN)
        self._connect()
        self.archive = Archive(self.database, retention)

    @property
    def trouble(self) -> str | None:
        return self._failure or self.archive.trouble

    def _connect(self) -> sqlite3.Connection:
        """SQLite would go on writing to a file that has been deleted or moved."""
        path = self.database.path
        if self._connection and (not path.exists() or path.stat().st_ino != self._inode):
            self._disconnect()
            raise FileError(path, "was deleted or moved")
        if self._connection is None:
            self._connection, self._inode = self.database.connect(_WAIT_S), path.stat().st_ino
        return self._connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _commit(self, statement: str, *values: object) -> int:
        try:
            with self.database.explained(), (connection := self._connect()):
                return connection.execute(statement, values).lastrowid or 0
        except FileError as error:
            self._failure = str(error)
            self._disconnect()
            raise

    def write(self, entry: Entry) -> int:
        """The entry's id, once it is safely on disk. One that has an id is replaced."""
        values = (
            entry.id,
            entry.time,
            entry.outcome,
            entry.alarm,
            entry.model,
            json.dumps(entry.details),
        )
        return self._commit("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, NULL)", *values)

    def keep(self, entry: Entry, frames: dict[int, NDArray]) -> int | None:
        """Like `write`, but an entry that cannot be written now waits for `recover`."""
        try:
            entry_id = self.write(entry)
        except FileError:
            self._unwritten.append(entry)
            return None
        self.archive.add(entry_id, entry.time, frames)
        return entry_id

    def confirm_alarms(self) -> None:
        self._commit("UPDATE entries SET alarm = 0 WHERE alarm")

    def recover(self) -> None:
        if self._failure:
            with suppress(FileError):
                while self._unwritten:
                    self.write(self._unwritten[0])
                    self._unwritten.popleft()
                self._commit("UPDATE sqlite_sequence SET seq = seq")  # proves that writing works
                self._failure = None

    def close(self) -> None:
        self.recover()
        self.archive.close()
        self._disconnect()
