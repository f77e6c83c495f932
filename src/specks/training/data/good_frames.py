"""Good frames: which of them teach, and which are held back to set the station's threshold."""

import hashlib
from collections.abc import Sequence

import numpy as np

from specks.datasets.dataset import Dataset, Sample, spread_over
from specks.datasets.similarity import identical_files
from specks.errors import FileError
from specks.evaluation.evaluate import unlabelled_samples
from specks.evaluation.intervals import needed_for
from specks.files import StrPath
from specks.progress import log

LEAST_GOOD_FRAMES, MOST_GOOD_FRAMES = 6, 200_000
_RUNS = 40
_CAMERAS = 4  # Where there are enough, as many are held back as a station of this size needs.


def read_good_frames(folders: Sequence[StrPath], dataset: Dataset | None) -> list[Sample]:
    """Lists the folders' images. Those that `dataset` has too are left to it."""
    by_file = {
        sample.image.resolve(): sample
        for folder in folders
        for sample in unlabelled_samples(folder, MOST_GOOD_FRAMES)
    }
    good = list(by_file.values())
    others = dataset.samples if dataset else []
    labelled = [sample for sample in others if len(sample.xyxy)]
    if doubtful := identical_files(good, labelled):
        first = next(sample for sample in good if sample in doubtful)
        raise FileError(first.image, "is given as a good frame, but has labelled objects")
    if known := identical_files(good, [sample for sample in others if not len(sample.xyxy)]):
        log.info("%d good frames are in the data set too, and count once", len(known))
    return [sample for sample in good if sample not in known]


def require_enough(count: int, source: object) -> None:
    if count < LEAST_GOOD_FRAMES:
        needed = f"at least {LEAST_GOOD_FRAMES} are needed to find what is unlike them"
        raise FileError(source, f"gives {count} good frames, and {needed}")


def good_digest(good: list[Sample]) -> str:
    listed = repr([(sample.name, sample.image.stat().st_size) for sample in good])
    return hashlib.sha256(listed.encode()).hexdigest() if good else ""


def hold_back(good: list[Sample], held: list[Sample], budget: float) -> set[Sample]:
    """Returns those of `good` that join `held`, so that up to half of all are held back.

    Neighbouring frames often show the same part, so runs of them stay on one side.
    """
    wanted = min((len(good) + len(held)) // 2, needed_for(budget / _CAMERAS)) - len(held)
    if wanted <= 0:
        return set()
    runs = np.array_split(np.arange(len(good)), min(len(good), _RUNS))[1::2]
    runs = spread_over(runs, -(-wanted // len(runs[-1])))
    chosen = {good[row] for run in runs for row in run.tolist()}
    # A copy of a frame that teaches would pass too easily.
    return chosen - identical_files(list(chosen), [s for s in good if s not in chosen])
