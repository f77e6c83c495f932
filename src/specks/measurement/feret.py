"""Measures the size of a particle from its outline."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_CORNERS = np.ones((2, 2), np.uint8)
_SLENDER, _BENT_SOLIDITY = 5, 0.8
_STAIRS_PX = 1.0  # Steps this small come from the pixels, and add nothing to a perimeter.
_END_WIDTHS = 0.8  # A square end adds one width to a perimeter, and a round end 0.57 of one.


class Size(NamedTuple):
    length: float
    width: float
    area: float
    angle: float  # of the long axis: degrees anticlockwise from the x axis as displayed, 0 to 180
    is_curved: bool


def corner_outline(mask: NDArray) -> NDArray:
    """Returns the (n, 2) pixel corners around the mask's largest piece."""
    corners = cv2.dilate(cv2.copyMakeBorder(mask, 0, 1, 0, 1, cv2.BORDER_CONSTANT), _CORNERS)
    pieces = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return max(pieces, key=cv2.contourArea)[:, 0]


def feret_diameters(hull: NDArray) -> tuple[float, float]:
    """Returns the largest and the smallest caliper distance across a convex polygon."""
    points = hull[:, 0] + 1j * hull[:, 1]
    chords = points[:, None] - points
    sides = np.append(chords.diagonal(1), chords[-1, 0])
    heights = (chords * np.conj(np.sign(sides))[:, None]).imag
    return float(abs(chords).max()), float(abs(heights).max(1).min())


def size_of(outline: NDArray, area: float | None = None) -> Size:
    """Measures the Feret diameters of an (n, 2) outline. A mask knows its `area` more exactly.

    These are no size for a curved wire. That gets the length of its midline and its mean thickness,
    from a ribbon with the same area and perimeter.
    """
    outline = (outline - outline[0]).astype(np.float32)
    hull, moments = cv2.convexHull(outline)[:, 0], cv2.moments(outline)
    area = area or moments["m00"]
    length, width = feret_diameters(hull)
    is_curved = False
    if 0 < moments["m00"] < _BENT_SOLIDITY * cv2.contourArea(hull):
        quarter = cv2.arcLength(cv2.approxPolyDP(outline, _STAIRS_PX, True), True) / 4
        midline = quarter + math.sqrt(max(quarter**2 - _END_WIDTHS * area, 0))
        if is_curved := midline**2 > _SLENDER * area and width > 1.5 * area / midline:
            length, width = midline, area / midline
    angle = math.degrees(math.atan2(-2 * moments["mu11"], moments["mu20"] - moments["mu02"])) / 2
    return Size(length, width, area, angle % 180, is_curved)
