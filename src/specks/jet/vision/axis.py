"""Finds the line that a jet runs along, and the point on it where the jet starts."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.jet.vision.reading import DIRECTIONS, Direction
from specks.measurement.silhouettes import WET, Backlit, Silhouettes, as_places, sampled

# Light is sampled at these offsets, in drop diameters. Only a nozzle covers the outer two.
_LANES = np.array([-0.56, *np.linspace(-0.3, 0.3, 11), 0.56])
_NOZZLE_SHADE, _GLASS_SHADE = 0.6, 0.75  # at most this share of the light passes


def heading_of(direction: Direction) -> float:
    return DIRECTIONS.index(direction) * math.pi / 2


def direction_of(heading: float) -> Direction:
    return DIRECTIONS[round(2 * heading / math.pi) % 4]


def tilt_deg(heading: float) -> float:
    """Returns the heading's angle clockwise from the nearest of the four directions."""
    return (math.degrees(heading) + 45) % 90 - 45


def slope_of(along: NDArray, values: NDArray) -> float:
    """Returns the median slope between points half the list apart, which ignores an outlier."""
    lag = (len(along) + 1) // 2
    rises, runs = values[lag:] - values[:-lag], along[lag:] - along[:-lag]
    return median((rises / np.maximum(runs, 1e-6)).tolist())


def line_through(points: NDArray) -> float:
    """Returns the heading of a line through the points. It may point either way along it."""
    is_tall = int(np.ptp(points[:, 1]) > np.ptp(points[:, 0]))
    ordered = points[points[:, is_tall].argsort()]
    tilt = math.atan(slope_of(ordered[:, is_tall], ordered[:, 1 - is_tall]))
    return math.pi / 2 - tilt if is_tall else tilt


