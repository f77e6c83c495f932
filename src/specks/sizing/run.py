"""Runs `specks measure`, from the files to the tables and the report."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from roifile import ImagejRoi

from specks.errors import FileError, SpecksError
from specks.files import StrPath
from specks.jobs.batch import list_files, local_pool, records_by_file
from specks.jobs.frames import FrameJob
from specks.jobs.journal import Journal
from specks.jobs.model import SharedModel
from specks.jobs.pool import Threads
from specks.jobs.scheduling import cluster_or
from specks.outputs.folder import output_names
from specks.outputs.tables import PROBLEM_COLUMNS, PROBLEMS_FILE, problem_row, staged_table
from specks.progress import log
from specks.reports.page import REPORT_FILE
from specks.sizing.analysis import ObjectAnalysis
from specks.sizing.frames import MeasuredFrame
from specks.sizing.pictures import FramePicker, Shown, draw_frames
from specks.sizing.report import write_report
from specks.sizing.rois import remove_rois, rois_of, write_rois
from specks.sizing.summary import SizeSummary, SizeTotals, unfamiliar_note, unsized_note
from specks.sizing.tables import ImageTable, ObjectTable, write_summary


@dataclass(frozen=True)
class MeasureResult:
    frames: int
    summaries: list[SizeSummary]  # These are the rows of summary.csv.
    warnings: list[str]
    failures: list[FileError]


class _Collector:
    """Takes the frames in order, writes their rows, and keeps what the report needs."""

    def __init__(
        self, out: Path, names: Sequence[str], um_per_px: float | None, stack: ExitStack
    ) -> None:
        self._names, self._um_per_px = names, um_per_px
        self._objects, self._images = ObjectTable(out, names, stack), ImageTable(out, names, stack)
        self.totals, self.picker = SizeTotals(names), FramePicker()
        self.has_stacks = False

    def add_file(self, source: str, records: Iterable[dict]) -> Iterator[ImagejRoi]:
        """The frames are added as their outlines are asked for, so that none is held for long."""
        for number, record in enumerate(records):
            frame = MeasuredFrame.of(source, record, self._um_per_px)
            samples = frame.sizes_by_class(len(self._names))
            self._objects.add(frame)
            self._images.add(frame, samples)
            self.totals.add(frame, samples)
            self.picker.offer(Shown(frame, record["outlines"]))
            self.has_stacks |= number > 0
            yield from rois_of(frame, record["outlines"], self._names)

    def warnings(self, summaries: Sequence[SizeSummary]) -> list[str]:
        found, overall = [], [own for own in summaries if own.folder is None]
        if unfamiliar := self.totals.unfamiliar.total():
            found.append(unfamiliar_note(unfamiliar, self.totals.frames.total()))
        if len({own.unit for own in overall}) > 1:
            found.append("some files have no pixel size, so their sizes stand apart, in pixels")
        if self.has_stacks:
            found.append("an object counts once for each frame of a stack or video that shows it")
        notes = ((own.label or "all classes", unsized_note(own.sample)) for own in overall)
        return found + [f"{label}: {note}" for label, note in notes if note]


def measure(
    model: StrPath,
    *sources: StrPath,
    out: StrPath,
    um_per_px: float | None = None,
    ignore: str | Sequence[str] = (),
    min_confidence: float | None = None,
    channel: int | None = None,
    bits: int | None = None,
    scheduler: str | None = None,
    processes: bool = False,
) -> MeasureResult:
    """Counts and sizes the objects in files and folders, and writes tables and a report to `out`.

    The options are those of `specks measure`. Frames that `out` holds already are not done again.
    `processes` are faster than threads, but a script must then guard its `__main__`.
    """
    if um_per_px is not None and not 0 < um_per_px < math.inf:
        raise SpecksError(f"um_per_px must be above 0, not {um_per_px!r}")
    out, given = Path(out), [os.fspath(source) for source in sources]
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    work = ObjectAnalysis(SharedModel.of(model, threads=1), min_confidence, bits, ignored=ignored)
    files, failures = list_files(given, out)
    names, settings = output_names(files, given), work.settings | {"--channel": channel}
    local = partial(local_pool, files) if processes else lambda: Threads(2)
    with (
        closing(cluster_or(local, scheduler)) as pool,
        closing(Journal(out, {"command": "measure"} | settings)) as journal,
    ):
        with journal.planned(names) as outdated:
            for name in outdated:
                remove_rois(out, name)
        with ExitStack() as stack:
            collector = _Collector(out, work.class_names, um_per_px, stack)
            steps = stack.enter_context(closing(FrameJob(work, pool, journal, channel).run(files)))
            for source, records in records_by_file(steps, len(files), failures):
                write_rois(out, names[source], collector.add_file(source, records))
        summaries = collector.totals.summaries()
        warnings, frames = collector.warnings(summaries), collector.totals.frames.total()
        for warning in warnings:
            log.warning("%s", warning)
        write_summary(out, summaries)
        with staged_table(out / PROBLEMS_FILE, PROBLEM_COLUMNS) as table:
            table.add(map(problem_row, failures))
        facts = {
            "Model": f"{work.model.path} ({work.model.fingerprint})",
            "Frames": f"{frames:,} in {len(files):,} files, from {', '.join(given[:5])}",
            "Pixel size": f"{um_per_px:g} µm" if um_per_px else "from the files, if they state one",
            "Ignored classes": ", ".join(ignored) or "none",
        }
        pictures = draw_frames(pool, channel, collector.picker.picked)
    write_report(
        out / REPORT_FILE, summaries, work.class_names, warnings, pictures, failures, facts
    )
    return MeasureResult(frames, summaries, warnings, failures)
