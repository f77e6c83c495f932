"""Cutting a prepared frame into overlapping tiles, each answering for its own core."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.runtime.card import Tiling


class Span(NamedTuple):
    start: int
    stop: int
    core_start: int
    core_stop: int

    @property
    def is_shared(self) -> bool:
        """Whether any of it is left to a neighbour, or lies past the frame."""
        return self[:2] != self[2:]

    def is_core(self, stride: int) -> NDArray:
        """Marks the cells that this tile answers for."""
        starts = np.arange(self.start, self.stop, stride)
        return (self.core_start <= starts) & (starts < self.core_stop)


def round_up(length: float, multiple: int) -> int:
    return math.ceil(length / multiple) * multiple


def _spans(length: int, tile: int, tiling: Tiling) -> list[Span]:
    margin, length = tiling.margin, round_up(length, tiling.multiple)
    if length <= tile:
        return [Span(0, tile if tiling.exact else length, 0, length)]
    count = math.ceil((length - 2 * margin) / (tile - 2 * margin))
    if not tiling.exact:  # equal tiles, no larger than they need to be
        tile = round_up((length - 2 * margin) / count + 2 * margin, tiling.multiple)
    starts = [*range(0, length - tile, tile - 2 * margin), length - tile]
    cuts = [0, *(start + tile - margin for start in starts[:-1]), length]
    return [Span(start, start + tile, *cuts[i : i + 2]) for i, start in enumerate(starts)]


@lru_cache(maxsize=16)
def layout(width: int, height: int, tiling: Tiling) -> list[tuple[Span, Span]]:
    """The x and y span of each tile. All tiles have one size, and their cores cover the frame."""
    columns = _spans(width, tiling.tile_wh[0], tiling)
    return [(x, y) for y in _spans(height, tiling.tile_wh[1], tiling) for x in columns]


def rescaled(pixels: NDArray, scale: float, tiling: Tiling) -> NDArray:
    """Resize straight into a padded array, which saves `cut` a copy of the whole frame."""
    if scale == 1:
        return pixels
    pixels, scale = images.halved(pixels, scale)
    height, width = round(pixels.shape[0] * scale), round(pixels.shape[1] * scale)
    size = round_up(height, tiling.multiple), round_up(width, tiling.multiple)
    canvas = np.empty(size + pixels.shape[2:], pixels.dtype)
    canvas[height:], canvas[:height, width:] = tiling.fill, tiling.fill
    images.rescaled(pixels, scale, out=canvas[:height, :width])
    return canvas


def cut(pixels: NDArray, x: Span, y: Span, fill: tuple[int, ...]) -> NDArray:
    """The tile as H×W×C, padded where it overhangs the frame. Deep pixels become float32."""
    tile = pixels[y.start : y.stop, x.start : x.stop]
    below, right = y.stop - y.start - tile.shape[0], x.stop - x.start - tile.shape[1]
    if below or right:
        tile = cv2.copyMakeBorder(tile, 0, below, 0, right, cv2.BORDER_CONSTANT, value=fill)
    tile = tile.reshape(*tile.shape[:2], -1)
    return tile if tile.itemsize == 1 else tile.astype("float32")
