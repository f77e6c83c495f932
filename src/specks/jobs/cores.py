"""Keeping timed work off each other's cores, whichever process it runs in."""

import getpass
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from specks.progress import log
from specks.threads import core_numbers


@contextmanager
def own_cores() -> Iterator[None]:
    """Wait until no other holder may run on any core that this process may run on."""
    # A job scheduler gives each job a TMPDIR of its own, and with it cores of its own.
    folder = Path(tempfile.gettempdir(), f"specks-cores-{getpass.getuser()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        for core in core_numbers():
            lock = FileLock(folder / f"{core}.lock")
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                log.info("waiting for another training, which has these cores")
                stack.enter_context(lock)
        yield
