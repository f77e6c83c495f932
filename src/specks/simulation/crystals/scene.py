"""Micrographs of droplets with crystals in them, in bright-field or fluorescence."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.simulation.crystals.shapes import JELLY, SHEET, Shape, grow

SIDE = 640
UM_PER_PX = 1.25
_FINE = 8  # shapes are drawn this much finer than the pixels
_MOST_BOX_OVERLAP = 0.3


@dataclass(frozen=True, eq=False)
class Droplet:
    centre: NDArray
    radius: float
    crystals: Sequence[Shape] = ()


def scatter(rng: np.random.Generator, radius: float, side: int = SIDE) -> list[Droplet]:
    """Places empty droplets on a rotated hexagonal lattice, packed tight or loose with gaps."""
    slack = rng.choice([0.0, rng.uniform(0.05, 0.25)])
    pitch = 2 * radius * (1 + slack)
    steps = np.arange(-(reach := int(side / pitch) + 2), reach + 1)
    lattice = (steps[:, None] + steps * np.exp(1j * np.pi / 3)).ravel() + rng.uniform(0, 1)
    lattice = lattice * pitch * np.exp(1j * rng.uniform(0, np.pi))
    centres = np.c_[lattice.real, lattice.imag] + side / 2
    centres += rng.uniform(-0.7, 0.7, centres.shape) * slack * radius
    kept = (abs(centres - side / 2) < side / 2 + radius).all(1) & (rng.random(len(centres)) > slack)
    return [Droplet(centre, radius * rng.uniform(0.95, 1)) for centre in centres[kept]]


def fill(droplet: Droplet, forms: Sequence[int], size: float, rng: np.random.Generator) -> Droplet:
    """Adds crystals to a droplet. The first always fits; later ones may cross but not hide it."""
    placed: list[Shape] = []
    for form in forms:
        shape = grow(form, size, rng)
        while (room := 0.9 * droplet.radius - np.hypot(*shape.points.T).max()) < 0:
            shape = grow(form, size := 0.9 * size, rng)
        for angle, share in rng.random((8, 2)):
            offset = room * share**0.5 * np.exp(2j * np.pi * angle)
            moved = shape.moved(droplet.centre + np.array([offset.real, offset.imag]))
            if all(_covered(moved.xyxy, other.xyxy) < _MOST_BOX_OVERLAP for other in placed):
                placed.append(moved)
                break
    return Droplet(droplet.centre, droplet.radius, placed)


def _covered(first: NDArray, second: NDArray) -> float:
    return float(boxes.intersection(first, second) / min(boxes.area(first), boxes.area(second)))


def _paint(layer: NDArray, corner: NDArray, patch: NDArray) -> None:
    (x, y), (height, width) = corner, patch.shape
    target = layer[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
    target += patch[max(-y, 0) :, max(-x, 0) :][: target.shape[0], : target.shape[1]]


def _droplet_patch(droplet: Droplet, glows: bool, rim: float) -> tuple[NDArray, NDArray]:
    corner = np.floor(droplet.centre - droplet.radius - 2).astype(int)
    steps = np.arange(int(2 * droplet.radius) + 6, dtype=np.float32) + 0.5
    x, y = (steps + np.float32(start) for start in corner - droplet.centre)
    depth = np.float32(droplet.radius) - np.hypot(x, y[:, None])
    inside = (depth + 0.5).clip(0, 1)
    edge = np.exp(-((depth / np.float32(rim * droplet.radius)) ** 2))
    return corner, inside * (0.22 - 0.06 * edge if glows else 0.05 + 0.5 * edge)


def _crystal_patch(shape: Shape, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    corner = np.floor(shape.xyxy[:2]).astype(int) - 6
    width, height = np.ceil(shape.xyxy[2:]).astype(int) + 6 - corner
    fine = np.zeros((height * _FINE, width * _FINE), np.uint8)
    points = np.rint(((shape.points - corner) * _FINE - 0.5) * 16).astype(np.int32)
    cv2.fillPoly(fine, [points], 255, shift=4)
    cover = cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA) / np.float32(255)
    if shape.form == SHEET:  # A sheet is thin and clear, so its edges show most.
        cover = cover - 0.45 * cv2.erode(cover, np.ones((5, 5)))
    elif shape.form == JELLY:
        grain = cv2.GaussianBlur(rng.standard_normal(cover.shape, np.float32), (0, 0), 1.6)
        cover = cover * (0.6 + 0.7 * grain).clip(0.3, 1)
    defocus = rng.uniform(1, 1.7) if rng.random() < 0.2 else rng.uniform(0.3, 0.7)
    return corner, cv2.GaussianBlur(cover, (0, 0), defocus) * rng.uniform(0.35, 0.55)


def render(
    droplets: Sequence[Droplet],
    rng: np.random.Generator,
    glows: bool = False,
    side: int = SIDE,
    loose: Sequence[Shape] = (),
) -> NDArray:
    """Renders in fluorescence if `glows`. `loose` crystals lie in no droplet, as in a slurry."""
    layer, rim = np.zeros((side, side), np.float32), rng.uniform(0.04, 0.09)
    for droplet in droplets:
        _paint(layer, *_droplet_patch(droplet, glows, rim))
    for shape in [*loose, *(shape for droplet in droplets for shape in droplet.crystals)]:
        _paint(layer, *_crystal_patch(shape, rng))
    light = cv2.resize(rng.uniform(0.9, 1.05, (3, 3)).astype(np.float32), (side, side))
    signal = 0.06 + layer if glows else np.exp(-1.4 * layer)
    signal = cv2.GaussianBlur(signal * light, (0, 0), 0.6) * rng.uniform(170, 220)
    noise = rng.standard_normal(signal.shape, np.float32) * rng.uniform(2, 4.5)
    return (signal + noise).round().clip(0, 255).astype(np.uint8)
