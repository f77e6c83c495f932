"""Puts what is only unlike the good frames on the known classes' scale, and reports each once."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.detections import UNKNOWN, Detections
from specks.runtime.card import ModelCard
from specks.runtime.patch_memory import Regions

_COVERED = 0.4  # A finding is explained by others that cover this share of its box.
_SLACK_PATCHES = 1.5  # A region of the patch memory is about this much wider than its object.


class Candidates(NamedTuple):
    """What a model's parts found in a frame, each on its own scale."""

    found: Detections  # The confidence of `unknown` is the network's own.
    regions: Regions | None


def log_odds(confidence: NDArray | float) -> NDArray:
    confidence = np.clip(confidence, 1e-6, 1 - 1e-6, dtype=float)
    return np.log(confidence / (1 - confidence))


def log_distance(distance: NDArray) -> NDArray:
    return np.log(distance + 1e-3)


def _absorb(
    xyxy: NDArray, confidence: NDArray, parts: NDArray, wholes: NDArray, slack: NDArray | float = 0
) -> None:
    """Each of the rows `parts` that the rows `wholes` cover gives its confidence to one of them."""
    wholes = wholes[confidence[wholes] > 0]
    grown = xyxy[wholes] + slack * np.array([-1, -1, 1, 1])
    for part in parts.tolist():
        shared = boxes.intersection(grown, xyxy[part])
        if len(wholes) and shared.sum() >= _COVERED * boxes.area(xyxy[part]):
            heir = wholes[shared.argmax()]
            confidence[heir], confidence[part] = max(confidence[heir], confidence[part]), 0


def combined(candidates: Candidates, card: ModelCard) -> Detections:
    """Returns the findings of all parts on one scale, with one finding for each sure object."""
    found, regions = candidates
    if not card.unknown:
        return found
    unknown, scales, from_network = card.class_names.index(UNKNOWN), card.unknown, len(found)
    is_painted = found.class_id == unknown
    xyxy, confidence, class_id = found.xyxy, found.confidence.copy(), found.class_id
    painted = log_odds(confidence[is_painted])
    confidence[is_painted] = scales.painted.confidence(painted) if scales.painted else 0
    if regions and scales.memory:
        xyxy = np.r_[xyxy, regions.xyxy].astype(np.float32)
        confidence = np.r_[confidence, scales.memory.confidence(log_distance(regions.distance))]
        class_id = np.r_[class_id, np.full(len(regions.xyxy), unknown)]

    is_sure = confidence >= np.minimum(card.thresholds, card.stop_threshold)[class_id]
    is_region = np.arange(len(xyxy)) >= from_network
    known = np.flatnonzero(is_sure & (class_id != unknown))
    small, large = (
        np.flatnonzero(is_sure & (class_id == unknown) & own) for own in (~is_region, is_region)
    )
    _absorb(xyxy, confidence, small, known)
    if regions:
        slack = _SLACK_PATCHES * regions.patch_px
        _absorb(xyxy, confidence, large, known, slack)
        # The network's box is the tighter one, unless it found only pieces of a large object.
        _absorb(xyxy, confidence, large, small, slack)
        _absorb(xyxy, confidence, small, large, slack)

    outlines = found.outlines
    if outlines is not None:
        outlines = outlines + [np.empty((0, 2), np.float32)] * is_region.sum()
    joined = replace(found, xyxy=xyxy, confidence=confidence, class_id=class_id, outlines=outlines)
    return joined[np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence)]]
