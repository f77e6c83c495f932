"""Geometry of boxes, given as rows of x1, y1, x2, y2."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

OUTWARDS = np.array([-1, -1, 1, 1], np.float32)  # the way in which each side makes a box grow
_PAIRS_AT_ONCE = 1_000_000
_TOO_FEW_TO_SWEEP = 100
_BAND_SIDES = 4  # A band is this many mean boxes wide.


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
    width, height = (  # an axis at a time: NumPy is slow over an innermost axis of two
        np.minimum(first[..., high], second[..., high])
        - np.maximum(first[..., low], second[..., low])
        for low, high in ((0, 2), (1, 3))
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: NDArray, second: NDArray) -> NDArray:
    shared = intersection(first, second)
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)


def expand_ranges(starts: NDArray, stops: NDArray) -> tuple[NDArray, NDArray]:
    """Lists the numbers of all ranges. Returns each one's range, and the numbers themselves."""
    counts = stops - starts
    within = np.arange(len(counts)).repeat(counts)
    return within, np.arange(len(within)) + (stops - counts.cumsum())[within]


def _all_ious(xyxy: NDArray) -> NDArray:
    """Returns each box's IoU with each, in half the NumPy calls that `iou` would take."""
    ends = np.multiply(xyxy.T, OUTWARDS[:, None], order="C")
    ends = np.minimum(ends[:, :, None], ends[:, None])
    width, height = np.maximum(ends[:2] + ends[2:], 0)
    shared = width * height
    areas = shared.diagonal() + 1e-12
    return shared / (areas[:, None] + areas - shared)


@cache
def _later(count: int) -> NDArray:
    """Marks the cells above a square matrix's diagonal, in one row."""
    return ~np.tri(count, dtype=bool).ravel()


def overlapping_pairs(xyxy: NDArray, min_iou: float) -> tuple[NDArray, NDArray, NDArray]:
    """Returns rows i < j of every pair with an IoU of `min_iou` (above 0) or more, and that IoU.

    It sweeps along bands of the scene, so far-apart boxes are never compared.
    """
    if len(xyxy) <= _TOO_FEW_TO_SWEEP:
        overlap = _all_ious(xyxy).ravel()
        pairs = np.flatnonzero((overlap >= min_iou) & _later(len(xyxy)))
        return *np.divmod(pairs, len(xyxy)), overlap[pairs]
    spread = xyxy[:, :2].max(0) - xyxy[:, :2].min(0)
    axis = int(spread[1] > spread[0])
    low, high = xyxy[:, 1 - axis].copy(), xyxy[:, 3 - axis].copy()
    # A box is listed in each band that it reaches, and the bands are laid end to end.
    band_px = _BAND_SIDES * float(abs(high - low).mean()) + 1e-9
    first_band, last_band = (np.floor(side / band_px).astype(int) for side in (low, high))
    box, band = expand_ranges(first_band, np.maximum(first_band, last_band) + 1)
    starts = xyxy[box, axis] + band * (2 * float(np.ptp(xyxy[:, axis::2])) + 1)
    order = starts.argsort()
    box, starts, is_first = box[order], starts[order], (band == first_band[box])[order]
    swept, low, high, rows = xyxy[box], low[box], high[box], np.arange(len(box))
    # A later box that starts beyond this point cannot share enough of this one.
    limit = starts + (1 - 0.999 * min_iou) * (swept[:, axis + 2] - swept[:, axis])
    counts = np.maximum(starts.searchsorted(limit, "right") - rows - 1, 0)
    found = []
    step = max(_PAIRS_AT_ONCE // max(counts.max(), 1), 1)
    for start in range(0, len(rows), step):
        later = rows[start : start + step] + 1
        first, second = expand_ranges(later, later + counts[start : start + step])
        first += start
        # A pair counts in the first band that has both.
        meet = (low[second] < high[first]) & (low[first] < high[second])
        meet &= is_first[first] | is_first[second]
        first, second = first[meet], second[meet]
        overlap = iou(swept.take(first, 0), swept.take(second, 0))
        enough = overlap >= min_iou
        found.append((box[first[enough]], box[second[enough]], overlap[enough]))
    first, second, overlap = (np.concatenate(column) for column in zip(*found, strict=True))
    return np.minimum(first, second), np.maximum(first, second), overlap
