"""The shapes that an object may have, given only its box. Points are x + iy in the unit square.

A tight box says much: the object meets all four sides. Stretching keeps an ellipse an ellipse and
an arc smooth, so one set of shapes in the unit square serves boxes of every size.
"""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

_POINTS = 48


def in_box(unit: NDArray, xyxy: NDArray) -> NDArray:
    x1, y1, x2, y2 = xyxy.tolist()
    return x1 + unit.real * (x2 - x1) + 1j * (y1 + unit.imag * (y2 - y1))


def in_unit_square(places: NDArray) -> NDArray:
    """Stretches each row of points so that it meets all four sides."""
    x, y = (axis - axis.min(-1, keepdims=True) for axis in (places.real, places.imag))
    return x / (x.max(-1, keepdims=True) + 1e-9) + 1j * y / (y.max(-1, keepdims=True) + 1e-9)


def normals(tangents: NDArray) -> NDArray:
    """These point out of an outline that runs clockwise as displayed."""
    return -1j * tangents / (abs(tangents) + 1e-9)


def smoothed(rows: NDArray, sigma: float) -> NDArray:
    """Blurs each column of a float32 array that has a row for each point of a shape."""
    return cv2.GaussianBlur(rows, (1, 0), 0, sigmaY=sigma)


def _evenly_spaced(ring: NDArray) -> NDArray:
    way = np.r_[0, abs(np.diff(ring)).cumsum()]
    return np.interp(np.arange(_POINTS) * way[-1] / _POINTS, way, ring)


@cache
def blobs() -> NDArray:
    """Returns closed outlines, clockwise as displayed: a circle, ellipses and rounded bars."""
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 721))
    square = turn / (turn.real**6 + turn.imag**6) ** (1 / 6)
    slender = 1.25, 1.6, 2.1, 2.8, 3.7, 5, 7
    shapes = [(turn, 1, 0)] + [(turn, ratio, tilt) for ratio in slender[:5] for tilt in (45, 135)]
    shapes += [(square, 1, tilt) for tilt in range(0, 90, 15)]
    shapes += [(square, ratio, tilt) for ratio in slender for tilt in (20, 45, 70, 110, 135, 160)]
    rings = [(s.real + 1j * s.imag / r) * np.exp(1j * np.radians(t)) for s, r, t in shapes]
    return np.array([_evenly_spaced(in_unit_square(ring)) for ring in rings], np.complex64)


@cache
def arcs() -> NDArray:
    """Returns the midlines of wires: straight, bent by up to half a turn, or slightly S-shaped."""
    along = np.linspace(-0.5, 0.5, _POINTS)
    tilts = np.radians(np.arange(5, 360, 10))[:, None]
    headings = [np.radians([[45], [135]]) + 0 * along]
    headings += [
        tilts + bend * along + twist * along**2
        for bend in (0.4, 0.9, 1.5, 2.2, 3)
        for twist in (-2, 0, 2)
    ]
    lines = np.exp(1j * np.concatenate(headings)).cumsum(1)
    return in_unit_square(lines).astype(np.complex64)
