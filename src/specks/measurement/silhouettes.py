"""Traces dark bodies against a backlight, to a fraction of a pixel."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes, images

# A body holds together down to this share of the ink's shadow, so that a thin neck is no gap.
WET = 0.33
# An edge is sampled this many pixels inwards of the rough outline, most densely where it is sharp.
_DEPTHS = np.array([-2, -1.3, -0.6, 0.1, 0.8, 1.6, 2.5, 3.5, 4.7, 6.2, 8, 11, 15, 20], np.float32)
_LEAST_POINTS = 5
_UNSURE = 0.015  # This is the relative error of a depth that comes from the steepest point.
_REMAP_LIMIT = 32_000
_AROUND = np.exp(2j * np.pi * (np.arange(12) + 0.5) / 12)
_RINGS = np.outer([0.25, 1.5], _AROUND)[:, None]  # a near and a far one, in sizes from a box
_LEAST_LIGHT = 0.25
# The first share is for a small body, which fits into a nozzle's shade. The second is for the rest.
_LEAST_LIGHT_NEARBY = 0.5, 0.63


def sampled(picture: NDArray, places: NDArray) -> NDArray:
    """Interpolates the picture at places given as x + iy. Pixel corners are at whole numbers."""
    pairs = np.subtract(places, 0.5 + 0.5j, dtype=np.complex64).reshape(1, -1, 1).view(np.float32)
    parts = (pairs[:, at : at + _REMAP_LIMIT] for at in range(0, places.size, _REMAP_LIMIT))
    how: dict[str, Any] = {"interpolation": cv2.INTER_LINEAR, "borderMode": cv2.BORDER_REPLICATE}
    values = [cv2.remap(picture, part, None, **how)[0] for part in parts]
    return np.concatenate(values).reshape(places.shape)


def as_places(points: NDArray) -> NDArray:
    """Turns rows of x and y into x + iy, on which NumPy is several times as fast."""
    return np.ascontiguousarray(points, np.float32).view(np.complex64)[..., 0]


class Backlit:
    """Holds a float32 picture, and its backlight with bodies up to about `size` across removed.

    The picture is smoothed against noise, unless it `is_reduced`, which has done that already.
    """

    def __init__(self, picture: NDArray, size: float, is_reduced: bool = False) -> None:
        self.picture = picture if is_reduced else cv2.GaussianBlur(picture, (3, 3), 0)
        self.size = size
        self.cell = 2 ** max(round(math.log2(min(size, min(picture.shape)) / 6)), 0)
        self._coarse = images.rescaled(self.picture, 1 / self.cell)
        # With a margin, what is wide and touches the frame's edge stays part of the background.
        reach = math.ceil(1.1 * size / self.cell)
        padded = cv2.copyMakeBorder(self._coarse, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
        closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((2 * reach + 1,) * 2, np.uint8))
        light = closed[reach:-reach, reach:-reach]
        self.brightest = max(float(light.max()), 1e-6)
        self.light = np.maximum(light, 0.02 * self.brightest)

    @cached_property
    def coarse_shadow(self) -> NDArray:
        return 1 - self._coarse / self.light

    def is_in_the_light(self, xyxy: NDArray) -> NDArray:
        """Tells whether backlight surrounds two thirds of each box. In a nozzle it does not."""
        half = boxes.sides(xyxy) / 2
        oval = half[:, :1] * _AROUND.real + 1j * half[:, 1:] * _AROUND.imag
        near, far = sampled(
            self.picture, as_places(xyxy[:, :2] + half)[:, None] + oval + self.size * _RINGS
        )
        share = np.where(half.min(1) < 0.3 * self.size, *_LEAST_LIGHT_NEARBY)
        least = np.maximum(_LEAST_LIGHT * self.brightest, share * far.max(1))
        return np.sort(near)[:, len(_AROUND) // 3] > least

    def darkest_in(self, xyxy: NDArray) -> NDArray:
        """Returns the deepest shadow in each box."""
        shadow, cells = self.coarse_shadow, (xyxy / self.cell).astype(int).tolist()
        patches = (shadow[y1 : y2 + 1, x1 : x2 + 1] for x1, y1, x2, y2 in cells)
        return np.array([patch.max(initial=0) for patch in patches])

    def light_at(self, xyxy: NDArray) -> float:
        """Returns the mean backlight behind the boxes."""
        x, y = (boxes.centres(xyxy) / self.cell).astype(int).T
        height, width = self.light.shape
        return float(self.light[np.minimum(y, height - 1), np.minimum(x, width - 1)].sum()) / len(x)

    def shadow_around(self, xyxy: list[float]) -> NDArray:
        """Returns the share of light that each pixel in and near a box lacks, against the rim."""
        margin = 2 + 0.3 * min(xyxy[2] - xyxy[0], xyxy[3] - xyxy[1])
        x1, y1 = (max(round(value - margin), 0) for value in xyxy[:2])
        x2, y2 = (round(value + margin) for value in xyxy[2:])
        patch = self.picture[y1 : y2 + 1, x1 : x2 + 1]
        if not patch.size:
            return np.zeros((1, 1))
        rim = np.sort(np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]]))
        return 1 - patch / max(float(rim[len(rim) * 3 // 5]), 0.02 * self.brightest)

    def wet(self, ink: float) -> NDArray:
        """Masks the pixels that are darker than their surroundings, but not noise in shade."""
        light = cv2.erode(self.light, None)
        limit = light - WET * ink * np.maximum(light, 0.4 * self.brightest)
        return cv2.compare(self.picture, cv2.resize(limit, self.picture.shape[::-1]), cv2.CMP_LT)


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """Holds closed outlines end to end. A glint inside an outline is part of its body."""

    points: NDArray  # (p, 2)
    owner: NDArray  # (p,): the body of each point
    following: NDArray  # (p,): the next point of the same outline
    starts: NDArray  # (n,): the first point of each body
    darkness: NDArray  # (n,): the share of light that it stops
    blur: NDArray  # (n,): of its edge, as a Gaussian's sigma
    is_cut: NDArray  # (n,): by the frame's edge

    def __len__(self) -> int:
        return len(self.starts)

    def outline(self, body: int) -> slice:
        """Returns the rows of `points` that belong to a body."""
        return (
            slice(*self.starts[body : body + 2])
            if body + 1 < len(self)
            else slice(self.starts[body], None)
        )

    def extents(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """Takes a value for each point, and returns each body's least and greatest."""
        return np.minimum.reduceat(values, self.starts), np.maximum.reduceat(values, self.starts)

    @cached_property
    def xyxy(self) -> NDArray:
        return np.hstack(self.extents(self.points))


