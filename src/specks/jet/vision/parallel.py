"""Reads a long recording on several cores, with the same results as on one.

Measuring is thousands of small steps that hold the GIL, so threads would gain nothing.
"""

import pickle
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice

from specks.jet.vision.finder import Finder, Hints
from specks.jet.vision.reading import Reading
from specks.jobs.pool import Processes
from specks.sources.frame import Frame
from specks.threads import usable_cores

_MOST_PROCESSES = 3  # More would only wait for the main process, which follows every frame.
_BATCH_PIXELS, _BATCH_FRAMES = 600_000, 8
_ALONE_S = 0.15  # shorter work is over before a process has started
_UNDER_WAY, _WAITING = 2, 6  # batches for each process

_Read = tuple[list[list[Reading]], Hints | None]


def _read(finder: Finder, frames: Sequence[Frame], hints: Hints | None) -> _Read:
    readings = []
    for frame in frames:
        reading, hints = finder.read(frame, hints)
        readings.append(reading)
    return readings, hints


@lru_cache(1)
def _finder(settings: bytes) -> Finder:
    return Finder(pickle.loads(settings), threads=1)


def _read_there(settings: bytes, frames: Sequence[Frame], hints: Hints | None) -> _Read:
    return _read(_finder(settings), frames, hints)


@dataclass
class _Batch:
    frames: list[Frame]
    hints: Hints | None = None  # the hints that the worker process started from
    work: Future[_Read] | None = None

    def read(self, finder: Finder, hints: Hints | None) -> _Read:
        if self.work and self.hints == hints and not self.work.exception():
            return self.work.result()
        return _read(finder, self.frames, hints)


def _batches(frames: Iterator[Frame]) -> Iterator[_Batch]:
    for first in frames:
        count = min(_BATCH_PIXELS // first.pixels.size, _BATCH_FRAMES)
        yield _Batch([first, *islice(frames, max(count - 1, 0))])


class ParallelReader:
    """Worker processes take batches from the far end of a queue, and this one from the near end."""

    def __init__(self) -> None:
        self._count, self._spent_s = min(usable_cores() - 1, _MOST_PROCESSES), 0.0
        self._others: Processes | None = None
        self._starting: list[Future[_Read]] = []

    def _share_out(self, waiting: deque[_Batch], settings: bytes, hints: Hints | None) -> None:
        if not (self._count and waiting and self._spent_s > _ALONE_S):
            return
        if self._others is None:
            self._others = Processes(self._count)
            start = partial(_read_there, settings, [], None)
            self._starting = [self._others.submit(start) for _ in range(self._count)]
        ready = sum(work.done() and not work.exception() for work in self._starting)
        busy = sum(not batch.work.done() for batch in waiting if batch.work)
        free = (batch for batch in reversed(waiting) if not batch.work)
        for batch in islice(free, max(_UNDER_WAY * ready - busy, 0)):
            task = partial(_read_there, settings, batch.frames, hints)
            batch.hints, batch.work = hints, self._others.submit(task)

    def read(
        self, finder: Finder, frames: Iterable[Frame]
    ) -> Iterator[tuple[Frame, list[Reading]]]:
        settings = pickle.dumps(finder.settings)  # JSON cannot hold a path that is not UTF-8.
        batches, hints = _batches(iter(frames)), None
        waiting = deque(islice(batches, 1 + _WAITING * self._count))
        while waiting:
            batch = waiting.popleft()
            waiting.extend(islice(batches, 1))
            self._share_out(waiting, settings, hints)
            began = time.monotonic()
            readings, hints = batch.read(finder, hints)
            self._spent_s += time.monotonic() - began
            yield from zip(batch.frames, readings, strict=True)

    def close(self) -> None:
        if self._others:
            self._others.close()
