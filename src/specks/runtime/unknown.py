"""Puts what is only unlike the good frames on the known classes' scale, and reports each once."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.detections import UNKNOWN, Detections
from specks.runtime.card import ModelCard
from specks.runtime.regions import Regions

_COVERED = 0.4  # A finding is explained by others that cover this share of its box.
_SLACK_PATCHES = 1.5  # A region is about this much wider than its object.


class Candidates(NamedTuple):
    """What a model's parts found in a frame, each on its own scale."""

    found: Detections  # The confidence of `unknown` is the network's own.
    regions: Regions | None  # These are the patch memory's.
    colours: Regions | None = None  # These are the palette's.


def log_odds(confidence: NDArray | float) -> NDArray:
    confidence = np.clip(confidence, 1e-6, 1 - 1e-6, dtype=float)
    return np.log(confidence / (1 - confidence))


def log_distance(distance: NDArray) -> NDArray:
    return np.log(distance + 1e-3)


def _absorb(
    xyxy: NDArray,
    confidence: NDArray,
    parts: NDArray,
    wholes: NDArray,
    slack: float,
    cover: Callable[[NDArray], float] = np.sum,
) -> None:
    """Each of the rows `parts` that the rows `wholes` cover gives its confidence to one of them.

    With `np.max` as `cover`, one of them must cover it by itself.
    """
    wholes = wholes[confidence[wholes] > 0]
    grown = xyxy[wholes] + slack * np.array([-1, -1, 1, 1])
    for part in parts.tolist():
        shared = boxes.intersection(grown, xyxy[part])
        if len(wholes) and cover(shared) >= _COVERED * boxes.area(xyxy[part]):
            heir = wholes[shared.argmax()]
            confidence[heir], confidence[part] = max(confidence[heir], confidence[part]), 0


def combined(candidates: Candidates, card: ModelCard) -> Detections:
    """Returns the findings of all parts on one scale, with one finding for each sure object."""
    found, regions, colours = candidates
    if not card.unknown:
        return found
    unknown, scales = card.class_names.index(UNKNOWN), card.unknown
    is_painted = found.class_id == unknown
    xyxy, confidence, class_id = found.xyxy, found.confidence.copy(), found.class_id
    painted = log_odds(confidence[is_painted])
    confidence[is_painted] = scales.painted.confidence(painted) if scales.painted else 0
    # Each part has its rows, and how much wider than an object its boxes are. The finest is first.
    parts = [(np.flatnonzero(is_painted), 0.0)]
    for own, scale, measure in (
        (colours, scales.palette, np.asarray),
        (regions, scales.memory, log_distance),
    ):
        if own and scale:
            parts.append((len(xyxy) + np.arange(len(own.xyxy)), _SLACK_PATCHES * own.patch_px))
            xyxy = np.r_[xyxy, own.xyxy].astype(np.float32)
            confidence = np.r_[confidence, scale.confidence(measure(own.distance))]
            class_id = np.r_[class_id, np.full(len(own.xyxy), unknown)]

    is_sure = confidence >= np.minimum(card.thresholds, card.stop_threshold)[class_id]
    parts = [(rows[is_sure[rows]], slack) for rows, slack in parts]
    for rows, slack in parts:
        _absorb(xyxy, confidence, rows, np.flatnonzero(is_sure & (class_id != unknown)), slack)
    for (finer, _), (coarser, slack) in combinations(parts, 2):
        # The finer part's box is the tighter one, unless it found only pieces of a large object.
        _absorb(xyxy, confidence, coarser, finer, slack, np.max)
        _absorb(xyxy, confidence, finer, coarser, slack)

    outlines = found.outlines
    if outlines is not None:
        outlines = outlines + [np.empty((0, 2), np.float32)] * (len(xyxy) - len(found))
    joined = replace(found, xyxy=xyxy, confidence=confidence, class_id=class_id, outlines=outlines)
    return joined[np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence)]]
