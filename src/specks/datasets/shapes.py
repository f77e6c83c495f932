"""The exact form of a labelled object, where its label gives more than an upright box.

Coordinates are pixels of the image as displayed. Pixel (x, y) spans x to x + 1 and y to y + 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Bounds = tuple[float, float, float, float]

_ELLIPSE_CORNERS = 64


@dataclass(frozen=True, slots=True, eq=False)
class Mask:
    """An object's pixels, which may have holes and several parts. Only its box is stored."""

    bounds: tuple[int, int, int, int]
    bits: NDArray  # The rows of `pixels`, packed.

    @classmethod
    def of(cls, pixels: NDArray, x: int = 0, y: int = 0) -> Self:
        """Make a mask of the true `pixels`, whose top left lies at (x, y) in the image."""
        pixels = pixels.astype(bool)
        left, top, width, height = cv2.boundingRect(np.ascontiguousarray(pixels, np.uint8))
        bits = np.packbits(pixels[top : top + height, left : left + width], axis=1)
        return cls((x + left, y + top, x + left + width, y + top + height), bits)

    @property
    def pixels(self) -> NDArray:
        """A boolean array that covers `bounds`."""
        return np.unpackbits(self.bits, axis=1, count=self.bounds[2] - self.bounds[0]).view(bool)

    @property
    def area(self) -> float:
        return float(np.bitwise_count(self.bits).sum())

    def draw(self, width: int, height: int, x: int = 0, y: int = 0) -> NDArray:
        """Return the boolean pixels of a window of the image, whose top left is at (x, y)."""
        canvas = np.zeros((height, width), bool)
        rows, columns = self.pixels.nonzero()
        rows, columns = rows + (self.bounds[1] - y), columns + (self.bounds[0] - x)
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        canvas[rows[inside], columns[inside]] = True
        return canvas

    def outline(self) -> NDArray:
        """Return one ring along the pixels' edges, which reaches parts and holes by thin cuts."""
        # OpenCV traces pixel centres. At twice the size, those round to the edges.
        doubled = self.pixels.repeat(2, 0).repeat(2, 1).view(np.uint8)
        contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        rings = [(contour[:, 0] + 1) // 2 + self.bounds[:2] for contour in contours]
        return _joined([ring[(ring != np.roll(ring, 1, 0)).any(1)] for ring in rings])


@dataclass(frozen=True, slots=True, eq=False)
class Polygons:
    """An object's outline, with a (corners, 2) array for each part. A turned box has 4 corners."""

    parts: tuple[NDArray, ...]

    @classmethod
    def of(cls, *parts: ArrayLike) -> Self:
        """Make an outline from parts given as points, or as x, y, x, y and so on."""
        return cls(tuple(np.array(part, float).reshape(-1, 2) for part in parts))

    @classmethod
    def turned_box(cls, x: float, y: float, width: float, height: float, radians: float) -> Self:
        """Make a box that is turned clockwise, as seen on screen, about its centre (x, y)."""
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)
        return cls.of(_turned(corners, radians) + np.array([x, y]))

    @classmethod
    def ellipse(cls, x: float, y: float, rx: float, ry: float, radians: float = 0) -> Self:
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
        points = np.c_[rx * np.cos(angles), ry * np.sin(angles)]
        return cls.of(_turned(points, radians) + np.array([x, y]))

    @property
    def bounds(self) -> Bounds:
        points = np.concatenate(self.parts)
        return (*points.min(0).tolist(), *points.max(0).tolist())

    @property
    def area(self) -> float:
        spokes = (part - part[0] for part in self.parts)
        return float(sum(abs(s[:-1, 0] @ s[1:, 1] - s[1:, 0] @ s[:-1, 1]) for s in spokes) / 2)

    def scaled(self, x: float, y: float) -> Self:
        return type(self)(tuple(part * (x, y) for part in self.parts))

    def draw(self, width: int, height: int, x: int = 0, y: int = 0) -> NDArray:
        """Return the pixels of a window at (x, y) whose centres lie inside."""
        # OpenCV's and Pillow's fills take in the whole border, which enlarges small objects.
        canvas = np.zeros((height, width), bool)
        for part in self.parts:
            start = part - (x + 0.5, y + 0.5)
            end, rows = np.roll(start, 1, 0), np.arange(height)[:, None]
            row, edge = ((start[:, 1] <= rows) != (end[:, 1] <= rows)).nonzero()
            (x1, y1), (x2, y2) = start[edge].T, end[edge].T
            column = np.ceil(x1 + (row - y1) * (x2 - x1) / (y2 - y1)).clip(0, width).astype(int)
            crossings = np.zeros((height, width + 1), bool)
            np.logical_xor.at(crossings, (row, column), True)
            canvas |= np.logical_xor.accumulate(crossings, axis=1)[:, :width]
        return canvas

    def outline(self) -> NDArray:
        """Return one ring, which reaches each further part by a thin cut."""
        return _joined(self.parts)


Shape = Polygons | Mask


def _turned(points: NDArray, radians: float) -> NDArray:
    cos, sin = np.cos(radians), np.sin(radians)
    return (points @ np.array([[cos, sin], [-sin, cos]])).round(9)


def _joined(rings: Sequence[NDArray]) -> NDArray:
    """Splice each ring in at the corner of the first that is nearest to it, there and back."""
    first, places, detours = rings[0], [], []
    for ring in rings[1:]:
        at = int(np.square(first - ring.mean(0)).sum(1).argmin())
        ring = np.roll(ring, -np.square(ring - first[at]).sum(1).argmin(), 0)
        detours.append(np.vstack([first[at], ring, ring[0]]))
        places += [at] * len(detours[-1])
    return np.insert(first, places, np.vstack(detours), 0) if detours else first


def combined(parts: Sequence[Shape], holes: Sequence[Shape], size: tuple[int, int]) -> Shape:
    """Unite the parts of one object, less the holes, in an image of this width and height."""
    if not holes and all(isinstance(part, Polygons) for part in parts):
        return Polygons(sum((part.parts for part in parts if isinstance(part, Polygons)), ()))
    bounds = np.array([part.bounds for part in parts]).clip(0, size * 2)
    x, y = bounds[:, :2].min(0).astype(int).tolist()
    width, height = (np.ceil(bounds[:, 2:].max(0)) - (x, y)).astype(int).tolist()
    pixels = np.zeros((height, width), bool)
    for part in parts:
        pixels |= part.draw(width, height, x, y)
    for hole in holes:
        pixels &= ~hole.draw(width, height, x, y)
    return Mask.of(pixels, x, y)
