"""The writing side of a store. One thread at a time uses it, except for `add_shadow`."""

import json
import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from specks.errors import FileError
from specks.line.alarms import Alarm, AlarmList
from specks.line.records.archive import Archive
from specks.line.records.database import Database, LogEntry
from specks.line.records.retention import Retention

_WAIT_FOR_WRITER_S = 0.15
_MOST_UNWRITTEN = 10_000
_LOCK_FILE = "station.lock"
# Only a running station needs these values, so a store is whole without the table.
_STATE = "CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value REAL NOT NULL)"


def _locked(folder: Path) -> sqlite3.Connection:
    """SQLite's lock works on every platform, and ends with the process that holds it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = sqlite3.connect(folder / _LOCK_FILE, timeout=0, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise FileError(folder, "is in use by another station; give each its own") from None
        raise
    return lock


class Recorder:
    def __init__(self, folder: Path, retention: Retention) -> None:
        self.database = database = Database(folder, is_recording=True)
        self.is_new = not database.path.exists()
        self._failure: str | None = None
        self._unwritten: deque[tuple[LogEntry, Alarm | None]] = deque(maxlen=_MOST_UNWRITTEN)
        self._shadows: deque[tuple[str, int, float]] = deque(maxlen=_MOST_UNWRITTEN)
        self._open()
        self._stored_alarms = database.alarms()
        self.alarms = AlarmList(
            self._stored_alarms, is_confirm_held=bool(database.state("confirm"))
        )
        self._saved: tuple[int, bool] | None = 0, self.alarms.is_confirm_held
        self.archive = Archive(database, retention)

    @property
    def trouble(self) -> str | None:
        return self._failure or self.archive.trouble

    def _open(self) -> None:
        path = self.database.path
        with self.database.explained(), ExitStack() as stack:
            stack.enter_context(closing(_locked(self.database.folder)))
            self._connection = self.database.connect(_WAIT_FOR_WRITER_S)
            stack.enter_context(closing(self._connection)).execute(_STATE)
            # The last connection to close writes to the files, unless it is read-only like this.
            uri = f"{path.absolute().as_uri()}?mode=ro"
            reader = sqlite3.connect(uri, uri=True, check_same_thread=False)
            stack.enter_context(closing(reader)).execute("PRAGMA user_version").fetchall()
            self._inode: int | None = path.stat().st_ino
            self._release = stack.pop_all().close

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        path = self.database.path
        try:
            with self.database.explained():
                self.database.require_writable()
                if self._inode is None:
                    self._open()
                elif not path.exists() or path.stat().st_ino != self._inode:
                    self._inode = None  # SQLite would go on writing to a file that nobody finds.
                    self._release()
                    raise FileError(path, "was deleted or moved")
                with self._connection:
                    while self._shadows:
                        statement = "UPDATE entries SET shadow = ? WHERE id = ? AND time = ?"
                        self._connection.execute(statement, self._shadows.popleft())
                    yield self._connection
        except FileError as error:
            self._failure = str(error)
            raise

    def write(self, entry: LogEntry) -> int:
        """Returns the entry's id once it is safely on disk. An entry with an id is replaced."""
        statement = """REPLACE INTO entries VALUES (:id, :time, :outcome, :alarm, :model, :details,
            NULL, :part_id, :product, :product_name, :shadow)"""
        shadow = entry.shadow and json.dumps(entry.shadow)
        values = vars(entry) | {"details": json.dumps(entry.details), "shadow": shadow}
        with self._transaction() as connection:
            return connection.execute(statement, values).lastrowid or 0

    def add_shadow(self, entry_id: int, at: float, shadow: dict[str, Any]) -> None:
        """The next write or flush stores it, so it never keeps an inspection from the disk."""
        self._shadows.append((json.dumps(shadow), entry_id, at))

    def attach(
        self, entry_id: int, at: float, frames: dict[int, NDArray], alarm: Alarm | None
    ) -> None:
        """Ties a written entry to its frames and its alarm."""
        self.archive.add(entry_id, at, frames)
        if alarm:
            alarm.entry_id = entry_id
            self._stored_alarms.append(alarm)
            if alarm.is_confirmed:
                self._saved = None

    def keep(
        self, entry: LogEntry, frames: dict[int, NDArray], alarm: Alarm | None = None
    ) -> int | None:
        """Writes and attaches. An entry that cannot be written now waits for `flush`."""
        try:
            entry_id = self.write(entry)
        except FileError:
            self._unwritten.append((entry, alarm))
            return None
        self.attach(entry_id, entry.time, frames, alarm)
        return entry_id

    def flush(self) -> None:
        """Stores confirmations, and all that had to wait. Success ends the trouble."""
        with suppress(FileError):
            while self._unwritten:
                entry, alarm = self._unwritten[0]
                self.attach(self.write(entry), entry.time, {}, alarm)
                self._unwritten.popleft()
            _, is_held = state = self.alarms.confirmations, self.alarms.is_confirm_held
            if state == self._saved and not (self._failure or self._shadows):
                return
            confirmed = {alarm for alarm in self._stored_alarms if alarm.is_confirmed}
            with self._transaction() as connection:
                connection.execute("REPLACE INTO state VALUES ('confirm', ?)", (is_held,))
                connection.executemany(  # A store that was replaced uses the same ids again.
                    "UPDATE entries SET alarm = 0 WHERE id = ? AND time = ?",
                    ((alarm.entry_id, alarm.time) for alarm in confirmed),
                )
            self._stored_alarms = [each for each in self._stored_alarms if each not in confirmed]
            self._saved, self._failure = state, None

    def close(self) -> None:
        self.flush()
        self.archive.close()
        try:
            self.database.require_writable()
        except FileError:
            self._connection.close()  # This must not be the last one, then.
        self._release()
