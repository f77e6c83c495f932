"""`specks detect` as a job."""

import os
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specks import images
from specks.datasets.dataset import Format
from specks.drawing import draw
from specks.errors import FileError
from specks.files import require_empty
from specks.jobs.frames import FrameJob
from specks.jobs.model import SharedModel
from specks.jobs.pool import Pool, Threads, cluster_or
from specks.outputs.findings import FindingsFolder, frame_record
from specks.sources.frame import Frame
from specks.sources.reader import is_live, is_video, list_sources


@dataclass(frozen=True)
class Detection:
    model: SharedModel
    min_confidence: float | None
    bits: int | None
    draws: bool

    def __call__(self, frame: Frame) -> tuple[dict[str, Any], bytes | None]:
        found = self.model.detector(frame, min_confidence=self.min_confidence, bits=self.bits)
        draws = self.draws and not is_video(frame.source)  # a video is drawn as it is encoded
        drawn = images.encode(draw(frame.pixels, found), ".jpg") if draws else None
        return frame_record(frame, found), drawn


def detect_all(
    work: Detection,
    sources: Sequence[str],
    out: Path | None = None,
    labels: Format | None = None,
    channel: int | None = None,
    scheduler: str | None = None,
) -> Generator[dict[str, Any] | FileError]:
    """Each frame's record, in order. `out` keeps a journal until the job is finished."""
    journal = folder = None
    live = any(map(is_live, sources))
    with ExitStack() as stack:
        # A live frame must not queue. Of two threads, one decodes while the other detects.
        pool = stack.enter_context(
            closing(cluster_or(Pool if live else lambda: Threads(2), scheduler))
        )
        if out and live:
            require_empty(out)
        elif out:
            from specks.jobs.journal import Journal

            settings = {
                "command": "detect",
                "model": work.model.fingerprint,
                "list of sources": [[source, os.path.abspath(source)] for source in sources],
                "--min-confidence": work.min_confidence,
                "--bits": work.bits,
                "--channel": channel,
                "--labels": labels,
            }
            journal = stack.enter_context(closing(Journal(out, settings)))
        if out:
            folder = FindingsFolder(out, sources, work.model.detector.class_names, labels)
            stack.enter_context(closing(folder))
        job = FrameJob(work, pool, journal, channel, needs_pixels=bool(labels))
        for step in job.run(list_sources(sources, skip=out)):
            if isinstance(step, FileError):
                if folder:
                    folder.add_problem(step)
                yield step
                continue
            if step.record:
                yield step.record
                if folder:
                    folder.add(step.record, step.frame.pixels if step.frame else None, step.extra)
            if folder and step.is_last:
                folder.end_source()
    if journal:  # the folder is the user's now: a later run must not undo corrected labels
        journal.path.unlink()
