"""A store's frames as a set to train on: real findings are labels, and good frames have none."""

import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specks.datasets import yolo
from specks.datasets.dataset import Sample
from specks.detections import UNKNOWN
from specks.errors import FileError
from specks.files import new_folder
from specks.guard.entries import MISSED, ProductFilter, findings_to_review, review_of
from specks.line.records.database import Database, LogEntry
from specks.line.records.times import local_time
from specks.outputs.tables import Table
from specks.sources.reader import image_size

_FRAME_COLUMNS = "image", "kind", "inspection", "time", "part_id", "product", "camera", "objects"
_LABELLED, _FALSE_STOP, _PASS = "labelled", "false stop", "pass"
_UNREVIEWED = "with findings that wait for a review"
_UNNAMED = "with a real object whose class nobody has named"
_MISSED = "of parts with a missed object"
_GONE = "reviewed, but no longer in the store"

Box = tuple[str, list[float]]  # the class, and x1, y1, x2, y2


class _Frame(NamedTuple):
    kind: str
    sample: Sample
    origin: tuple[object, ...]  # These are its cells in frames.csv.


def _judged(entry: LogEntry, cameras: Collection[int]) -> Iterator[tuple[int, str, list[Box]]]:
    """Yields each camera with its frame's kind and labels, or with the reason to leave it out."""
    seen: dict[int, list[tuple[int, dict]]] = {}
    for index, finding in enumerate(findings_to_review(entry)):
        for sighting in finding, *finding.get("also", ()):
            seen.setdefault(sighting["camera"], []).append((index, sighting))
    # Where no model saw anything, a frame is known to be good only if its whole part is.
    is_good = review_of(entry) == "false" or not seen
    is_good &= entry.outcome != "fault"
    for camera in sorted({*seen, *(cameras if is_good else ())}):
        reviews = [(entry.reviews.get(index), each) for index, each in seen.get(camera, [])]
        real = [
            (review.label or each["label"], each["xyxy"])
            for review, each in reviews
            if review and review.is_real
        ]
        if MISSED in entry.reviews:
            yield camera, _MISSED, []
        elif not all(review for review, _ in reviews):
            yield camera, _UNREVIEWED, []
        elif any(label.casefold() == UNKNOWN for label, _ in real):
            yield camera, _UNNAMED, []
        else:
            yield (
                camera,
                _LABELLED if real else _FALSE_STOP if entry.outcome != "pass" else _PASS,
                real,
            )


class TrainingSet:
    """A frame goes in only if all that it shows is known. `counts` also has those left out."""

    def __init__(
        self, database: Database, class_names: tuple[str, ...], products: ProductFilter
    ) -> None:
        database.require_records()
        self._names, self._frames, self.counts = list(class_names), list[_Frame](), Counter[str]()
        self._ids = {name.casefold(): index for index, name in enumerate(class_names)}
        stored = database.all_frames()
        wanted = (
            "id IN (SELECT entry FROM frames UNION SELECT id FROM entries WHERE reviews NOTNULL)"
        )
        for entry in filter(products.has, database.entries(condition=wanted)):
            paths = stored.get(entry.id or 0, {})
            for camera, kind, real in _judged(entry, paths):
                if kind in (_LABELLED, _FALSE_STOP, _PASS):
                    kind = self._add(entry, camera, paths.get(camera), kind, real)
                self.counts[kind] += 1
        if not self._frames:
            cause = "holds no frames to train on; review findings on the page first"
            raise FileError(database.folder, f"{cause}. {self._left_out}".rstrip(". "))

    def _add(
        self, entry: LogEntry, camera: int, path: Path | None, kind: str, real: list[Box]
    ) -> str:
        """Returns what the frame counts as."""
        if path:
            with suppress(FileError):  # A running station may prune it at any time.
                (width, height), name = image_size(path), f"{path.parent.name}-{path.name}"
                xyxy = np.array([box for _, box in real], float).reshape(-1, 4)
                class_id = np.array([self._class_id(label) for label, _ in real], int)
                origin = entry.id, local_time(entry.time), entry.part_id, entry.product, camera + 1
                sample = Sample(path, name, width, height, xyxy, class_id)
                self._frames.append(_Frame(kind, sample, origin))
                return kind
        return _GONE

    def _class_id(self, label: str) -> int:
        if label.casefold() not in self._ids:
            self._ids[label.casefold()] = len(self._names)
            self._names.append(label)
        return self._ids[label.casefold()]

    def __len__(self) -> int:
        return sum(self.counts[kind] for kind in (_LABELLED, _FALSE_STOP, _PASS))

    @property
    def _left_out(self) -> str:
        reasons = filter(self.counts.get, (_UNREVIEWED, _UNNAMED, _MISSED, _GONE))
        listed = "; ".join(f"{self.counts[reason]} {reason}" for reason in reasons)
        return listed and f"Left out: {listed}."

    @property
    def summary(self) -> str:
        labelled, false_stops, passes = (
            self.counts[key] for key in (_LABELLED, _FALSE_STOP, _PASS)
        )
        kinds = f"{labelled} labelled, {false_stops} of false stops and {passes} of passes"
        return f"{len(self)} frames: {kinds}. {self._left_out}".rstrip()

    def write(self, folder: Path, copy: Callable[[Path, str], object]) -> None:
        """Writes the labels into `folder`. `copy` puts each image at its place within the set."""
        samples = []
        with closing(Table(folder / "frames.csv", _FRAME_COLUMNS)) as table:
            for kind, sample, origin in self._frames:
                try:
                    copy(sample.image, f"images/{sample.name}")
                except FileNotFoundError:
                    self.counts.update({kind: -1, _GONE: 1})
                else:
                    samples.append(sample)
                    table.add([(sample.name, kind, *origin, len(sample.xyxy))])
        yolo.write(folder, tuple(self._names), samples)


def export_reviewed(
    database: Database,
    class_names: tuple[str, ...],
    out: Path,
    products: ProductFilter | None = None,
) -> TrainingSet:
    frames = TrainingSet(database, class_names, products or ProductFilter())
    with new_folder(out) as staging:
        (staging / "images").mkdir()
        frames.write(staging, lambda source, name: shutil.copyfile(source, staging / name))
    return frames
