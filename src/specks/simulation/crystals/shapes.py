"""The four forms, as polygons of known size around the origin."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

CLASS_NAMES = ("wire", "rod", "sheet", "jelly")
WIRE, ROD, SHEET, JELLY = range(4)


@dataclass(frozen=True, eq=False)
class Shape:
    form: int
    points: NDArray  # (n, 2), with pixel corners at whole numbers
    length: float
    width: float

    @property
    def xyxy(self) -> NDArray:
        return np.r_[self.points.min(0), self.points.max(0)]

    @property
    def area(self) -> float:
        return cv2.contourArea(self.points.astype(np.float32))

    def moved(self, by: NDArray) -> Shape:
        return replace(self, points=self.points + by)


def _directions(angles: NDArray) -> NDArray:
    return np.c_[np.cos(angles), np.sin(angles)]


def _wire(length: float, width: float, rng: np.random.Generator) -> NDArray:
    along = np.linspace(-0.5, 0.5, 24)
    heading = rng.uniform(0.7, 2.0) * along + rng.uniform(-1.5, 1.5) * along**2
    middle = np.r_[[[0, 0]], _directions((heading[1:] + heading[:-1]) / 2).cumsum(0)] * length / 23
    across = _directions(heading + np.pi / 2) * width / 2
    return np.r_[middle + across, (middle - across)[::-1]]


def _sheet(length: float, rng: np.random.Generator) -> NDArray:
    corners = rng.choice([4, 4, 5, 6])
    angles = (np.arange(corners) + 0.5 + rng.uniform(-0.15, 0.15, corners)) * 2 * np.pi / corners
    return _directions(angles) * [1, rng.uniform(0.6, 0.95)] * length / 2


def _jelly(length: float, rng: np.random.Generator) -> NDArray:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    lobes = sum(rng.uniform(0.03, 0.1) * np.cos(n * angles + rng.uniform(0, 7)) for n in (2, 3, 4))
    return _directions(angles) * (1 + np.reshape(lobes, (-1, 1))) * length / 2.3


def grow(form: int, size: float, rng: np.random.Generator) -> Shape:
    """Makes a crystal at a random angle. `size` is about 1, and scales its length."""
    length = (52, 34, 34, 52)[form] * size * np.exp(rng.normal(0, 0.15))
    if form == WIRE:
        points = _wire(length, width := rng.uniform(2.6, 3.6), rng)
    elif form == ROD:
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        points = corners * [length / 2, rng.uniform(3, 4.5)]
    else:
        points = _sheet(length, rng) if form == SHEET else _jelly(length, rng)
    if form != WIRE:  # The true sizes are the largest and the smallest Feret diameter.
        spans = np.ptp(points @ _directions(np.linspace(0, np.pi, 1800)).T, axis=0)
        length, width = spans.max(), spans.min()
    cos, sin = _directions(rng.uniform(0, 2 * np.pi, 1))[0]
    points = points @ np.array([[cos, sin], [-sin, cos]])
    return Shape(form, points - (points.min(0) + points.max(0)) / 2, float(length), float(width))
