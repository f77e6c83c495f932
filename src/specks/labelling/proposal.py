"""From one click to the outline of the object under it, by the pixels alone."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.datasets.shapes import Mask

_WORKING_SIDE = 128
_WINDOW_OBJECTS = 3.5  # A window is this many objects wide.
_UNKNOWN_SIZES = 12, 24, 48, 96, 192, 384
_LEVELS = np.linspace(0.15, 0.85, 8)
_LEAST_AREA = 40  # in working pixels
_SIZE_TOLERANCE = 0.6  # as a natural logarithm


def _region_at(mask: NDArray, seed: tuple[int, int]) -> NDArray | None:
    """Returns the seed's connected region with its holes filled, unless that is the background."""
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        if cv2.pointPolygonTest(contour, seed, False) >= 0:
            return cv2.drawContours(np.zeros_like(mask), [contour], 0, 1, cv2.FILLED)
    return None


def _regions(window: NDArray, seed: tuple[int, int]) -> Iterator[NDArray]:
    """Yields what is like the seed, or unlike the background, each also parted from neighbours."""
    own, usual = cv2.blur(window, (5, 5))[seed[::-1]], np.median(window, (0, 1))
    if not (direction := np.atleast_1d(own - usual)).any():
        return
    along = np.atleast_3d(window - usual) @ direction / (direction @ direction)
    apart = np.linalg.norm(np.atleast_3d(window - own), axis=2)
    for likeness in along, 1 - apart / max(np.percentile(apart, 90), 1e-6):
        for level in _LEVELS:
            if (region := _region_at((likeness > level).view(np.uint8), seed)) is None:
                continue
            yield region
            # Objects that touch meet in a neck, which is thinner than they are.
            depth = cv2.distanceTransform(region, cv2.DIST_L2, 3)
            neck = 0.8 * depth[seed[::-1]]
            if neck > 2 and (core := _region_at((depth > neck).view(np.uint8), seed)) is not None:
                yield region * (cv2.distanceTransform(1 - core, cv2.DIST_L2, 3) <= neck + 1)


def _merit(region: NDArray, edges: NDArray) -> float:
    """An object has a strong edge all round, and is compact."""
    contours = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    contour = max(contours, key=len)
    if (area := cv2.contourArea(contour)) < _LEAST_AREA:
        return 0
    x, y = contour[:, 0].T
    at_rim = (x == 0) | (y == 0) | (x == region.shape[1] - 1) | (y == len(region) - 1)
    solidity = area / cv2.contourArea(cv2.convexHull(contour))
    return float(np.sqrt(edges[y, x] * ~at_rim).mean() ** 2 * solidity**2)


def outline_at(pixels: NDArray, x: float, y: float, size: float | None = None) -> NDArray | None:
    """Returns the (corners, 2) outline at a point. `size` is the long side of like objects."""
    best, outline = 0.0, None
    for side in [size] if size else _UNKNOWN_SIZES:
        reach = max(round(side * _WINDOW_OBJECTS / 2), 4)
        left, top = max(int(x) - reach, 0), max(int(y) - reach, 0)
        window: NDArray = pixels[top : int(y) + reach + 1, left : int(x) + reach + 1].astype(
            np.float32
        )
        if min(window.shape[:2]) < 3:
            return None
        zoom = _WORKING_SIDE / max(window.shape[:2])
        shape = np.maximum(np.round(np.array(window.shape[1::-1]) * zoom), 3).astype(int)
        zooms = shape / window.shape[1::-1]
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        window = cv2.resize(window, shape.tolist(), interpolation=method)
        window = cv2.GaussianBlur(window, (0, 0), 1)
        slopes = np.dstack([cv2.Sobel(window, -1, 1, 0), cv2.Sobel(window, -1, 0, 1)])
        # Enlarging flattens an edge, which must not count against a small object.
        edges = np.linalg.norm(slopes, axis=2) * max(zoom, 1) ** 0.5
        seed = tuple(np.minimum((x - left, y - top) * zooms, shape - 1).astype(int).tolist())
        for region in _regions(window, seed):
            length = max(cv2.boundingRect(region)[2:]) / zoom
            likely = np.exp(-((np.log(length / side) / _SIZE_TOLERANCE) ** 2) / 2)
            if (merit := _merit(region, edges) * likely) > best:
                ring = cv2.approxPolyDP(Mask.of(region).outline().astype(np.float32), 0.9, True)
                best, outline = merit, ring[:, 0] / zooms + (left, top)
    return outline
