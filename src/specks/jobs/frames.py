"""The same work on every frame of many files: spread over a pool, in order, and resumable."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import cv2

from specks.errors import FileError, wrap_file_errors
from specks.jobs.pool import Pool, WorkerDied
from specks.progress import log
from specks.sources.frame import Frame
from specks.sources.reader import holds_one_frame, read_frames, read_source

if TYPE_CHECKING:
    from specks.jobs.journal import Entry, Journal, Record

# A record that JSON can hold, and anything else that need not outlast the run.
Work = Callable[[Frame], tuple["Record", Any]]

_BYTES_IN_A_TASK = 4_000_000
_STEPS_IN_A_TASK = 32


@dataclass(eq=False)
class Step:
    """A frame's result, or with no `record` the end of a source."""

    source: str
    record: "Record | None" = None
    extra: Any = None
    frame: Frame | None = None  # if it was decoded in this process
    is_last: bool = False
    entry: "Entry | None" = None
    todo: "Frame | _Still | None" = None


@dataclass(frozen=True)
class _Still:
    """A file of one frame, which the worker reads for itself."""

    path: str
    source: str
    channel: int | None


def _perform(work: Work, todo: Frame | _Still) -> tuple["Record", Any] | FileError:
    try:
        with (
            wrap_file_errors(todo.source, "does not fit in memory", MemoryError),
            wrap_file_errors(todo.source, "cannot be processed", cv2.error),
        ):
            if isinstance(todo, Frame):
                return work(todo)
            (frame,) = read_source(todo.path, todo.channel)
            return work(replace(frame, source=todo.source))
    except FileError as error:
        return FileError(todo.source, error.cause, error.line)


def _batches(steps: Iterable[Step | FileError], size: int) -> Iterator[list[Step | FileError]]:
    batch: list[Step | FileError] = []
    todos = held = 0
    for step in steps:
        batch.append(step)
        if isinstance(step, Step):
            todos += step.todo is not None
            held += step.frame.pixels.nbytes if step.frame else 0
        if size in (1, todos) or held > _BYTES_IN_A_TASK or len(batch) == _STEPS_IN_A_TASK:
            yield batch
            batch, todos, held = [], 0, 0
    yield batch


@dataclass(eq=False)
class FrameJob:
    """Stacks and videos are decoded here and their frames sent out, so one file can fill a pool.

    A finished one is not decoded again, unless the caller `needs_pixels`.
    """

    work: Work
    pool: Pool
    journal: "Journal | None" = None
    channel: int | None = None
    needs_pixels: bool = False
    reused: int = 0  # frames that an earlier run had done

    def _steps(self, source: str) -> Iterator[Step]:
        journal = self.journal if os.path.exists(source) else None
        entry = journal.entry(source) if journal else None
        is_finished = entry and entry.is_finished
        if journal and entry and is_finished and (not self.needs_pixels or holds_one_frame(source)):
            yield from (Step(source, record) for record in journal.records(entry))
            yield Step(source, is_last=True)
        elif holds_one_frame(source):
            still = _Still(os.path.abspath(source), source, self.channel)
            yield Step(source, is_last=True, entry=entry, todo=still)
        else:
            for frame in read_frames(source, channel=self.channel):
                known = (
                    [*journal.records(entry, frame.index, frame.index)] if journal and entry else []
                )
                if known:
                    yield Step(source, known[0], frame=frame)
                else:
                    yield Step(source, frame=frame, entry=entry, todo=frame)
            yield Step(source, is_last=True, entry=entry)

    def _all_steps(self, sources: Iterable[str | FileError]) -> Iterator[Step | FileError]:
        for source in sources:
            try:
                yield from [source] if isinstance(source, FileError) else self._steps(source)
            except FileError as error:
                if self.journal and error.file == str(self.journal.path):
                    raise
                yield error

    def _performed(self, sources: Iterable[str | FileError]) -> Iterator[Step | FileError]:
        sent: deque[list[Step | FileError]] = deque()

        def tasks() -> Iterator[list[Frame | _Still]]:
            for batch in _batches(self._all_steps(sources), self.pool.batch):
                sent.append(batch)
                yield [step.todo for step in batch if isinstance(step, Step) and step.todo]

        for results in map(iter, self.pool.map(partial(_perform, self.work), tasks())):
            for step in sent.popleft():
                if isinstance(step, FileError) or not step.todo:
                    yield step
                elif isinstance(result := next(results), tuple):
                    yield replace(step, record=result[0], extra=result[1])
                else:
                    yield (
                        FileError(step.source, str(result))
                        if isinstance(result, WorkerDied)
                        else result
                    )

    def run(self, sources: Iterable[str | FileError]) -> Generator[Step | FileError]:
        """A step counts as done once the caller asks for the next. Failures are tried anew."""
        failed = None
        for step in self._performed(sources):
            yield step
            if isinstance(step, FileError):
                failed = step.file
                continue
            self.reused += step.record is not None and not step.todo
            if self.journal and step.entry:
                if step.record is not None:
                    self.journal.add(step.entry, step.frame.index if step.frame else 0, step.record)
                if step.is_last and step.source != failed:
                    self.journal.finish(step.entry)
        if self.reused:
            log.info("resumed: %d frames were done already", self.reused)
