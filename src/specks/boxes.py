"""Geometry of boxes, given as rows of x1, y1, x2, y2."""

import numpy as np
from numpy.typing import NDArray

_PAIRS_AT_ONCE = 1_000_000


def area(xyxy: NDArray) -> NDArray:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def sides(xyxy: NDArray) -> NDArray:
    return xyxy[..., 2:] - xyxy[..., :2]


def centres(xyxy: NDArray) -> NDArray:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def clip(xyxy: NDArray, width: float, height: float) -> NDArray:
    return np.minimum(np.maximum(xyxy, 0), np.array([width, height] * 2, xyxy.dtype))


def to_xywh(xyxy: NDArray) -> NDArray:
    return np.concatenate([xyxy[..., :2], sides(xyxy)], axis=-1)


def intersection(first: NDArray, second: NDArray) -> NDArray:
    """The shared area of boxes, which broadcast against each other."""
    low = np.maximum(first[..., :2], second[..., :2])
    shared = np.maximum(np.minimum(first[..., 2:], second[..., 2:]) - low, 0)
    return shared[..., 0] * shared[..., 1]


def iou(first: NDArray, second: NDArray) -> NDArray:
    shared = intersection(first, second)
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)


def overlapping_pairs(xyxy: NDArray, min_iou: float) -> tuple[NDArray, NDArray, NDArray]:
    """Rows i < j of every pair with an IoU of `min_iou` (above 0) or more, and that IoU.

    Sweeps along the longer axis of the scene, so far-apart boxes are never compared.
    """
    if len(xyxy) < 2:
        return np.empty(0, int), np.empty(0, int), np.empty(0)
    spread = xyxy[:, :2].max(0) - xyxy[:, :2].min(0)
    axis = int(spread[1] > spread[0])
    order = xyxy[:, axis].argsort()
    swept = xyxy[order]
    # A later box that starts beyond this point cannot share enough of this one.
    reach = swept[:, axis + 2] - 0.999 * min_iou * (swept[:, axis + 2] - swept[:, axis])
    rows = np.arange(len(swept))
    counts = np.maximum(swept[:, axis].searchsorted(reach, "right") - rows - 1, 0)
    low, high = swept[:, 1 - axis].copy(), swept[:, 3 - axis].copy()
    found = []
    step = max(_PAIRS_AT_ONCE // max(counts.max(), 1), 1)
    for start in range(0, len(rows), step):
        count = counts[start : start + step]
        first = rows[start : start + step].repeat(count)
        second = first + 1 + np.arange(len(first)) - (count.cumsum() - count).repeat(count)
        meet = (low[second] < high[first]) & (low[first] < high[second])
        first, second = first[meet], second[meet]
        overlap = iou(swept[first], swept[second])
        enough = overlap >= min_iou
        found.append((order[first[enough]], order[second[enough]], overlap[enough]))
    first, second, overlap = (np.concatenate(column) for column in zip(*found, strict=True))
    return np.minimum(first, second), np.maximum(first, second), overlap