def _full_depth(edges: NDArray, depths: NDArray) -> NDArray:
    """Estimates how dark each body is from `edges`, its shadow in shape (depths, bodies).

    Blur carries a large glint's light into the rim, which then never gets fully dark. The edge is
    still steepest where the shadow is half as deep as it would have been.
    """
    deepest, body = edges.max(0), np.arange(edges.shape[1])
    middles = (depths[1:] + depths[:-1]) / 2
    slopes = np.diff(edges, axis=0) / np.diff(depths)[:, None]
    near = slopes.argmax(0).clip(1, len(slopes) - 2) + np.array([[-1], [0], [1]])
    x, y = middles[near], np.log(np.maximum(slopes[near, body], 1e-4))
    before, after = np.diff(y, axis=0) / np.diff(x, axis=0)
    share = (before / np.maximum(before - after, 1e-6)).clip(0, 1)
    steepest = (x[0] + x[1] + share * (x[2] - x[0])) / 2  # the top of a Gaussian through them
    half = edges[near[1], body] + slopes[near[1], body] * (steepest - depths[near[1]])
    # The depth needs no correction if there is no glint, or if the shadow levels off before it.
    most_lost = np.minimum(0.5 * (deepest - edges[-1]), 1.6 * (deepest - np.sort(edges, 0)[-3]))
    return (2 * half - _UNSURE * deepest).clip(deepest, deepest + most_lost)


def trace(scene: Backlit, ink: float) -> Silhouettes | None:
    """Traces each edge where the body's shadow is half as deep. `ink` is a full shadow's depth."""
    found = cv2.findContours(scene.wet(ink), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not (contours := [contour for contour in found if len(contour) >= _LEAST_POINTS]):
        return None
    counts, pixels = np.array(list(map(len, contours))), np.concatenate(contours)[:, 0]
    starts, owner = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
    following, before = np.arange(1, len(pixels) + 1), np.arange(-1, len(pixels) - 1)
    following[starts + counts - 1], before[starts] = starts, starts + counts - 1
    rough = as_places(pixels) + (0.5 + 0.5j)
    tangent = rough[following[following]] - rough[before[before]]
    inward = -1j * tangent * (1 / np.maximum(np.abs(tangent), 0.1))

    depths = _DEPTHS[: max(_DEPTHS.searchsorted(0.45 * scene.size), 7)]
    steps = np.append(np.float32(-3 - 0.12 * scene.size), depths)
    seen = sampled(scene.picture, rough + inward * steps[:, None])
    shadow = 1 - seen / sampled(scene.light, rough * (1 / scene.cell))
    outside, shadow = shadow[0], shadow[1:]

    def mean(values: NDArray, weights: NDArray) -> NDArray:
        total = np.add.reduceat(weights, starts, dtype=np.float32)
        return np.add.reduceat(values * weights, starts, -1) / np.maximum(total, 1e-6)

    # Levels come from a body's mean edge, because the deepest of noisy samples is too deep.
    peak = shadow.max(0)
    is_open = np.abs(outside) < WET * ink / 2  # This is False beside a nozzle or a neighbour.
    is_solid = peak > 0.75 * np.maximum.reduceat(peak, starts)[owner]
    clear, weights = mean(outside, is_open), is_solid * (is_open + np.float32(0.001))
    deep = _full_depth(mean(shadow, weights) - clear, depths) + clear
    darkness = (deep - clear) / (1 - clear)
    # A thread that is thinner than the blur never gets half as dark.
    level = np.minimum(((deep + clear) / 2)[owner], 0.85 * peak)
    after, every = np.maximum((shadow >= level).argmax(0), 1), np.arange(len(rough))
    low, rise = shadow[after - 1, every], shadow[after, every] - shadow[after - 1, every]
    gap = np.diff(depths)[after - 1]
    depth = depths[after - 1] + gap * ((level - low) / np.maximum(rise, 1e-6)).clip(0, 1)
    slope = np.maximum(mean(rise / gap, weights), 1e-3)
    blur = np.minimum((deep - clear) / slope / math.sqrt(2 * math.pi), scene.size / 4)

    size = scene.picture.shape[::-1]
    low, high = np.minimum.reduceat(pixels, starts), np.maximum.reduceat(pixels, starts)
    is_cut = ((low == 0) | (high + 1 == size)).any(1)
    points = (rough + inward * depth)[:, None].view(np.float32)
    for column, limit in zip(points.T, size, strict=True):
        column.clip(0, limit, column)
    return Silhouettes(points, owner, following, starts, darkness, blur, is_cut)
