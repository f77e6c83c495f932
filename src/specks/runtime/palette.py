"""The palette finds objects of a colour, or a smoothness, that no good frame has.

They may be too large for the network's view and too small for the patch memory's. Each cell of a
frame falls into a bin by its brightness, two colour ratios and its contrast. A table gives each
bin's distance from the nearest one that a good frame has filled.
"""

import base64
import zlib
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.settings import StrictModel

# Stored tables have these bins and units, so a change here is a change of the file format.
BINS = 24, 25, 25, 12
_STEPS = 0.13, 0.1, 0.1, 0.35  # These are the bins' widths, in natural logarithms.
_BLACK, _SMOOTH = 0.05, 0.01  # Smaller shares of white, and smaller contrasts, do not count.
_SHRINK, _CELL = 4, 4  # A cell is 16 px wide at working scale.
_LEVELS_IN_A_BIN = 8


def bins_of(prepared: NDArray, white: int) -> NDArray:
    """Returns each cell's bin, as (rows, columns)."""
    scale = 1 / _SHRINK if min(prepared.shape[:2]) >= _SHRINK else 1
    small = images.with_channels(images.rescaled(prepared, scale), 3) / np.float32(white)
    grey = cv2.transform(small, np.full((1, 3), 1 / 3))
    rows, columns = (max(length // _CELL, 1) for length in grey.shape)
    whole = cv2.merge([small, grey * grey])[: rows * _CELL, : columns * _CELL]
    means = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)
    red, green, blue, square = means.transpose(2, 0, 1)
    level = (red + green + blue) / 3
    contrast = np.sqrt(np.maximum(square - level**2, 0)) / (level + _BLACK)
    ratios = (
        level / _BLACK + 1,
        (red + _BLACK) / (green + _BLACK),
        (blue + _BLACK) / (green + _BLACK),
        contrast / _SMOOTH + 1,
    )
    starts = 0, BINS[1] / 2, BINS[2] / 2, 0
    places = zip(ratios, _STEPS, starts, strict=True)
    indices = [(np.log(ratio) / step + start).astype(int) for ratio, step, start in places]
    return np.ravel_multi_index(indices, BINS, mode="clip")


class Palette(StrictModel):
    packed: str  # This is the table, as compressed bytes in Base64.

    @classmethod
    def of(cls, table: NDArray) -> Self:
        levels = np.minimum(table * _LEVELS_IN_A_BIN, 255).round().astype(np.uint8)
        return cls(packed=base64.b64encode(zlib.compress(levels.tobytes())).decode())

    def table(self) -> NDArray:
        """Returns each bin's distance, in bins, from the nearest that a good frame has filled."""
        levels = np.frombuffer(zlib.decompress(base64.b64decode(self.packed)), np.uint8)
        return levels.reshape(BINS) / np.float32(_LEVELS_IN_A_BIN)
