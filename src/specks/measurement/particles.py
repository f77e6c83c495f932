"""Traces the outline of the particle in a box, be it bright or dark, solid or hollow."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.measurement.feret import corner_outline

Window = tuple[slice, slice]
Flatten = Callable[[NDArray, Window], NDArray]  # It removes a known background from a crop.

_WORKING_SIDE = 64  # small particles are enlarged towards this, to find edges between pixels
_GOOD_FIT, _FAIR_FIT = 0.8, 0.65
_MOST_BEYOND = 0.08  # of an outline's area
_LOWER, _HIGHER = (0.75, 0.55, 0.38, 0.24), (1.15, 1.35, 1.6)  # levels, as shares of half height


@dataclass(frozen=True, eq=False)
class Particle:
    mask: NDArray  # uint8, of `window` enlarged `zoom` times
    reach: NDArray  # the mask with all that it runs into, in the box or beyond it
    contrast: NDArray  # by how much each of those pixels stands out
    window: Window
    zoom: float
    fit: float  # the IoU of its bounds with the box

    @property
    def corner(self) -> NDArray:
        return np.array([self.window[1].start, self.window[0].start])

    @cached_property
    def outline(self) -> NDArray:
        return corner_outline(self.mask) / self.zoom + self.corner

    @property
    def runs_on(self) -> bool:
        """Whether the outline continues into something outside its box."""
        x, y, width, height = cv2.boundingRect(self.reach)
        if min(x, y) == 0 or x + width == self.reach.shape[1] or y + height == len(self.reach):
            return True
        return cv2.countNonZero(self.reach) > (1 + _MOST_BEYOND) * cv2.countNonZero(self.mask)

    def takes_in(self, xyxy: NDArray) -> bool:
        """Whether the outline spans another object's box, and so may hold that object too."""
        x1, y1, x2, y2 = ((xyxy - np.tile(self.corner, 2)) * self.zoom).round().astype(int).tolist()
        width, height = cv2.boundingRect(self.mask[max(y1, 0) : y2, max(x1, 0) : x2])[2:]
        return width * height > _FAIR_FIT * (x2 - x1) * (y2 - y1)


class _Piece(NamedTuple):
    fit: float  # the IoU of its bounds with the box
    gap: float  # from its bounds to the box's sides, on average; below 0 where it is larger
    outline: NDArray | None