@dataclass(eq=False)
class Axis:
    """The line through the drops at `centres`. Positions along it count from the first drop."""

    scene: Backlit
    bodies: Silhouettes
    ink: float
    centres: NDArray
    heading: float

    def __post_init__(self) -> None:
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        self.axes = np.array([[cos, sin], [-sin, cos]])  # along, and across
        along, across = self.axes @ self.centres.T
        self.anchor = np.array([along.min(), median(across.tolist())]) @ self.axes
        self.along, self.across = self.place(self.bodies.points)
        self.first, self.last = self.bodies.extents(self.along)
        left, right = self.bodies.extents(self.across)
        self.is_on_line = (left < 0.3 * self.scene.size) & (right > -0.3 * self.scene.size)
        # Find where the line enters the frame and where it leaves.
        steps = np.where(np.abs(self.axes[0]) < 1e-9, 1e-9, self.axes[0])
        limits = (np.array([(0, 0), self.scene.picture.shape[::-1]]) - self.anchor) / steps
        self.entry, self.exit = float(limits.min(0).max()), float(limits.max(0).min())

    def place(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Returns how far along the axis and how far across it the points lie."""
        turned = (as_places(points) - complex(*self.anchor)) * complex(*self.axes[:, 0])
        return turned.real.astype(float), turned.imag.astype(float)

    def _light(self, along: NDArray | float, across: NDArray) -> NDArray:
        places = (along + 1j * across) * complex(*self.axes[0]) + complex(*self.anchor)
        return sampled(self.scene.picture, places)

    @cached_property
    def _upstream(self) -> tuple[NDArray, NDArray]:
        """Returns the light beside and on the axis, from the frame's edge to the first drop."""
        along = self.entry + 0.5 + np.arange(max(-self.entry, 1))
        light = self._light(along, _LANES[:, None] * self.scene.size)
        return np.maximum(light[0], light[-1]), light[1:-1].T

    @cached_property
    def nozzle(self) -> float | None:
        """The position of the nozzle's face, or None if that is out of view."""
        face, foot = self._face(), self._foot()
        is_past = foot is not None and (face is None or foot > face + 0.3 * self.scene.size)
        return foot if is_past else face

    def _foot(self) -> float | None:
        """Returns where a long jet leaves a dim region, such as clear glass with no dark face."""
        size, (beside, on_axis) = round(self.scene.size), self._upstream
        is_long = self.is_on_line & (self.last - self.first > 5 * size) & (self.first < 0)
        foot = float(self.first[is_long].min(initial=0))
        if not 4 < (row := round(foot - self.entry)) < len(beside) - 4:
            return None
        behind, ahead = on_axis[max(row - size, 0) : row - 2], beside[row + 2 : row + size]
        return foot if behind.mean() < _GLASS_SHADE * ahead.mean() else None

    def _face(self) -> float | None:
        """Returns the end of the last dark region upstream that is wider than the drops."""
        beside, size = self._upstream[0], round(self.scene.size)
        reach, rows = max(size // 4, 2), np.arange(max(len(beside) - size // 3, 0))
        behind = beside[np.maximum(rows - reach, 0)]
        ahead = beside[np.minimum(rows + reach, len(beside) - 1)]
        is_step = (behind < _NOZZLE_SHADE * ahead) & (ahead > 0.2 * self.scene.brightest)
        if not (steps := np.flatnonzero(is_step)).size:
            return None
        low, high = max(steps[-1] - 3 * reach, 0), steps[-1] + reach
        face = low + int(np.diff(beside[low : high + 1]).argmax())
        if np.median(beside[max(face - size, 0) : face + 1]) > _NOZZLE_SHADE * beside[face:].max():
            return None  # It is too short for a nozzle, so it is a stain or a drop.
        rise = np.diff(beside)[max(face - 2, 0) : face + 3].clip(0)
        middle = rise @ np.arange(len(rise)) / max(rise.sum(), 1e-6)
        return self.entry + max(face - 2, 0) + 1 + float(middle)

    @property
    def origin(self) -> float:
        return self.entry if self.nozzle is None else self.nozzle

    @cached_property
    def root(self) -> int | None:
        """The body on the axis that reaches back to the nozzle or the frame's edge, if any."""
        size, origin = self.scene.size, self.origin
        is_near = self.is_on_line & (self.first < origin + 0.7 * size)
        is_near &= self.last > origin + 0.5 * size
        if not (near := np.flatnonzero(is_near)).size:
            return None
        body = int(near[self.last[near].argmax()])
        if self.nozzle is None:
            return body if self.bodies.is_cut[body] else None
        # The nozzle's shade cuts the outline short, so the gap itself must be checked for liquid.
        between = slice(*(max(round(at - self.entry), 0) for at in (origin + 2, self.first[body])))
        beside, on_axis = (light[between] for light in self._upstream)
        return body if (on_axis.min(1) < (1 - 0.7 * WET * self.ink) * beside).all() else None

    def nozzle_width(self) -> float | None:
        """Measures the nozzle's outer width just behind its face, if both sides are in view."""
        if self.nozzle is None:
            return None
        reach, depth = max(self.scene.picture.shape), min(3, self.nozzle - self.entry - 0.5)
        across = np.arange(-reach, reach + 1)[:, None]
        behind, ahead = (
            cv2.blur(self._light(self.nozzle + shift, across), (1, 3))[:, 0]
            for shift in (-depth, self.scene.size)
        )
        # The reference light is taken from beside the jet, since the jet darkens the middle.
        ahead = cv2.dilate(ahead[:, None], np.ones((2 * round(self.scene.size) + 1, 1)))[:, 0]
        passed = behind / np.maximum(ahead, 1e-6)
        level = (1 + float(passed[reach - 2 : reach + 3].mean())) / 2
        sides = []
        for side in (passed[reach:], passed[reach::-1]):
            if not (edge := int((side > level).argmax())):
                return None
            sides.append(edge - (side[edge] - level) / (side[edge] - side[edge - 1]))
        return float(sum(sides))
