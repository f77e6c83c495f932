"""Kinds of object that no simulated data set holds, for testing what a model never learned."""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.simulation.guard import bags
from specks.simulation.guard.foreign import SIZE, Stroke, lay, mask_of

KINDS = ("shard", "pebble", "cap", "bar", "glove", "rag")
_COLOURS = {
    "shard": [(40, 90, 210)],
    "pebble": [(95, 90, 85), (140, 120, 95)],
    "cap": [(200, 35, 35), (40, 150, 70), (235, 200, 40), (30, 30, 30)],
    "bar": [(120, 122, 128), (60, 60, 62), (150, 110, 60)],
    "glove": [(70, 120, 220), (235, 225, 190), (45, 45, 50)],
    "rag": [(130, 130, 135), (150, 110, 80), (90, 140, 110)],
}


def _outline(length: float, corners: int, rng: np.random.Generator) -> list[Stroke]:
    """Returns a filled, uneven polygon that is `length` across."""
    angles = (np.arange(corners) + rng.uniform(-0.25, 0.25, corners)) * 2 * np.pi / corners
    points = np.c_[np.cos(angles), np.sin(angles) * rng.uniform(0.6, 0.9)]
    return [(points * length / np.ptp(points[:, 0]), 0)]


def _glove(rng: np.random.Generator) -> list[Stroke]:
    """Returns a palm, a thumb and four fingers, about 220 mm long in all."""
    strokes: list[Stroke] = [(np.array([[-45, 0], [5, 0]]), 88)]
    for y, lean, length in ((-38, -1, 70), (-33, -0.2, 100), (-11, 0, 110), (11, 0.1, 105)):
        angle = lean + rng.normal(0, 0.06)
        strokes.append(
            (np.array([[10, y], [10 + length * np.cos(angle), y + length * np.sin(angle)]]), 20)
        )
    return [*strokes, (np.array([[10, 33], [95, 55]]), 18)]


def _strokes(kind: str, rng: np.random.Generator) -> list[Stroke]:
    match kind:
        case "shard":
            return _outline(rng.uniform(5, 8), int(rng.integers(3, 6)), rng)
        case "pebble":
            return _outline(rng.uniform(5, 15), 10, rng)
        case "cap":
            return [(np.zeros((2, 2)), 30)]
        case "bar":
            return [(np.array([[0, 0], [96, 0]]), rng.uniform(2, 8))]
        case "glove":
            return _glove(rng)
    return _outline(rng.uniform(120, 350), 9, rng)


def lay_on(picture: NDArray, kind: str, rng: np.random.Generator) -> NDArray:
    """Lays an object on a bag's surface, which it may overhang. Returns its box."""
    colour, size = rng.choice(_COLOURS[kind]) * rng.uniform(0.85, 1.1), picture.shape[1::-1]
    coverage, xyxy = mask_of(_strokes(kind, rng), rng)
    coverage = coverage[: size[1], : size[0]]
    height, width = coverage.shape
    x, y = rng.integers(0, np.subtract(size, (width, height)) + 1)
    creases = rng.normal(1, 0.08, (height // 60 + 2, width // 60 + 2)).astype(np.float32)
    shading = cv2.resize(creases, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
    lay(picture[y : y + height, x : x + width], coverage, shading * np.float32(colour))
    return np.minimum(xyxy + (x, y) * 2, size * 2)


def scene(
    kind: str, rng: np.random.Generator, size: tuple[int, int] = SIZE
) -> tuple[NDArray, NDArray]:
    """Returns the pixels of a bag with one object of this kind, and its box."""
    picture = bags.surface(size, rng)
    xyxy = lay_on(picture, kind, rng)
    return bags.photographed(picture, rng), xyxy
