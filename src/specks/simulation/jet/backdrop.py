"""Renders the still parts of a strobe frame: the backlight, stains on the glass, the nozzle."""

import cv2
import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]


def _clouds(size: Size, cell: float, rng: np.random.Generator) -> NDArray:
    coarse = rng.standard_normal((int(size[1] / cell) + 2, int(size[0] / cell) + 2), np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def backlight(size: Size, unevenness: float, rng: np.random.Generator) -> NDArray:
    """Returns an uneven backlight that is about 1 where it is brightest."""
    light = np.exp(unevenness * _clouds(size, rng.uniform(120, 400), rng))
    return light / np.percentile(light[::8, ::8], 90)


def stains(size: Size, count: int, darkest: float, rng: np.random.Generator) -> NDArray:
    """Returns the share of light that passes dried ink, smears and fibres, all out of focus."""
    passed = np.ones(size[::-1], np.float32)
    for _ in range(count):
        layer, centre = np.zeros_like(passed), rng.uniform(0, size)
        reach, kind = rng.uniform(4, 22), rng.random()
        corners = (centre + rng.normal(0, reach, (5, 2))).astype(np.int32)
        depth, blur = rng.uniform(0.08, darkest), rng.uniform(1, 4)
        if kind < 0.4:
            cv2.circle(layer, centre.astype(int).tolist(), int(reach) + 4, 1, -1)
            depth, blur = min(depth, 0.3), blur + 0.1 * reach
        elif kind < 0.75:
            cv2.fillPoly(layer, [corners], 1)
        else:
            cv2.polylines(layer, [corners], False, 1, int(rng.integers(1, 3)))
        passed *= 1 - depth * cv2.GaussianBlur(layer, (0, 0), blur)
    return passed


def _through_glass(
    along: NDArray, across: NDArray, radius: float, rng: np.random.Generator
) -> NDArray:
    """Returns the light that a glass tip lets through: streaks by its bore, and a dark meniscus."""
    bore = radius * rng.uniform(0.6, 1.8)
    streaks = np.interp(across, np.arange(-12, 13) * bore / 2, rng.random(25) ** 2)
    if rng.random() < 0.5:  # lit walls leave the bore as dark and as large as a drop
        streaks = np.where(np.abs(across) < bore, rng.uniform(0, 0.5) * streaks, 0.7 + streaks / 3)
    glow = streaks * np.exp(-np.abs(across) / 4 / bore)
    glow *= (along / bore + rng.uniform(1.5, 5)).clip(0, 1)
    glow *= np.hypot(along + bore * rng.uniform(0.5, 3), across) > bore * rng.uniform(0, 1.2)
    mottle = 1 + 0.25 * _clouds(along.shape[::-1], radius, rng)
    return rng.uniform(0.2, 0.7) * glow * mottle.clip(0)


def nozzle(along: NDArray, across: NDArray, radius: float, rng: np.random.Generator) -> NDArray:
    """Returns the share of light that passes a plate, cone, needle or glass tip."""
    flare = np.maximum(-along, 0) * rng.choice([0, 0, 0.4, 1])
    half_width = radius * 20 ** rng.uniform(0, 1) + flare
    inside = np.minimum(-along, half_width - np.abs(across))
    body = (inside + 0.5).clip(0, 1).astype(np.float32)
    passed = np.full_like(body, rng.uniform(0.02, 0.2))
    if rng.random() < 0.5:
        passed += _through_glass(along, across, radius, rng)
    shade = cv2.GaussianBlur(body, (0, 0), rng.uniform(1, 6)) * rng.uniform(0, 0.7)
    return (1 - shade) * (1 - body) + passed * body
