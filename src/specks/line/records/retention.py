"""The limits on what a store keeps, and the pruning that holds it to them."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from specks.line.records.database import Database
from specks.progress import log
from specks.settings import StrictModel

_PRUNED_AT_ONCE = 500
_CATCH_UP_RATE = 10  # A night or a weekend with the station off is made up within hours.
_SAVE_CLOCK_EVERY_S = 600
_SAMPLES_SHARE = 0.25  # The sample of passes may take this much of the space for frames.
_FrameRow = tuple[int, int, str]  # entry, camera, path


class Retention(StrictModel):
    days: PositiveFloat = 365
    entries: PositiveInt = 2_000_000
    frames_gb: PositiveFloat = 20
    passes: NonNegativeInt = 300  # The frames of so many are kept for each product, to train on.


class Pruner:
    """Ages go by the store's own clock, which follows the system's but cannot jump ahead."""

    def __init__(
        self, database: Database, retention: Retention, change: Callable[..., None]
    ) -> None:
        """`change` runs a statement that writes, with its values."""
        self._database, self._retention, self._change = database, retention, change
        ((newest, last_id),) = database.execute(
            "SELECT (SELECT max(time) FROM entries), (SELECT max(id) FROM entries)"
        )
        self._clock = database.state("clock") or min(newest or time.time(), time.time())
        self._last_earlier_id: int = last_id or 0
        self._began = self._ticked = time.monotonic()
        self._has_warned = False
        self.save_clock()

    def save_clock(self) -> None:
        self._change("REPLACE INTO state VALUES ('clock', ?)", self._clock)
        self._saved_at = time.monotonic()

    def _now(self) -> float:
        before, self._ticked = self._ticked, time.monotonic()
        now = min(time.time(), self._clock + _CATCH_UP_RATE * (self._ticked - before))
        self._clock = max(self._clock, now)
        if self._ticked - self._saved_at > _SAVE_CLOCK_EVERY_S:
            self.save_clock()
        return now

    def _first_young_id(self, oldest: float, now: float) -> int:
        """No entry from this one on is too old, even if it was dated by a clock that was behind."""
        statement = "SELECT id FROM entries WHERE +time BETWEEN ? AND ? ORDER BY id LIMIT 1"
        ids = [row[0] for row in self._database.execute(statement, oldest, now)]
        if time.monotonic() - self._began < now - oldest:
            ids.append(self._last_earlier_id + 1)
        return min(ids, default=2**62)

    def _delete_entries(self, condition: str, *values: object) -> None:
        """Small transactions leave the store free for the next inspection's entry."""
        expired = f"SELECT id FROM entries WHERE {condition} AND NOT alarm LIMIT {_PRUNED_AT_ONCE}"
        while self._database.execute(expired, *values):
            self._change(f"DELETE FROM entries WHERE id IN ({expired})", *values)

    def _delete_frames(self, rows: Iterable[_FrameRow]) -> None:
        for entry_id, camera, name in rows:
            path = self._database.folder / name
            try:
                with suppress(FileNotFoundError, NotADirectoryError):
                    path.unlink()
            except OSError as error:  # On Windows, a viewer may have it open until a later prune.
                if not self._has_warned:
                    log.warning("%s cannot be deleted yet: %s", path, error.strerror)
                self._has_warned = True
                continue
            with suppress(OSError):
                path.parent.rmdir()
            self._change("DELETE FROM frames WHERE entry = ? AND camera = ?", entry_id, camera)

    def _over_the_sample(self) -> list[_FrameRow]:
        """Passes go at random, so that the sample thins with age and has no sudden end."""
        statement = """WITH placed AS (
                SELECT entry, total(bytes) AS size,
                    row_number() OVER (PARTITION BY product ORDER BY random()) AS place
                FROM frames CROSS JOIN entries ON entry = id WHERE is_sample GROUP BY entry
            ), summed AS (SELECT *, total(size) OVER (ORDER BY place, entry) AS used FROM placed)
            SELECT entry, camera, path FROM summed JOIN frames USING (entry)
            WHERE is_sample AND (place > ? OR used > ?)"""
        space = 1e9 * _SAMPLES_SHARE * self._retention.frames_gb
        return self._database.execute(statement, self._retention.passes, space)

    def _over_the_space(self) -> Iterator[_FrameRow]:
        """Unconfirmed alarms' frames go last, and reviewed ones before those.

        A full store is pruned every few seconds, so this follows an index and sorts nothing.
        """
        database, limit = self._database, 1e9 * self._retention.frames_gb
        ((excess,),) = database.execute("SELECT total(bytes) - ? FROM frames", limit)
        oldest = """SELECT entry, camera, path, bytes FROM frames CROSS JOIN entries ON entry = id
            WHERE alarm = ? AND (reviews IS NOT NULL) = ? ORDER BY entry, camera"""
        for is_alarm, is_reviewed in itertools.product((False, True), repeat=2):
            with closing(database.rows(oldest, is_alarm, is_reviewed)) as rows:
                while excess > 0 and (row := next(rows, None)):
                    excess -= row[3]
                    yield row[:3]

    def prune(self) -> None:
        now, retention = self._now(), self._retention
        oldest = now - 86400 * retention.days
        self._delete_entries("time < ? AND +id < ?", oldest, self._first_young_id(oldest, now))
        self._delete_entries("id <= (SELECT max(id) FROM entries) - ?", retention.entries)
        orphans = """SELECT entry, camera, path FROM frames
            WHERE entry NOT IN (SELECT id FROM entries)"""
        self._delete_frames(self._database.execute(orphans))
        self._delete_frames(self._over_the_sample())
        self._delete_frames(list(self._over_the_space()))
