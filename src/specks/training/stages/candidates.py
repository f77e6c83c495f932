"""Searches whole frames for the detector's candidates, which the second look learns from."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets.dataset import Sample
from specks.datasets.regions import holds
from specks.detections import Detections
from specks.runtime.card import SecondLookSettings
from specks.runtime.detector import Detector
from specks.runtime.second_look import crops_around
from specks.sources.frame import Frame
from specks.sources.reader import read_image
from specks.threads import map_ahead
from specks.training.stages.settings import SecondLookRecipe

MARGIN = 8  # around a stored crop, so that training can move and zoom it
NO_CLASS = -1
_LEAST_FRAMES = 16  # These are searched however short the budget is.
_FOUND_IOU, _TOUCHING_IOU = 0.3, 1e-6


class Examples(NamedTuple):
    crops: NDArray  # (n, side, side, channels), at the model's depth
    weight: NDArray  # (n,): how much each matters beside the others
    class_id: NDArray  # (n,), or NO_CLASS

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def weightiest(self, count: int) -> Self:
        rows = np.argsort(-self.weight, kind="stable")[:count]
        return type(self)(*(column[rows] for column in self))


class Candidates(NamedTuple):
    """Each list has an entry for each source, such as the good frames or an earlier training."""

    objects: list[Examples]
    false_alarms: list[Examples]


def searched(
    detector: Detector, samples: list[Sample], min_confidence: float, deadline: float
) -> Iterator[tuple[Sample, Frame, Detections]]:
    """Yields good and labelled frames in turn, so that a deadline leaves some of each."""
    kinds = ([s for s in samples if bool(len(s.xyxy)) == wanted] for wanted in (True, False))
    order = [sample for pair in zip_longest(*kinds) for sample in pair if sample]
    frames = map_ahead(lambda sample: read_image(sample.image), order)
    for done, (sample, frame) in enumerate(zip(order, frames, strict=True), 1):
        yield sample, frame, detector(frame, min_confidence=min_confidence)
        if done >= _LEAST_FRAMES and time.monotonic() > deadline:
            return


def _sorted_out(sample: Sample, found: Detections) -> tuple[NDArray, NDArray, Detections]:
    """Returns the boxes on objects with their classes, and the findings that touch no label.

    The labels' own boxes are included, so that objects which the detector missed teach too.
    """
    xyxy = np.r_[found.xyxy, sample.xyxy]
    first, second, overlap = boxes.overlapping_pairs(xyxy, _TOUCHING_IOU)
    is_across = (first < len(found)) & (second >= len(found))
    is_hit = is_across & (overlap >= _FOUND_IOU)
    own = np.arange(len(found), len(xyxy))
    rows, labels = np.r_[own, first[is_hit]], np.r_[own, second[is_hit]] - len(found)
    is_object = sample.is_object[labels]
    false = found[np.delete(np.arange(len(found)), first[is_across])]
    if sample.finished is not None:
        false = false[holds(sample.finished, false.xyxy)]
    return xyxy[rows[is_object]], sample.class_id[labels[is_object]], false


def collect_candidates(
    detector: Detector,
    samples: list[Sample],
    settings: SecondLookSettings,
    recipe: SecondLookRecipe,
    rng: np.random.Generator,
    deadline: float,
) -> Candidates:
    """Keeps the surest false alarms, and a random choice of the objects."""
    card, white = detector.card, detector.card.preparation.white

    def keep(
        parts: list[Examples], frame: Frame, xyxy: NDArray, weight: NDArray, class_id: NDArray
    ) -> None:
        if len(rows := np.argsort(-weight)[: recipe.most_per_frame]):
            shares = crops_around(frame, xyxy[rows], card, settings, margin=MARGIN)
            crops = (shares * white + 0.5).astype(np.min_scalar_type(white))
            parts.append(Examples(crops, weight[rows], class_id[rows]))
        if sum(len(own.weight) for own in parts) > recipe.capacity:
            parts[:] = [Examples.joined(parts).weightiest(recipe.capacity * 3 // 4)]

    objects, on_labelled, on_good = list[Examples](), list[Examples](), list[Examples]()
    order = [samples[row] for row in rng.permutation(len(samples))]
    search = searched(detector, order, settings.min_confidence, deadline)
    for sample, frame, found in islice(search, recipe.most_frames):
        xyxy, class_id, false = _sorted_out(sample, found)
        false = false[np.isin(false.labels, settings.classes)]
        # Objects weigh the same, but for a trace that decides which of too many are kept.
        keep(objects, frame, xyxy, 1 + rng.random(len(xyxy)) / 1000, class_id)
        source = on_labelled if len(sample.xyxy) else on_good
        keep(source, frame, false.xyxy, false.confidence, np.full(len(false), NO_CLASS))
    sources = ([objects], [on_labelled, on_good])
    return Candidates(*([Examples.joined(own) for own in side if own] for side in sources))
