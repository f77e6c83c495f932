"""From a network's output maps to candidate boxes, and from candidates to one box per object."""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.boxes import overlapping_pairs
from specks.errors import SpecksError
from specks.runtime.tiles import Span

# Candidates with this share of the winner's confidence have a say in where its box lies.
VOTER_SHARE = 0.5
# Boxes of two classes that agree this well are one object.
_SAME_OBJECT_IOU = 0.8
# Under a confidence of 0.12 only peaks count, or a faint haze would make every cell a candidate.
_FAINT_LOGIT = -2.0
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_OUTWARDS = np.array([-1, -1, 1, 1], np.float32)


def decode(
    maps: NDArray, stride: int, x: Span, y: Span, min_logit: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Boxes, logits and classes of the confident cells in a tile's core.

    `maps` is (classes + 4, H, W): a logit for each class, then the distances in strides from the
    cell's centre to the box's left, top, right and bottom.
    """
    best = maps[:-4].max(0)
    if np.isnan(best.max()):  # every comparison below would be false: "nothing found"
        raise SpecksError("the model's output is not a number")
    wanted = best >= min_logit
    if min_logit < _FAINT_LOGIT:
        wanted &= best >= np.minimum(cv2.dilate(best, _NEIGHBOURS), _FAINT_LOGIT)
    core = (
        slice((y.core_start - y.start) // stride, (y.core_stop - y.start) // stride),
        slice((x.core_start - x.start) // stride, (x.core_stop - x.start) // stride),
    )
    rows, columns = np.divmod(np.flatnonzero(wanted[core]), wanted[core].shape[1])
    cells = maps[:, *core][:, rows, columns].T
    corner = np.array([x.core_start, y.core_start] * 2, np.float32)
    centres = np.array([columns, rows, columns, rows], np.float32).T + 0.5
    xyxy = (centres + cells[:, -4:] * _OUTWARDS) * stride + corner
    return xyxy, best[core][rows, columns], cells[:, :-4].argmax(1)


def merge(
    xyxy: NDArray, confidence: NDArray, class_id: NDArray, nms_iou: float
) -> tuple[NDArray, NDArray, NDArray]:
    """Greedy non-maximum suppression, then a weighted mean of the boxes that each winner beat."""
    order = (-confidence).argsort(kind="stable")
    xyxy, confidence, class_id = xyxy[order], confidence[order], class_id[order]
    stronger, weaker, overlap = overlapping_pairs(xyxy, min(nms_iou, _SAME_OBJECT_IOU))
    rivals = np.where(class_id[stronger] == class_id[weaker], nms_iou, _SAME_OBJECT_IOU) <= overlap
    stronger, weaker = stronger[rivals], weaker[rivals]
    # Only a kept box suppresses. Repeating until nothing changes gives the greedy result.
    kept = np.ones(len(xyxy), bool)
    while True:
        survivors = np.ones(len(xyxy), bool)
        survivors[weaker[kept[stronger]]] = False
        if (survivors == kept).all():
            break
        kept = survivors
    votes = kept[stronger] & (confidence[weaker] >= VOTER_SHARE * confidence[stronger])
    winner, voter = stronger[votes], weaker[votes]
    total = xyxy * confidence[:, None].astype(float)
    np.add.at(total, winner, total[voter])
    weight = confidence + np.bincount(winner, confidence[voter], len(xyxy))
    return (total[kept] / weight[kept, None]).astype(np.float32), confidence[kept], class_id[kept]
