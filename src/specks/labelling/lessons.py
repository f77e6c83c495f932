"""Which labels the live model learns from, and which are held out to score it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets import regions
from specks.datasets.dataset import Sample, class_counts
from specks.datasets.folder import split_named
from specks.labelling.store import LabelStore

LEAST_OBJECTS = 10
_HELD_SHARE, _MOST_HELD_SHARE = 0.2, 0.4
_MOST_HELD_OBJECTS, _MOST_HELD_REGIONS = 500, 20
_MARGIN = 0.25  # of an object's size


class Lesson(NamedTuple):
    class_names: tuple[str, ...]
    training: list[Sample]
    held_out: list[Sample]

    @property
    def objects(self) -> int:
        return sum(int(sample.is_object.sum()) for sample in self.training)


class _Frame(NamedTuple):
    sample: Sample  # It has all the frame's shapes.
    finished: NDArray


def _around_the_objects(sample: Sample) -> NDArray:
    """People draw objects that lie together, so the area that they span is probably complete."""
    xyxy = sample.xyxy[sample.is_object]
    margin = _MARGIN * np.median(boxes.sides(xyxy))
    around = np.r_[xyxy[:, :2].min(0) - margin, xyxy[:, 2:].max(0) + margin]
    return boxes.clip(around[None], sample.width, sample.height)


def _counts(sample: Sample, region: NDArray, classes: int) -> NDArray:
    inside = regions.holds(region[None], sample.xyxy) & sample.is_object
    return np.bincount(sample.class_id[inside], minlength=classes)


class Lessons:
    """A region that was trained on is never held out later, and a held-out one never teaches."""

    def __init__(self, store: LabelStore) -> None:
        self._store, self._frames = store, dict[str, tuple[object, _Frame]]()
        self._taught: dict[str, NDArray] = {}
        self._held: dict[str, NDArray] = {}

    def _read(self, classes: tuple[str, ...]) -> list[_Frame]:
        for name, (labels, revision) in self._store.all().items():
            if self._frames.get(name, [None])[0] != (revision, classes):
                sample = self._store.sample(name, labels, classes)
                finished = labels.labelled_regions(sample.width, sample.height)
                self._frames[name] = (revision, classes), _Frame(sample, finished)
        return [frame for _, frame in self._frames.values()]

    def _hold_out(self, frames: list[_Frame], classes: int) -> None:
        """Takes each new region, while too few are held out and every class can spare it."""
        taught, held, none = np.zeros(classes, int), np.zeros(classes, int), np.empty((0, 4))
        for sample, finished in frames:
            name = sample.name
            is_for_scoring = any(split_named(part) in ("val", "test") for part in name.split("/"))
            for region in finished:
                counts = _counts(sample, region, classes)
                own = self._held.get(name, none)
                if (own == region).all(1).any():
                    held += counts
                    continue
                is_new = not boxes.intersection(
                    np.r_[own, self._taught.get(name, none)], region
                ).any()
                every, after = taught.sum() + held.sum() + counts.sum(), held + counts
                has_room = held.sum() < _MOST_HELD_OBJECTS
                has_room &= sum(map(len, self._held.values())) < _MOST_HELD_REGIONS
                is_due = held.sum() < _HELD_SHARE * (every - counts.sum()) - counts.sum() / 2
                is_due |= not held.sum() and after.sum() <= _MOST_HELD_SHARE * every
                can_spare = taught.sum() >= LEAST_OBJECTS and (after <= taught).all()
                if is_new and has_room and (is_due or is_for_scoring) and can_spare:
                    self._held[name], held = np.r_[own, region[None]], after
                else:
                    taught += counts

    def next(self) -> Lesson:
        classes, none = self._store.classes, np.empty((0, 4))
        frames = self._read(classes)
        self._hold_out(frames, len(classes))
        parts = [(sample, finished) for sample, finished in frames if len(finished)]
        finished_objects = (regions.partly_done(*part) for part in parts)
        # The first suggestions should not wait for a region to be marked as finished.
        if class_counts(finished_objects, len(classes)).sum() < LEAST_OBJECTS:
            parts = [
                (sample, np.r_[finished, _around_the_objects(sample)])
                for sample, finished in frames
                if sample.is_object.any()
            ]
        lesson = Lesson(classes, [], [])
        for sample, labelled in parts:
            held = self._held.get(sample.name, none)
            if len(teaching := regions.without(labelled, held)):
                lesson.training.append(regions.partly_done(sample, teaching))
            rest = regions.unfinished(labelled, sample.width, sample.height)
            if len(scoring := regions.without(held, rest)):
                lesson.held_out.append(regions.partly_done(sample, scoring))
        if lesson.objects < LEAST_OBJECTS:
            return lesson
        for sample in lesson.training:
            both = np.r_[self._taught.get(sample.name, none), sample.finished]
            self._taught[sample.name] = np.unique(both, axis=0)
        return lesson
