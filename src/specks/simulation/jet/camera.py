"""Renders a strobe frame of liquid against a backlight, and gives the boxes of its drops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.simulation.jet.liquid import SUBROWS, Liquid

_LEAST_VISIBLE = 0.4  # of a drop's volume


class Placement(NamedTuple):
    size: tuple[int, int]
    nozzle: tuple[float, float]  # x and y of the orifice
    heading: float  # radians, from the x axis towards the y axis

    @property
    def axes(self) -> NDArray:
        """Two unit vectors as rows: one across the jet, and one along it."""
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        return np.array([[sin, -cos], [cos, sin]])

    def grid(self) -> tuple[NDArray, NDArray]:
        """Returns how far along and across the jet each pixel lies."""
        x, y = np.meshgrid(
            *(np.arange(n) + 0.5 - o for n, o in zip(self.size, self.nozzle, strict=True))
        )
        across, along = (x * row[0] + y * row[1] for row in self.axes)
        return along, across


@dataclass(frozen=True)
class Optics:
    ink: float  # the share of light that liquid stops
    glint: float  # the share that it lets through again where it is flat, as a lens does
    glint_size: float  # as a share of the radius
    streak: float  # the same for threads, against drops
    blur: float
    noise: float  # in grey levels
    halo: float = 0  # the bright fringe of a slightly defocused edge

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        least, most = (0.7, 0.2, 0.12, 0, 0.5, 1.5), (0.95, 0.95, 0.3, 0.6, 1.3, 5)
        return cls(*rng.uniform(least, most).tolist())


class DropLabels(NamedTuple):
    xyxy: NDArray
    class_id: NDArray
    volume: NDArray  # cubic pixels
    is_whole: NDArray


def _in_view(liquid: Liquid, placement: Placement) -> DropLabels:
    """Labels the drops in view, and erases slivers at the edge, which would confuse training."""
    rows = []
    for class_id, part, volume in liquid.parts:
        radius, shift, along = liquid.radius[part], liquid.shift[part], liquid.along[part]
        left, middle, right = (
            np.c_[shift + side * radius, along] @ placement.axes + placement.nozzle
            for side in (-1, 0, 1)
        )
        is_seen = ((middle >= 0) & (middle <= placement.size)).all(1)
        if np.square(radius[is_seen]).sum() <= _LEAST_VISIBLE * np.square(radius).sum():
            radius *= along < liquid.attached
            continue
        outline = np.r_[left, right]
        seen = outline[np.tile(is_seen, 2)]
        is_whole = ((outline > 0) & (outline < placement.size)).all()
        rows.append((*seen.min(0) - 0.06, *seen.max(0) + 0.06, class_id, volume, is_whole))
    table = np.array(rows, float).reshape(-1, 7)
    xyxy = boxes.clip(table[:, :4], *placement.size)
    return DropLabels(xyxy, table[:, 4].astype(int), table[:, 5], table[:, 6] > 0)


def _shadow(liquid: Liquid, placement: Placement, optics: Optics) -> NDArray:
    half = math.ceil((liquid.radius + np.abs(liquid.shift)).max()) + 2
    radius, shift, slope = (
        values.astype(np.float32)[:, None]
        for values in (liquid.radius, liquid.shift, np.gradient(liquid.radius) * SUBROWS)
    )
    offset = np.arange(-half, half, dtype=np.float32) + 0.5 - shift
    covered = np.minimum(radius - np.abs(offset) + 0.5, 2 * radius).clip(0, 1)
    tilt = np.hypot(offset / np.maximum(radius, 0.1), slope) / optics.glint_size
    strength = np.interp(radius / max(radius.max(), 1), (0.6, 0.9), (optics.streak, 1))
    lit = optics.glint * strength.astype(np.float32) * np.exp(-(np.minimum(tilt, 3) ** 4))
    strip = (covered * (optics.ink - lit)).reshape(-1, SUBROWS, 2 * half).mean(1)
    corner = placement.nozzle + np.array([0.5 - half, 0.5]) @ placement.axes - 0.5
    return cv2.warpAffine(strip, np.c_[placement.axes.T, corner], placement.size)


def photograph(
    jets: Sequence[tuple[Liquid, Placement]],
    backdrop: NDArray,
    optics: Optics,
    rng: np.random.Generator,
) -> tuple[NDArray, DropLabels]:
    """`backdrop` is the frame without liquid, in grey levels."""
    labels = [_in_view(*jet) for jet in jets]
    drops = DropLabels(*map(np.concatenate, zip(*labels, strict=True)))
    shadow = np.sum([_shadow(*jet, optics) for jet in jets], 0)
    if optics.halo:
        shadow -= optics.halo * cv2.GaussianBlur(shadow, (0, 0), 2) * (1 - shadow.clip(0, 1))
    picture = cv2.GaussianBlur(backdrop * (1 - shadow), (0, 0), optics.blur)
    picture += optics.noise * rng.standard_normal(picture.shape, np.float32)
    return picture.round().clip(0, 255).astype(np.uint8), drops
