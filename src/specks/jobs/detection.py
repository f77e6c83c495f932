"""`specks detect` as a job."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from specks import images
from specks.datasets.dataset import Format
from specks.drawing import draw
from specks.errors import FileError
from specks.files import require_empty
from specks.jobs.frames import Codec, FrameJob
from specks.jobs.journal import Journal
from specks.jobs.model import SharedModel
from specks.jobs.pool import Pool, Threads
from specks.jobs.scheduling import cluster_or
from specks.outputs import folder as results
from specks.outputs.results import FrameResult
from specks.runtime.detector import FAINT
from specks.sources.frame import Frame
from specks.sources.reader import is_live, is_video, list_sources

_CODEC = Codec(FrameResult.pack, FrameResult.unpack)


@dataclass(frozen=True)
class DetectionTask:
    """The work on one frame, which may run on another machine."""

    model: SharedModel
    min_confidence: float | None
    bits: int | None
    draws: bool
    judges: bool = False  # whether to say what a station would
    stops: bool = False  # whether the findings are the station's

    def __call__(self, frame: Frame) -> tuple[FrameResult, bytes | None]:
        detector, level, inspection, drawn = self.model.detector, self.min_confidence, None, None
        if self.stops:
            inspection = detector.inspect(frame, threshold=level, bits=self.bits)
            found = inspection.findings
        elif self.judges:
            least = FAINT if level is None else min(level, FAINT)
            inspection = detector.inspect(frame, bits=self.bits, least=least)
            found = detector.reported(inspection.candidates, level)
        else:
            found = detector(frame, min_confidence=level, bits=self.bits)
        if self.draws and not is_video(frame.source):  # a video is drawn as it is encoded
            suffix = results.picture_suffix(frame.width, frame.height)
            drawn = images.encode(draw(frame.pixels, found), suffix)
        return FrameResult.of(frame, found, inspection), drawn


@contextmanager
def _corrections_guarded(out: Path, journal: Journal) -> Iterator[None]:
    """A resumed job writes its data set anew, so it refuses one that the user has edited."""
    if journal.note() not in (None, results.labels_fingerprint(out)):
        raise FileError(out, "holds labels that were edited after its job stopped; choose another")
    journal.set_note(None)  # a kill leaves labels that nobody has seen whole
    try:
        yield
    finally:
        journal.set_note(results.labels_fingerprint(out))


def detect_all(
    task: DetectionTask,
    sources: Sequence[str],
    out: Path | None = None,
    labels: Format | None = None,
    channel: int | None = None,
    scheduler: str | None = None,
) -> Generator[FrameResult | FileError]:
    """Each frame's result, in order. `out` keeps a journal until every source is done."""
    journal = folder = None
    live = any(map(is_live, sources))
    listed: Iterable[str | FileError] = list_sources(sources, skip=out)
    with ExitStack() as stack:
        # A live frame must not queue. Of two threads, one decodes while the other detects.
        pool = cluster_or(Pool if live else lambda: Threads(2), scheduler)
        stack.callback(pool.close)
        listed = list(listed) if out else listed
        files = [file for file in listed if isinstance(file, str)] if out else []
        if out and files:
            names = results.output_names(files, sources)
            if live:
                require_empty(out)
            else:
                settings = {
                    "command": "detect",
                    "model": task.model.fingerprint,
                    "--min-confidence": task.min_confidence,
                    "--stops": task.stops,
                    "--bits": task.bits,
                    "--channel": channel,
                    "--labels": labels,
                }
                journal = stack.enter_context(closing(Journal(out, settings)))
                if labels:
                    stack.enter_context(_corrections_guarded(out, journal))
                with journal.planned(names) as outdated:
                    results.remove_pictures(out, () if labels else outdated)
            folder = results.ResultsFolder(out, names, task.model.detector.class_names, labels)
            stack.callback(folder.close)
        job = FrameJob(task, pool, journal, channel, needs_pixels=bool(labels), codec=_CODEC)
        for step in job.run(listed):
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
    # A source that was not found may be mistyped, and the corrected command should resume.
    if journal and listed == files:
        journal.path.unlink()
