"""Simulates what happens to a camera's frames on a line, at levels from mild to severe."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from specks import images

_FINE = 8  # a kernel's shape is drawn this much larger, for soft edges
_SMUDGES_ACROSS = 12
_DIRT_OPACITY = 0.45


class Disturbance(NamedTuple):
    apply: Callable[[NDArray, float, int, Generator], NDArray]  # pixels, level, white
    levels: tuple[float, ...]
    wording: str  # of one level

    def describe(self, level: float) -> str:
        return self.wording.format(level=level, rest=100 - level)


def _capped(pixels: NDArray, white: int) -> NDArray:
    return pixels if white == np.iinfo(pixels.dtype).max else np.minimum(pixels, white)


def _lighting(sign: int) -> Callable[[NDArray, float, int, Generator], NDArray]:
    return lambda pixels, percent, white, _: _capped(
        cv2.addWeighted(pixels, 1 + sign * percent / 100, pixels, 0, 0), white
    )


def _zoom(sign: int) -> Callable[[NDArray, float, int, Generator], NDArray]:
    return lambda pixels, percent, *_: images.rescaled(pixels, 1 + sign * percent / 100)


def _spread(pixels: NDArray, size: float, covers: Callable[[NDArray, NDArray], NDArray]) -> NDArray:
    """Blurs the pixels with a flat kernel. `covers` says which x and y lie inside its shape."""
    side = 2 * round(size / 2 + 0.25) + 1
    fine = (np.arange(side * _FINE) + 0.5) / _FINE - side / 2
    kernel = covers(*np.meshgrid(fine, fine)).reshape(side, _FINE, side, _FINE).mean((1, 3))
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())


def _defocus(pixels: NDArray, width: float, white: int, rng: Generator) -> NDArray:
    return _spread(pixels, width, lambda x, y: np.hypot(x, y) <= width / 2)


def _vibration(pixels: NDArray, length: float, white: int, rng: Generator) -> NDArray:
    turn = np.exp(1j * rng.uniform(0, np.pi))

    def streak(x: NDArray, y: NDArray) -> NDArray:
        along = (x + 1j * y) * turn
        return (np.abs(along.real) <= length / 2) & (np.abs(along.imag) <= 0.25)

    return _spread(pixels, length, streak)


@lru_cache(maxsize=1)
def _normal_values() -> NDArray:
    return np.random.default_rng(0).standard_normal(1_000_003, np.float32)


def _noise(pixels: NDArray, percent: float, white: int, rng: Generator) -> NDArray:
    """Adds noise from a stored table, as drawing fresh values would take longer than detecting."""
    values = np.roll(_normal_values(), rng.integers(1_000_000))[: pixels.size]
    grain = np.rint(values * np.float32(white * percent / 100)).astype(f"i{2 * pixels.itemsize}")
    depth = cv2.CV_8U if pixels.itemsize == 1 else cv2.CV_16U
    return _capped(cv2.add(pixels, np.resize(grain, pixels.shape), dtype=depth), white)


def _dirt(pixels: NDArray, percent: float, white: int, rng: Generator) -> NDArray:
    """Dirt on a lens is far out of focus: soft patches that take light and contrast away."""
    size = np.array(pixels.shape[1::-1])
    cells = np.ceil(size * _SMUDGES_ACROSS / size.max()).astype(int) + 1
    field = cv2.resize(
        rng.random(cells[::-1], np.float32), cells * 8, interpolation=cv2.INTER_CUBIC
    )
    covered = (field > np.percentile(field, 100 - percent)).astype(np.float32)
    cover = cv2.resize(cv2.blur(covered, (3, 3)) * (255 * _DIRT_OPACITY), None, fx=2, fy=2)
    cover = cv2.resize(cover.astype(pixels.dtype), size.tolist())
    cover = images.with_channels(cover, 1 if pixels.ndim == 2 else 3)
    veil = 0.3 * float(images.sparse(pixels, 32).mean())
    dimmed = cv2.subtract(pixels, cv2.multiply(pixels, cover, scale=1 / 255))
    return cv2.scaleAdd(cover, veil / 255, dimmed)


def _jpeg(pixels: NDArray, compression: float, white: int, rng: Generator) -> NDArray:
    shallow = cv2.convertScaleAbs(pixels, alpha=255 / white)
    if pixels.ndim == 3:
        shallow = cv2.cvtColor(shallow, cv2.COLOR_RGB2BGR)
    content = cv2.imencode(".jpg", shallow, (cv2.IMWRITE_JPEG_QUALITY, int(100 - compression)))[1]
    decoded = cv2.imdecode(
        content, cv2.IMREAD_COLOR_RGB if pixels.ndim == 3 else cv2.IMREAD_GRAYSCALE
    )
    assert decoded is not None
    return decoded if white == 255 else np.rint(decoded * (white / 255)).astype(pixels.dtype)


DISTURBANCES = {
    "darker": Disturbance(_lighting(-1), (10, 20, 30, 50, 70), "{level}% less light"),
    "brighter": Disturbance(_lighting(1), (10, 20, 30, 50, 100), "{level}% more light"),
    "defocus": Disturbance(_defocus, (2, 4, 6, 10, 16), "a blur circle {level} px wide"),
    "vibration": Disturbance(_vibration, (3, 5, 9, 15, 25), "streaks {level} px long"),
    "noise": Disturbance(_noise, (1, 2, 4, 8, 16), "noise of {level}% of white"),
    "dirt": Disturbance(_dirt, (5, 10, 25, 50), "dirt on {level}% of the view"),
    "smaller": Disturbance(_zoom(-1), (10, 20, 35, 50), "objects {level}% smaller"),
    "larger": Disturbance(_zoom(1), (10, 20, 35, 60), "objects {level}% larger"),
    "jpeg": Disturbance(_jpeg, (10, 30, 50, 70, 90), "JPEG quality {rest}"),
}
