"""The same work on every frame of many files: spread over a pool, in order, and resumable."""

import json
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import cv2

from specks.errors import FileError, wrap_file_errors
from specks.jobs.journal import FileRow, Journal
from specks.jobs.pool import Pool, WorkerDied
from specks.progress import log
from specks.sources.frame import Frame
from specks.sources.reader import holds_one_frame, read_frames, read_source

# Work on a frame gives a record for the journal, and anything else that need not outlast the run.
Work = Callable[[Frame], tuple[Any, Any]]

_BYTES_IN_A_TASK = 4_000_000
_STEPS_IN_A_TASK = 32


class Codec(NamedTuple):
    """How records are stored in a journal. `unpack` is also given the source's name."""

    pack: Callable[[Any], bytes]
    unpack: Callable[[bytes, str], Any]


_JSON = Codec(lambda record: json.dumps(record).encode(), lambda packed, _: json.loads(packed))


@dataclass(frozen=True)
class _ImageFile:
    """A file of one frame, which the worker reads for itself."""

    path: str
    source: str
    channel: int | None


@dataclass(eq=False)
class Step:
    """A frame's result. A step without a `record` marks the end of a source."""

    source: str
    record: Any = None
    extra: Any = None
    frame: Frame | None = None  # if it was decoded in this process
    is_last: bool = False
    row: FileRow | None = None
    todo: Frame | _ImageFile | None = None


def _perform(work: Work, todo: Frame | _ImageFile) -> tuple[Any, Any] | FileError:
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
    journal: Journal | None = None
    channel: int | None = None
    needs_pixels: bool = False
    codec: Codec = _JSON
    reused: int = 0  # frames that an earlier run had done

    def _steps(self, source: str) -> Iterator[Step]:
        row = self.journal.file(source) if self.journal else None

        def done(*frames: int) -> Iterator[Any]:
            if self.journal and row:
                for packed in self.journal.records(row, *frames):
                    yield self.codec.unpack(packed, source)

        if row and row.is_finished and (not self.needs_pixels or holds_one_frame(source)):
            yield from (Step(source, record) for record in done())
            yield Step(source, is_last=True)
        elif holds_one_frame(source):
            file = _ImageFile(os.path.abspath(source), source, self.channel)
            yield Step(source, is_last=True, row=row, todo=file)
        else:
            for frame in read_frames(source, channel=self.channel):
                if known := list(done(frame.index, frame.index)):
                    yield Step(source, known[0], frame=frame)
                else:
                    yield Step(source, frame=frame, row=row, todo=frame)
            yield Step(source, is_last=True, row=row)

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

        def tasks() -> Iterator[list[Frame | _ImageFile]]:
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
            if self.journal and step.row:
                if step.record is not None:
                    index = step.frame.index if step.frame else 0
                    self.journal.add(step.row, index, self.codec.pack(step.record))
                if step.is_last and step.source != failed:
                    self.journal.finish(step.row)
        if self.reused:
            log.info("resumed: %d frames were done already", self.reused)