def _piece(contrast: NDArray, level: float, box: list[int]) -> _Piece:
    """Returns the connected region above `level` whose bounds agree best with the box."""
    above = (contrast > level).view(np.uint8)
    best = _Piece(0, math.inf, None)
    x1, y1, x2, y2 = box
    for outline in cv2.findContours(above, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        if width * height < best.fit * (x2 - x1) * (y2 - y1):  # noise makes many such specks
            continue
        shared = max(min(x + width, x2) - max(x, x1), 0) * max(min(y + height, y2) - max(y, y1), 0)
        if (fit := shared / (width * height + (x2 - x1) * (y2 - y1) - shared)) > best.fit:
            best = _Piece(fit, (x2 - x1 - width + y2 - y1 - height) / 4, outline)
    return best


def _quantile(values: NDArray, share: float) -> float:
    rank = int(share * (values.size - 1))
    return float(np.partition(values, rank, None)[rank])


def _half_height(inner: NDArray) -> float:
    """Returns the level halfway from the background to the particle, where a blurred edge lies."""
    body = inner[inner > inner.max() / 3]
    return _quantile(body, 0.6) / 2 if body.size else math.inf


def _corners_meet(piece: _Piece, box: list[int], zoom: int) -> bool:
    """Tells whether the piece would fill the box if blur had not rounded its corners."""
    assert piece.outline is not None
    sides = np.ptp(cv2.boxPoints(cv2.minAreaRect(piece.outline)), axis=0) + 1
    return abs(box[2] - box[0] + box[3] - box[1] - float(sides.sum())) / 4 < 0.4 * zoom


def _traced(contrast: NDArray, box: list[int], zoom: int) -> _Piece:
    """Traces the outline at half height, unless another level fits the box closely.

    Where a soft edge ends is a convention, and the box follows that of the training labels. A loose
    box fits no level, so it does not move the outline.
    """
    level = _half_height(contrast[box[1] : box[3] : zoom, box[0] : box[2] : zoom])
    best = half = _piece(contrast, level, box)
    if half.fit > _GOOD_FIT and half.gap > 0 and _corners_meet(half, box, zoom):
        return half
    for share in _LOWER if half.gap > 0 else _HIGHER:
        if best.fit > _GOOD_FIT and abs(best.gap) < 0.15 * zoom:
            break
        piece = _piece(contrast, share * level, box)
        best = max(best, piece, key=lambda piece: piece.fit)
        if piece.gap * half.gap <= 0:
            break
    is_loose = best.gap > zoom * (0.6 if half.fit > _FAIR_FIT else 1)
    return half if is_loose else best


def _contrasts(crop: NDArray, box: list[int], zoom: int) -> Iterator[NDArray]:
    """Yields the crop's contrast for a bright, a dark and a mixed particle, the likeliest first."""
    ring = np.sort(np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]]))
    low, middle, high = ring[[len(ring) // 4, len(ring) // 2, len(ring) * 3 // 4]]
    inner = crop[box[1] : box[3] : zoom, box[0] : box[2] : zoom] - middle
    for is_bright in (True, False) if (inner * abs(inner)).sum() > 0 else (False, True):
        # Neighbours cover part of the ring, and stand out the same way.
        yield crop - low if is_bright else high - crop
    yield abs(crop - middle)


def crop_around(
    grey: NDArray, xyxy: NDArray, margin: float, flatten: Flatten | None
) -> tuple[NDArray, Window]:
    x1, y1, x2, y2 = xyxy.tolist()
    rows = slice(max(round(y1 - margin), 0), round(y2 + margin))
    window = rows, slice(max(round(x1 - margin), 0), round(x2 + margin))
    return flatten(grey[window], window) if flatten else grey[window], window


def particle_in(grey: NDArray, xyxy: NDArray, flatten: Flatten | None = None) -> Particle | None:
    """Traces the particle in a float32 picture."""
    x1, y1, x2, y2 = xyxy.tolist()
    side = max(x2 - x1, y2 - y1)
    crop, window = crop_around(grey, xyxy, 4 + 0.08 * side, flatten)
    left, top = window[1].start, window[0].start
    zoom = min(max(round(_WORKING_SIDE / max(side, 1)), 1), 4)
    box = [max(round(v * zoom), 0) for v in (x1 - left, y1 - top, x2 - left, y2 - top)]
    if min(box[2], zoom * crop.shape[1]) <= box[0] or min(box[3], zoom * len(crop)) <= box[1]:
        return None
    crop = cv2.GaussianBlur(crop, (0, 0), max(0.4, min(x2 - x1, y2 - y1) / 80))
    crop = cv2.resize(crop, None, fx=zoom, fy=zoom)
    best, best_contrast = _Piece(0, 0, None), crop
    for contrast in _contrasts(crop, box, zoom):
        if (piece := _traced(contrast, box, zoom)).fit > best.fit + 0.05:
            best, best_contrast = piece, contrast
        if best.fit > _FAIR_FIT:
            break
    if best.outline is None:
        return None
    reach = cv2.drawContours(np.zeros(crop.shape, np.uint8), [best.outline], 0, 1, cv2.FILLED)
    slack = round((1 + 0.03 * side) * zoom)
    near = tuple(slice(max(box[axis] - slack, 0), box[axis + 2] + slack) for axis in (1, 0))
    mask = np.zeros_like(reach)
    mask[near] = reach[near]
    return Particle(mask, reach, best_contrast, window, zoom, best.fit) if mask.any() else None
