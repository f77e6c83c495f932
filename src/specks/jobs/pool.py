"""Tasks on an executor, with their results in order and few of them under way."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import partial
from typing import Any

from specks.errors import SpecksError

_POLL_S = 2
_MOST_PROCESSES = 60  # Windows allows no more


class WorkerDied(SpecksError):
    """The result of an item whose worker crashed, and crashed again when it ran that item alone."""

    def __init__(self) -> None:
        super().__init__("the worker died on it, twice; is it short of memory?")


class _InlineExecutor(Executor):
    def submit[R](self, function: Callable[..., R], /, *arguments: Any, **named: Any) -> Future[R]:
        (future := Future[R]()).set_result(function(*arguments, **named))
        return future


def _apply_to_each[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    return [function(item) for item in items]


class Pool:
    """Runs each task at once in the calling thread, where Ctrl-C reaches it."""

    batch = 1  # small items in a task, so that sending them costs little beside the work
    _crashes: tuple[type[Exception], ...] = (BrokenExecutor,)

    def __init__(self, workers: int = 1) -> None:
        self._workers = workers
        self._executor = self._start()

    def _start(self) -> Executor:
        return _InlineExecutor()

    def _queue_depth(self, done: int) -> int:
        """How many tasks to keep under way, after `done` have finished."""
        return 2 * self._workers

    def submit[R](self, task: Callable[[], R]) -> Future[R]:
        try:
            return self._executor.submit(task)
        except BrokenExecutor:
            self._executor = self._start()
            return self._executor.submit(task)

    def _still_waiting(self) -> None:
        pass

    def _result[R](self, future: Future[R]) -> R:
        while not (future.done() or futures.wait([future], _POLL_S).done):
            self._still_waiting()
        return future.result()

    def _run_alone[T, R](self, function: Callable[[T], R], item: T) -> R | WorkerDied:
        try:
            return self._result(self.submit(partial(function, item)))
        except self._crashes:
            return WorkerDied()

    def map[T, R](
        self, function: Callable[[T], R], batches: Iterable[Sequence[T]]
    ) -> Iterator[Sequence[R | WorkerDied]]:
        """The results of each batch. A worker that dies costs only the item that killed it."""
        pending: deque[tuple[Sequence[T], Future[list[R]]]] = deque()
        done = 0

        def oldest() -> Sequence[R | WorkerDied]:
            items, future = pending.popleft()
            try:
                return self._result(future)
            except self._crashes:
                futures.wait([other for _, other in pending])
                return [self._run_alone(function, item) for item in items]

        for items in batches:
            submit = self.submit if items else _InlineExecutor().submit
            pending.append((items, submit(partial(_apply_to_each, function, items))))
            while pending and (pending[0][1].done() or len(pending) >= self._queue_depth(done)):
                yield oldest()
                done += 1
        while pending:
            yield oldest()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


class Threads(Pool):
    """A pool for work that releases the GIL. It needs no time to start."""

    def _start(self) -> Executor:
        return futures.ThreadPoolExecutor(self._workers)

    def _queue_depth(self, done: int) -> int:
        return self._workers + 1 if done else 1  # the first result has the cores to itself


def _init_worker() -> None:
    """A worker uses one core, leaves Ctrl-C to its parent, and exits when the parent dies."""
    from multiprocessing import parent_process

    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


class Processes(Pool):
    batch = 4

    def _start(self) -> Executor:
        from multiprocessing import get_context  # slow to import, and `detect` needs none

        workers, spawn = min(self._workers, _MOST_PROCESSES), get_context("spawn")
        return futures.ProcessPoolExecutor(workers, spawn, _init_worker)

    def _queue_depth(self, done: int) -> int:
        return 3 * self._workers
