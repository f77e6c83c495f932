"""The workers of a Dask cluster that the user has started."""

import logging
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

from distributed import Client, KilledWorker

from specks.errors import FileError, SpecksError, wrap_file_errors
from specks.jobs.pool import Pool
from specks.progress import log

_CONNECT_S = 15
_RECOUNT_S = 2


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


class Cluster(Pool):
    """`scheduler` is an address, or the file that `dask scheduler --scheduler-file` wrote."""

    batch = 4
    _crashes = (KilledWorker,)

    def __init__(self, scheduler: str) -> None:
        self._name = f"the scheduler at {scheduler}"
        if not scheduler.strip():  # Dask would start a cluster of its own
            raise SpecksError("--scheduler is empty; expected an address such as tcp://node1:8786")
        if scheduler.endswith(".json") and not os.path.isfile(scheduler):  # nor is it a host
            raise FileError(scheduler, "no such file; has the scheduler started?")
        # Dask would print its attempts to reach a lost scheduler above the error that says so.
        for name in ("distributed.client", "tornado.application"):
            logging.getLogger(name).addFilter(_has_no_traceback)
        place = {"scheduler_file" if os.path.isfile(scheduler) else "address": scheduler}
        with wrap_file_errors(self._name, "cannot be reached", ValueError, KeyError):
            self._client = Client(**place, timeout=_CONNECT_S, set_as_default=False)
        self._counted, self._known = -float("inf"), dict[str, Any]()
        self._has_workers = True
        super().__init__()
        self._still_waiting()

    def _start(self) -> Executor:
        return self._client.get_executor(pure=False)

    def _lost(self) -> FileError:
        return FileError(self._name, "has gone; give the same command again to resume")

    def _threads(self) -> dict[str, int]:
        """The number of threads at each worker's address. Workers come and go while a job runs."""
        if time.monotonic() > self._counted + _RECOUNT_S:
            if self._client.status != "running":
                raise self._lost()
            try:
                self._known, self._counted = self._client.nthreads(), time.monotonic()
            except OSError as error:
                raise self._lost() from error
        return self._known

    def _queue_depth(self, done: int) -> int:
        return 3 * max(sum(self._threads().values()), 1)

    def submit[R](self, task: Callable[[], R]) -> Future[R]:
        if self._client.status != "running":
            raise self._lost()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a large frame of a video
            return self._executor.submit(task)

    def _result[R](self, future: Future[R]) -> R:
        try:
            return super()._result(future)
        except CancelledError as error:
            raise self._lost() from error

    def _still_waiting(self) -> None:
        had_workers, self._has_workers = self._has_workers, bool(self._threads())
        if had_workers and not self._has_workers:
            log.info("%s has no workers; waiting for one", self._name)

    def close(self) -> None:
        self._client.close()


class Machines(Cluster):
    """Runs one task at a time on each machine, for work that takes all of its cores."""

    def _one_worker_per_machine(self) -> list[str]:
        return list({worker.rpartition(":")[0]: worker for worker in self._threads()}.values())

    def _queue_depth(self, done: int) -> int:
        return max(len(self._one_worker_per_machine()), 1)

    def submit[R](self, task: Callable[[], R]) -> Future[R]:
        workers = self._one_worker_per_machine() or None
        self._executor = self._client.get_executor(
            pure=False, workers=workers, allow_other_workers=bool(workers)
        )
        return super().submit(task)
