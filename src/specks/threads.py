"""Work on other threads, with bounded memory."""

import ctypes
import os
import platform
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def core_numbers() -> list[int]:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(core_numbers())


def keep_freed_memory() -> None:
    """Tell glibc to reuse freed blocks of up to 32 MB rather than return them to the system.

    Otherwise a frame's temporary arrays may be paged in anew on every call, which makes detection
    in 16-bit frames about 30% slower. The values are the highest that glibc's own tuning reaches.
    """
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def give_way() -> None:
    """From now on, this thread gets a busy core only a tenth of the time."""
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        own = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, own, os.getpriority(os.PRIO_PROCESS, own) + 10)


class Worker:
    """One thread that takes jobs in order. Unlike an executor's, it cannot keep a process alive."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future, Callable] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    def submit[R](self, job: Callable[[], R]) -> Future[R]:
        self._jobs.put((future := Future[R](), job))
        return future

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join(3)


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, with a few results computed ahead on other threads."""
    workers = min(usable_cores(), 8)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_ahead[T](items: Iterable[T], depth: int = 2) -> Iterator[T]:
    """Iterate on another thread, at most `depth` items ahead of the consumer."""
    iterator = iter(items)

    def take() -> list[T]:
        return list(islice(iterator, 1))

    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(take) for _ in range(depth))
        while taken := pending.popleft().result():
            pending.append(pool.submit(take))
            yield taken[0]
