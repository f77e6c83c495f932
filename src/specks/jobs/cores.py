"""Keeping timed work off each other's cores, whichever process it runs in."""

import getpass
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from specks.progress import log


@contextmanager
def own_cores() -> Iterator[None]:
    """Wait until no other holder may run on any core that this process may run on."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else [0]
    # A job scheduler gives each job a TMPDIR of its own, and with it cores of its own.
    folder = Path(tempfile.gettempdir(), f"specks-cores-{getpass.getuser()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        for core in cores:
            lock = FileLock(folder / f"{core}.lock")
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                log.info("waiting for another training, which has these cores")
                stack.enter_context(lock)
        yield
