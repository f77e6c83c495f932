"""Frames on disk, written off the caller's path, and the limits on what a store keeps."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime

from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from specks import images
from specks.errors import FileError, wrap_file_errors
from specks.files import write_atomically
from specks.line.records.database import Database
from specks.progress import log
from specks.settings import StrictModel
from specks.threads import give_way

_MOST_WAITING_BYTES = 600_000_000
_LOSSLESS_UP_TO = 2_000_000  # values; PNG would take a second for a 10 MP frame
_RETRY_S, _PRUNE_EVERY_S, _PRUNED_AT_ONCE = 0.25, 5, 500


class Retention(StrictModel):
    days: PositiveFloat = 365
    entries: PositiveInt = 2_000_000
    frames_gb: PositiveFloat = 20


class Archive:
    """A frame that cannot be written waits in memory, and `trouble` says why."""

    def __init__(self, database: Database, retention: Retention) -> None:
        self._database, self._retention = database, retention
        self._waiting: queue.SimpleQueue[tuple[int, float, int, NDArray] | None] = (
            queue.SimpleQueue()
        )
        self._added_bytes = self._written_bytes = 0
        self._failure: str | None = None
        self._has_warned = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def _is_full(self) -> bool:
        return self._added_bytes - self._written_bytes > _MOST_WAITING_BYTES

    @property
    def trouble(self) -> str | None:
        return self._failure or (
            "frames come faster than the disk takes them" if self._is_full else None
        )

    def add(self, entry_id: int, at: float, frames: dict[int, NDArray]) -> None:
        if not self._is_full:
            for camera, pixels in frames.items():
                self._added_bytes += pixels.nbytes
                self._waiting.put((entry_id, at, camera, pixels))

    def _write(self, entry_id: int, at: float, camera: int, pixels: NDArray) -> None:
        suffix = ".jpg" if pixels.itemsize == 1 and pixels.size > _LOSSLESS_UP_TO else ".png"
        when = datetime.fromtimestamp(at, UTC)
        name = f"frames/{when:%Y-%m-%d/%H%M%S}-{entry_id}-{camera + 1}{suffix}"
        path, content = self._database.folder / name, images.encode(pixels, suffix)
        # The row comes first, so that a kill leaves no file that retention does not know of.
        self._database.execute(
            "REPLACE INTO frames VALUES (?, ?, ?, ?)", entry_id, camera, name, len(content)
        )
        with wrap_file_errors(path, "cannot be written"):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)

    def _forget_frames(self, rows: list[tuple[int, int, str]]) -> None:
        for entry_id, camera, name in rows:
            path = self._database.folder / name
            try:
                with suppress(FileNotFoundError, NotADirectoryError):
                    path.unlink()
            except OSError as error:  # on Windows, one that a viewer has open; the next prune tries
                if not self._has_warned:
                    log.warning("%s cannot be deleted yet: %s", path, error.strerror)
                self._has_warned = True
                continue
            with suppress(OSError):
                path.parent.rmdir()
            self._database.execute(
                "DELETE FROM frames WHERE entry = ? AND camera = ?", entry_id, camera
            )

    def _over_the_space(self) -> Iterator[tuple[int, int, str]]:
        """A full store is pruned every few seconds, so this follows an index and sorts nothing."""
        database, limit = self._database, 1e9 * self._retention.frames_gb
        ((excess,),) = database.execute("SELECT total(bytes) - ? FROM frames", limit)
        oldest = """SELECT entry, camera, path, bytes FROM frames LEFT JOIN entries ON entry = id
            WHERE (review IS NOT NULL) = ? ORDER BY entry, camera"""
        for is_reviewed in (False, True):
            with closing(database.rows(oldest, is_reviewed)) as rows:
                while excess > 0 and (row := next(rows, None)):
                    excess -= row[3]
                    yield row[:3]

    def prune(self) -> None:
        """The oldest go first, but frames that a person has reviewed go last."""
        execute, retention = self._database.execute, self._retention
        expired = (
            "SELECT id FROM entries WHERE time < ?1 UNION ALL "
            "SELECT id FROM entries WHERE id <= (SELECT max(id) FROM entries) - ?2 LIMIT ?3"
        )
        limits = time.time() - 86400 * retention.days, retention.entries, _PRUNED_AT_ONCE
        left_behind = "entry < (SELECT coalesce(min(id), 1e18) FROM entries)"
        self._forget_frames(execute(f"SELECT entry, camera, path FROM frames WHERE {left_behind}"))
        while True:
            self._forget_frames(
                execute(
                    f"SELECT entry, camera, path FROM frames WHERE entry IN ({expired})", *limits
                )
            )
            if not execute(expired, *limits):
                break
            execute(f"DELETE FROM entries WHERE id IN ({expired})", *limits)
        self._forget_frames(list(self._over_the_space()))

    def _work(self) -> None:
        give_way()  # to inspections
        frame, pruned_at = None, 0.0
        while True:
            try:
                if time.monotonic() - pruned_at > _PRUNE_EVERY_S:
                    self.prune()
                    pruned_at = time.monotonic()
                if (frame := frame or self._waiting.get(timeout=_PRUNE_EVERY_S)) is None:
                    return self.prune()
                self._write(*frame)
                self._written_bytes += frame[3].nbytes
                frame = self._failure = None
            except queue.Empty:
                continue
            except FileError as error:
                if frame:
                    self._failure = str(error)
                if self._closing.wait(_RETRY_S):
                    return None

    def close(self) -> None:
        self._closing.set()
        self._waiting.put(None)
        self._thread.join()
