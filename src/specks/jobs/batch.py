"""Runs a job over a fixed list of files, and hands over the records file by file."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from specks.errors import FileError, SpecksError
from specks.jobs.frames import Step
from specks.jobs.pool import Pool, Processes
from specks.progress import log
from specks.sources.reader import is_live, list_sources
from specks.threads import usable_cores

_SMALL_JOB_BYTES = 2_000_000  # A smaller job is done before a process would have started.
_PROGRESS_S = 5


def list_files(sources: Sequence[str], out: Path) -> tuple[list[str], list[FileError]]:
    """Lists each file once, keeps a folder's files together, and returns the errors too."""
    if not sources:
        raise SpecksError("give at least one file or folder")
    if any(map(is_live, sources)):
        raise SpecksError("only files can be measured; record the live source first")
    folders: dict[str, dict[str, str]] = {}
    failures = []
    for item in list_sources(sources, skip=out):
        if isinstance(item, FileError):
            failures.append(item)
        else:
            folder, name = os.path.split(os.path.abspath(item))
            folders.setdefault(folder, {}).setdefault(name, item)
    if not folders:
        raise failures[0]
    for failure in failures:
        log.error("%s", failure)
    return [file for files in folders.values() for file in files.values()], failures


def local_pool(files: Sequence[str]) -> Pool:
    sizes = (os.lstat(file).st_size for file in files[:100])
    is_small = len(files) < 20 and sum(sizes) < _SMALL_JOB_BYTES
    return Pool() if is_small or usable_cores() == 1 else Processes(usable_cores())


def records_by_file(
    steps: Iterable[Step | FileError], files: int, failures: list[FileError]
) -> Iterator[tuple[str, Iterator[dict]]]:
    """Yields each file with its records. Errors are logged, and added to `failures`."""
    frames, said = 0, time.monotonic()

    def records(own: Iterable[Step | FileError], number: int) -> Iterator[dict]:
        nonlocal frames, said
        for step in own:
            if isinstance(step, FileError):
                if not failures or str(failures[-1]) != str(step):  # A video may fail each frame.
                    log.error("%s", step)
                    failures.append(step)
            elif step.record:
                frames += 1
                yield step.record
            if time.monotonic() > said + _PROGRESS_S:
                log.info("file %d of %d, %d frames done", number, files, frames)
                said = time.monotonic()

    by_file = groupby(steps, lambda s: s.file if isinstance(s, FileError) else s.source)
    for number, (source, own) in enumerate(by_file, 1):
        yield source, records(own, number)
