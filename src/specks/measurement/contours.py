"""Finds the large, smooth, closed edges of a picture, which need not be round."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.measurement.silhouettes import sampled

_WORKING_SIDE = 256
_RADII = 0.1 * 1.2 ** np.arange(10)  # in shorter sides of the picture
_STARTS = 3  # for each radius
_RAYS = np.exp(2j * np.pi * np.arange(96) / 96).astype(np.complex64)
_REACH = 1.02 ** np.arange(-20, 21, dtype=np.float32)  # in radii
_MOVES = np.arange(-2, 3)  # A contour moves by this many steps from one ray to the next.
_STIFFNESS = 0.08
_LEAST_STRENGTH, _LEAST_SUPPORT = 0.25, 0.68  # This share of a contour must be this strong.
_APART_PX = 7
_RUN_IN = 32  # A path takes this many rays to forget where it began.


class Contour(NamedTuple):
    points: NDArray  # as x + iy

    @property
    def corners(self) -> NDArray:
        return np.c_[self.points.real, self.points.imag].astype(np.float32)

    @property
    def circle(self) -> NDArray:
        """The x, y and radius of the circle with the same centre and area."""
        own = cv2.moments(self.corners)
        area = own["m00"]
        return np.array([own["m10"] / area, own["m01"] / area, np.sqrt(area / np.pi)])

    @property
    def is_round(self) -> bool:
        x, y, radius = self.circle
        return bool(abs(self.points - complex(x, y)).std() < 0.025 * radius)

    def holds(self, xy: NDArray) -> NDArray:
        corners = self.corners
        return np.array([cv2.pointPolygonTest(corners, at, False) >= 0 for at in xy.tolist()], bool)


def _edges(picture: NDArray) -> NDArray:
    """Returns gradients as x + iy. A faint edge is nearly as long as a strong one, which is 1."""
    # Without its blurred copy, a picture loses its even shading and keeps its edges.
    detail = cv2.GaussianBlur(picture, (0, 0), 0.8) - cv2.GaussianBlur(picture, (0, 0), 3)
    slopes = cv2.Sobel(detail, -1, 1, 0) + 1j * cv2.Sobel(detail, -1, 0, 1)
    steepness = abs(slopes)
    usual = cv2.GaussianBlur(steepness, (0, 0), 4) + np.median(steepness)
    return slopes / (np.hypot(steepness, 2 * usual + 0.03 * np.ptp(picture)) + 1e-9)


def _likely_circles(edges: NDArray) -> tuple[NDArray, NDArray]:
    """Returns the centres and radii that most edges face."""
    doubled = edges**2  # With doubled angles, the two sides of a rim add up.
    cos, sin = (images.rescaled(own.copy(), 1 / 4) for own in (doubled.real, doubled.imag))
    centres, radii = [], []
    for radius in _RADII * min(cos.shape):
        steps = np.arange(-(reach := int(1.4 * radius) + 1), reach + 1)
        place = steps + 1j * steps[:, None]
        ring = np.exp(-(((abs(place) / radius - 1) / 0.18) ** 2) + 2j * np.angle(place))
        votes = cv2.filter2D(cos, -1, ring.real, borderType=cv2.BORDER_CONSTANT)
        votes += cv2.filter2D(sin, -1, ring.imag, borderType=cv2.BORDER_CONSTANT)
        y, x = np.nonzero(votes == cv2.dilate(votes, np.ones((5, 5))))
        best = votes[y, x].argsort()[-_STARTS:]
        centres += list(4 * (x[best] + 1j * y[best] + 0.5 + 0.5j))
        radii += [4 * radius] * len(best)
    return np.array(centres, np.complex64), np.array(radii, np.float32)


def _smoothed(rings: NDArray, sigma: float) -> NDArray:
    from scipy.ndimage import gaussian_filter1d  # SciPy is slow to import

    return gaussian_filter1d(rings, sigma, 1, mode="wrap")


def _best_paths(merits: NDArray) -> NDArray:
    """Picks a step on each ray of (starts, rays, steps), by dynamic programming."""
    rays, steps = np.arange(-_RUN_IN, len(_RAYS) + _RUN_IN) % len(_RAYS), np.arange(len(_REACH))
    origins = (steps[:, None] + _MOVES).clip(0, steps[-1])
    total, trail = np.zeros_like(merits[:, 0]), []
    for ray in rays:
        ways = total[:, origins] - _STIFFNESS * _MOVES**2
        trail.append(origins[steps, ways.argmax(2)])
        total = ways.max(2) + merits[:, ray]
    path = [total.argmax(1)]
    for came_from in trail[:0:-1]:
        path.append(came_from[np.arange(len(total)), path[-1]])
    return np.transpose(path[::-1][_RUN_IN:-_RUN_IN])


def _distinct(rings: NDArray, strengths: NDArray) -> Iterator[NDArray]:
    """Yields the rings that run along edges of their own, and not on pieces of better rings."""
    taken = np.full(1, np.inf, np.complex64)
    for row in np.argsort(-strengths.mean(1)):
        on_edge = strengths[row] > _LEAST_STRENGTH
        if on_edge.mean() < _LEAST_SUPPORT:
            continue
        is_own = abs(rings[row, :, None] - taken).min(1) > _APART_PX
        if is_own.mean() > 0.4 and on_edge[is_own].mean() >= _LEAST_SUPPORT:
            taken = np.r_[taken, rings[row]]
            yield rings[row]


def closed_contours(grey: NDArray) -> list[Contour]:
    """Finds those of a float32 picture that span a fifth of it or more, the clearest first."""
    zoom = min(_WORKING_SIDE / min(grey.shape), 1)
    edges = _edges(images.rescaled(grey, zoom))
    dx, dy = (np.pad(own[1:-1, 1:-1], 1) for own in (edges.real, edges.imag))

    def across(places: NDArray, normals: NDArray) -> NDArray:
        """How squarely the picture brightens along these normals."""
        own = (sampled(dx, places) + 1j * sampled(dy, places)) * normals.conj()
        return own.real - abs(own.imag) / 2

    # Each start is tried as a dark shape and as a bright one.
    centres, radii = (np.tile(own, 2) for own in _likely_circles(edges))
    signs = np.repeat(np.array([[1], [-1]], np.float32), len(radii) // 2, 0)
    rays = radii[:, None] * _RAYS
    merits = across(centres[:, None, None] + rays[..., None] * _REACH, (signs * _RAYS)[..., None])
    rings = centres[:, None] + rays * _smoothed(_REACH[_best_paths(merits)], 1.2)
    tangents = np.roll(rings, -1, 1) - np.roll(rings, 1, 1)
    strengths = across(rings, -1j * signs * tangents / abs(tangents))
    return [Contour(ring / zoom) for ring in _distinct(rings, strengths)]
