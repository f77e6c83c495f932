"""Closed outlines as rows of points x + iy, all of one length, so that many are handled at once."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from specks.datasets.shapes import Mask, Polygons, Shape

POINTS = 96
_MOST_CORNERS = 64  # With more corners than this, an outline is smooth or a pixel staircase.


def as_complex(xy: NDArray) -> NDArray:
    return xy[..., 0] + 1j * xy[..., 1]


def as_xy(points: NDArray) -> NDArray:
    return np.stack([points.real, points.imag], -1)


def bounds(rings: NDArray) -> NDArray:
    x, y = rings.real, rings.imag
    return np.stack([x.min(-1), y.min(-1), x.max(-1), y.max(-1)], -1)


def swept(rings: NDArray) -> NDArray:
    """Returns the signed area of the triangle between the origin and each point's next edge."""
    return (rings.conj() * np.roll(rings, -1, -1)).imag / 2


def area(rings: NDArray) -> NDArray:
    """Returns each ring's area, which is positive if it runs clockwise as seen on screen."""
    return swept(rings - rings[..., :1]).sum(-1)


def ring_of(shape: Shape) -> NDArray:
    """Returns POINTS points clockwise around the shape, whose holes are filled."""
    if isinstance(shape, Mask):
        shape = Mask.of(ndimage.binary_fill_holes(shape.pixels), *shape.bounds[:2])
    elif len(shape.parts) > 1:
        shape = Polygons(tuple(p if area(as_complex(p)) > 0 else p[::-1] for p in shape.parts))
    corners = as_complex(shape.outline())
    closed = np.append(corners, corners[0])[:: 1 if area(corners) > 0 else -1]
    along = np.append(0, abs(np.diff(closed)).cumsum())
    kept = along[:-1] if len(corners) <= _MOST_CORNERS else along[:0]
    between = (np.arange(POINTS - len(kept)) + 0.5) * along[-1] / (POINTS - len(kept))
    return np.interp(np.sort(np.append(kept, between)), along, closed)


def evenly(rings: NDArray) -> NDArray:
    """Spaces the points of (n, k) rings evenly along them."""
    closed, (count, points) = np.c_[rings, rings[:, 0]], rings.shape
    along = np.c_[np.zeros(count), (abs(np.diff(closed)) + 1e-9).cumsum(1)]
    starts = 2 * np.arange(count)[:, None]  # One long row lets one call serve all rings.
    wanted, along = starts + np.arange(points) / points, starts + along / along[:, -1:]
    return np.interp(wanted, along.ravel(), closed.ravel()).astype(rings.dtype)


def _cut(rings: NDArray, inside: NDArray) -> NDArray:
    """Cuts off what lies beyond a straight line. `inside` is each point's distance within it."""
    is_in = inside >= 0
    is_placed, cut = is_in.copy(), rings.copy()
    for shift in (1, -1):
        row, point = (np.roll(is_in, shift, 1) & ~is_in).nonzero()
        outer, inner = (row, point), (row, (point - shift) % rings.shape[1])
        share = inside[outer] / (inside[outer] - inside[inner])
        cut[outer], is_placed[outer] = rings[outer] + share * (rings[inner] - rings[outer]), True
    # The other points beyond the line repeat the one before them.
    latest = np.maximum.accumulate(np.where(is_placed, np.arange(rings.shape[1]), -1), 1)
    return np.take_along_axis(cut, np.where(latest < 0, latest[:, -1:], latest), 1)


def clip(rings: NDArray, width: float, height: float) -> NDArray:
    """Cuts (n, k) rings to a picture. A ring that lies outside it is left with no area."""
    rings = rings.copy()
    for normal, offset in ((1, 0), (-1, width), (-1j, 0), (1j, height)):
        inside = (rings * normal).real + offset
        if (rows := (inside < 0).any(1)).any():
            rings[rows] = _cut(rings[rows], inside[rows])
    return rings
