"""A background thread that writes a store's frames, and prunes it."""

import queue
import random
import shutil
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from numpy.typing import NDArray

from specks import images
from specks.errors import FileError, wrap_file_errors
from specks.files import write_atomically
from specks.line.records.database import Database
from specks.line.records.retention import Pruner, Retention
from specks.threads import Worker, give_way

_MOST_WAITING_BYTES = 600_000_000
_LOSSLESS_UP_TO = 2_000_000  # PNG would take a second for a 10 MP frame.
_RESERVE_BYTES = 500_000_000  # Optional frames leave this much of the disk to entries and stops.
_RETRY_S, _PRUNE_EVERY_S = 0.25, 5
_SAMPLED_SHARE = 0.02  # Once a product's sample is full, this share of its passes renews it.


class _Job(NamedTuple):
    entry_id: int
    at: float
    frames: dict[int, NDArray]  # by camera
    is_optional: bool = False
    is_sample: bool = False

    @property
    def size(self) -> int:
        return sum(pixels.nbytes for pixels in self.frames.values())


class Archive:
    """A stop's frames wait in memory until they can be written, and `trouble` says why.

    Other frames are optional. They are dropped if the disk is slow, nearly full or fails.
    """

    def __init__(self, database: Database, retention: Retention) -> None:
        self._database, self._writer = database, Worker()
        self._pruner = Pruner(database, retention, self._change)
        self._most_samples = retention.passes
        samples = """SELECT product, count(DISTINCT entry)
            FROM frames CROSS JOIN entries ON entry = id WHERE is_sample GROUP BY product"""
        self._sampled = Counter[int | None](dict(database.execute(samples)))
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._waiting: dict[int, dict[int, NDArray]] = {}
        self._waiting_bytes, self._lock = 0, threading.Lock()
        self._failure: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def _is_full(self) -> bool:
        return self._waiting_bytes > _MOST_WAITING_BYTES

    @property
    def trouble(self) -> str | None:
        return self._failure or (
            "frames come faster than the disk takes them" if self._is_full else None
        )

    def waiting(self, entry_id: int) -> dict[int, NDArray]:
        """Returns an entry's frames, if they are still on their way to the disk."""
        return self._waiting.get(entry_id, {})

    def _change(self, statement: str, *values: object) -> None:
        """A thread that gives way must not hold the lock that the next entry waits for."""
        self._writer.submit(partial(self._database.tidy, statement, *values)).result()

    def _put(self, job: _Job) -> None:
        with self._lock:
            self._waiting_bytes += job.size
            self._waiting[job.entry_id] = job.frames
            self._jobs.put(job)

    def add(self, entry_id: int, at: float, frames: dict[int, NDArray]) -> None:
        if frames and not self._is_full:
            self._put(_Job(entry_id, at, frames))

    def offer(self, entry_id: int, at: float, frames: dict[int, NDArray]) -> None:
        if self._waiting_bytes < _MOST_WAITING_BYTES / 4:
            self._put(_Job(entry_id, at, frames, is_optional=True))

    def sample(
        self, entry_id: int, at: float, frames: dict[int, NDArray], product: int | None
    ) -> None:
        """May keep the frames of a pass, if there is nothing else to write."""
        is_wanted = self._sampled[product] < self._most_samples or random.random() < _SAMPLED_SHARE
        if self._most_samples and is_wanted and not self._waiting_bytes:
            self._sampled[product] += 1
            self._put(_Job(entry_id, at, frames, is_optional=True, is_sample=True))

    def _write(self, job: _Job, camera: int, pixels: NDArray) -> None:
        suffix = ".jpg" if pixels.itemsize == 1 and pixels.size > _LOSSLESS_UP_TO else ".png"
        when = datetime.fromtimestamp(job.at, UTC)
        name = f"frames/{when:%Y-%m-%d/%H%M%S}-{job.entry_id}-{camera + 1}{suffix}"
        path, content = self._database.folder / name, images.encode(pixels, suffix)
        # The row comes first, so that a kill leaves no file that retention does not know of.
        row = job.entry_id, camera, name, len(content), job.is_sample
        self._change("REPLACE INTO frames VALUES (?, ?, ?, ?, ?)", *row)
        with wrap_file_errors(path, "cannot be written"):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)

    def _has_room_to_spare(self) -> bool:
        with wrap_file_errors(folder := self._database.folder, "cannot be used"):
            return shutil.disk_usage(folder).free > _RESERVE_BYTES

    def _finish(self, job: _Job) -> None:
        try:
            if not job.is_optional or self._has_room_to_spare():
                for camera, pixels in job.frames.items():
                    self._write(job, camera, pixels)
        except FileError:
            if not job.is_optional:
                raise
        with self._lock:
            self._waiting_bytes -= job.size
            self._waiting.pop(job.entry_id, None)

    def _work(self) -> None:
        give_way()  # Inspections come first.
        job, pruned_at = None, 0.0
        while True:
            try:
                if time.monotonic() - pruned_at > _PRUNE_EVERY_S:
                    pruned_at = time.monotonic()
                    self._pruner.prune()
                if (job := job or self._jobs.get(timeout=_PRUNE_EVERY_S)) is None:
                    self._pruner.prune()
                    self._pruner.save_clock()
                    return
                self._finish(job)
                job = self._failure = None
            except queue.Empty:
                continue
            except FileError as error:
                if job:
                    self._failure = str(error)
                if self._closing.wait(_RETRY_S):
                    return

    def close(self) -> None:
        self._closing.set()
        self._jobs.put(None)
        self._thread.join()
        self._writer.close()
