"""From a network's output maps to candidates, and from candidates to one finding per object.

A candidate's geometry is a row: its box, and then its outline's code if the network gives one.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.errors import SpecksError
from specks.runtime import outline_codes
from specks.runtime.tiles import Span

# Candidates with this share of the winner's confidence have a say in where its box lies.
VOTER_SHARE = 0.5
# A beaten box that overlaps less than this is a piece of the object, and would shrink its box.
_VOTER_IOU = 0.5
# Boxes of two classes that agree this well are one object.
_SAME_OBJECT_IOU = 0.8
# Under a confidence of 0.12 only peaks count, or a faint haze would make every cell a candidate.
_FAINT_LOGIT = -2.0
# Outlines are compared where their boxes overlap this much, once each has a margin of this share of
# its length. Without it, two boxes of one thin, upright wire may miss each other.
_NEAR_IOU, _MARGIN = 0.3, 0.1
# Objects overlap less than their boxes do, so outlines are rivals from this share of a box's limit.
_OUTLINE_SHARE = 0.7
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def decode(
    maps: NDArray, classes: int, stride: int, x: Span, y: Span, min_logit: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Geometry, logits and classes of the confident cells in a tile's core.

    `maps` is (channels, H, W): a logit for each class, the distances in strides from the cell's
    centre to the box's left, top, right and bottom, and maybe an outline's code in those units.
    """
    best = maps[:classes].max(0)
    if np.isnan(best.max()):  # every comparison below would be false: "nothing found"
        raise SpecksError("the model's output is not a number")
    wanted = best >= min_logit
    if min_logit < _FAINT_LOGIT:
        wanted &= best >= np.minimum(cv2.dilate(best, _NEIGHBOURS), _FAINT_LOGIT)
    if x.is_shared or y.is_shared:
        wanted &= y.is_core(stride)[:, None] & x.is_core(stride)
    cells = np.flatnonzero(wanted)
    rows, columns = np.divmod(cells, wanted.shape[1])
    first = np.array([x.start + stride / 2, y.start + stride / 2] * 2, np.float32)
    centres = np.array([columns, rows] * 2, np.float32).T * stride + first
    values = maps.reshape(len(maps), -1)[:, cells].T
    geometry = values[:, classes:]
    geometry[:, :4] = centres + geometry[:, :4] * (boxes.OUTWARDS * stride)
    if geometry.shape[1] > 4:
        outline_codes.scale(geometry[:, 4:], stride)
        geometry[:, 4:6] += centres[:, :2]
    return geometry, best.take(cells), values[:, :classes].argmax(1)


def scaled(geometry: NDArray, factor: float) -> NDArray:
    """Enlarges candidates in place, and returns them."""
    if factor != 1:
        geometry[:, :4] *= factor
        if geometry.shape[1] > 4:
            outline_codes.scale(geometry[:, 4:], factor)
    return geometry


def outlines_of(geometry: NDArray, is_outlined: NDArray, width: int, height: int) -> list[NDArray]:
    """Returns each finding's corners within the frame, or none where it has only a box."""
    corners = outline_codes.corners(geometry[:, 4:])
    corners = boxes.clip(corners.reshape(-1, 4), width, height).reshape(corners.shape)
    outlines = list(corners)
    for row in np.flatnonzero(~is_outlined).tolist():
        outlines[row] = corners[row, :0]
    return outlines


def _overlaps(geometry: NDArray, is_outlined: NDArray, least: float) -> tuple[NDArray, ...]:
    """Returns pairs of rows and how far they overlap: by outline if both have one, else by box."""
    xyxy = geometry[:, :4]
    if not is_outlined.any():
        return boxes.overlapping_pairs(xyxy, least)
    margins = _MARGIN * is_outlined * np.maximum(*boxes.sides(xyxy).T).astype(np.float32)
    near = (xyxy + margins[:, None] * boxes.OUTWARDS).astype(np.float32)
    first, second, _ = boxes.overlapping_pairs(near, min(least, _NEAR_IOU))
    overlap = outline_codes.overlap(geometry[:, 4:], first, second) / _OUTLINE_SHARE
    if not is_outlined.all():
        plain = ~(is_outlined[first] & is_outlined[second])
        overlap[plain] = boxes.iou(xyxy[first[plain]], xyxy[second[plain]])
    return first, second, overlap


def merge(
    geometry: NDArray,
    confidence: NDArray,
    class_id: NDArray,
    nms_iou: float,
    outlined_classes: NDArray | None = None,
) -> tuple[NDArray, NDArray, NDArray]:
    """Greedy non-maximum suppression, then a weighted mean of each winner and its likes.

    `outlined_classes` says for each class whether its candidates' outlines mean anything.
    """
    order = (-confidence).argsort(kind="stable")
    geometry, confidence, class_id = geometry.take(order, 0), confidence[order], class_id[order]
    is_outlined = np.zeros(0, bool) if outlined_classes is None else outlined_classes[class_id]
    stronger, weaker, overlap = _overlaps(geometry, is_outlined, min(nms_iou, _SAME_OBJECT_IOU))
    rivals = np.where(class_id[stronger] == class_id[weaker], nms_iou, _SAME_OBJECT_IOU) <= overlap
    stronger, weaker, overlap = stronger[rivals], weaker[rivals], overlap[rivals]
    # Only a kept box suppresses. Repeating until nothing changes gives the greedy result.
    suppressors, before = np.bincount(weaker, minlength=len(order)), None
    while (kept := suppressors == 0).tobytes() != before:
        is_kept, before = kept[stronger], kept.tobytes()
        suppressors = np.bincount(weaker, is_kept, len(order))
    votes = is_kept & (confidence[weaker] >= VOTER_SHARE * confidence[stronger])
    votes &= overlap >= _VOTER_IOU
    winners = np.flatnonzero(kept)
    winner = np.concatenate([winners, stronger[votes]])
    voter = np.concatenate([winners, weaker[votes]])
    by_winner = winner.argsort(kind="stable")
    voter, starts = voter[by_winner], winner[by_winner].searchsorted(winners)
    weights = confidence[voter, None].astype(float)
    mean = np.add.reduceat(geometry.take(voter, 0) * weights, starts)
    mean /= np.add.reduceat(weights, starts)
    return mean.astype(np.float32), confidence[winners], class_id[winners]
