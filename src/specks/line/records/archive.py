"""A background thread that writes a store's frames, and prunes it."""

import queue
import threading
import time
from datetime import UTC, datetime

from numpy.typing import NDArray

from specks import images
from specks.errors import FileError, wrap_file_errors
from specks.files import write_atomically
from specks.line.records.database import Database
from specks.line.records.retention import Pruner, Retention
from specks.threads import give_way

_MOST_WAITING_BYTES = 600_000_000
_LOSSLESS_UP_TO = 2_000_000  # PNG would take a second for a 10 MP frame.
_RETRY_S, _PRUNE_EVERY_S = 0.25, 5


class Archive:
    """A frame that cannot be written waits in memory, and `trouble` says why."""

    def __init__(self, database: Database, retention: Retention) -> None:
        self._database, self._pruner = database, Pruner(database, retention)
        self._waiting: queue.SimpleQueue[tuple[int, float, int, NDArray] | None] = (
            queue.SimpleQueue()
        )
        self._added_bytes = self._written_bytes = 0
        self._failure: str | None = None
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
            "REPLACE INTO frames VALUES (?, ?, ?, ?, 0)", entry_id, camera, name, len(content)
        )
        with wrap_file_errors(path, "cannot be written"):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)

    def _work(self) -> None:
        give_way()  # Inspections come first.
        frame, pruned_at = None, 0.0
        while True:
            try:
                if time.monotonic() - pruned_at > _PRUNE_EVERY_S:
                    pruned_at = time.monotonic()
                    self._pruner.prune()
                if (frame := frame or self._waiting.get(timeout=_PRUNE_EVERY_S)) is None:
                    self._pruner.prune()
                    self._pruner.save_clock()
                    return
                self._write(*frame)
                self._written_bytes += frame[3].nbytes
                frame = self._failure = None
            except queue.Empty:
                continue
            except FileError as error:
                if frame:
                    self._failure = str(error)
                if self._closing.wait(_RETRY_S):
                    return

    def close(self) -> None:
        self._closing.set()
        self._waiting.put(None)
        self._thread.join()
