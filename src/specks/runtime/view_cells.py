"""Measures of light, colour and detail in a grid of cells over a frame.

Each cell is measured on a patch at its centre, so the cost does not grow with the camera.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.runtime.image_stats import NOISE_KERNEL

GRID = 8
CELLS = GRID * GRID
# These are the columns of a cell's measures, which are all logarithms. Shade, contrast and detail
# are relative to the frame's mean level. Contrast is across 8 px, detail is across 2 px, and focus
# is their ratio, which does not depend on how many edges a cell has.
LEVEL, SHADE, UNCLIPPED, REDNESS, BLUENESS, CONTRAST = range(6)
DETAIL, FOCUS = range(6, 10), range(10, 14)  # There is one of each for each direction.
MEASURES = 14

_STEPS_YX = (0, 1), (1, 0), (1, 1), (1, -1)
_PATCH_PX = 48, 96  # The patches of a small frame overlap.
_BLACK = 0.02  # Differences of light below this share of white do not count.
_FAINT = 0.003  # Nor does detail below this share of the frame's mean.


class Cells(NamedTuple):
    """Both arrays are (..., CELLS, MEASURES), with the cells in reading order."""

    values: NDArray
    weights: NDArray  # A cell without edges has no say about focus.


def cell_patches(prepared: NDArray) -> NDArray:
    """Returns (CELLS, height, width[, 3]) pixels."""
    lacking = [max(_PATCH_PX[0] - length, 0) for length in prepared.shape[:2]]
    if any(lacking):
        prepared = cv2.copyMakeBorder(prepared, 0, lacking[0], 0, lacking[1], cv2.BORDER_REFLECT)

    def cuts(length: int) -> list[slice]:
        side = int(np.clip(length // GRID, *_PATCH_PX)) // 4 * 4
        starts = ((np.arange(GRID) + 0.5) * length / GRID - side / 2).clip(0, length - side)
        return [slice(start, start + side) for start in starts.astype(int)]

    rows, columns = map(cuts, prepared.shape[:2])
    return np.stack([prepared[y, x] for y in rows for x in columns])


def _differences(stacked: NDArray, order: int) -> NDArray:
    """Returns the mean square of the first or second difference, by patch and direction."""
    patches = stacked.reshape(CELLS, -1, stacked.shape[1])
    (height, width), middle = patches.shape[1:], patches[:, 1:-1, 1:-1]
    # The window keeps an edge that only grazes the patch from seeming sharper than it is.
    window = np.outer(*(np.sin(np.pi * np.arange(1.5, n - 1) / n) for n in (height, width)))
    window = (window / window.sum()).astype(np.float32).ravel()
    energies = []
    for down, right in _STEPS_YX:
        before, after = (
            patches[:, 1 + y : height - 1 + y, 1 + x : width - 1 + x]
            for y, x in ((-down, -right), (down, right))
        )
        change = after - before if order == 1 else after + before - 2 * middle
        energies.append(np.square(change).reshape(CELLS, -1) @ window)
    return np.stack(energies, 1)


def measure_cells(prepared: NDArray, white: int) -> Cells:
    patches = cell_patches(prepared)
    sample = patches[:, ::4, ::4].reshape(CELLS, -1, patches.shape[3] if patches.ndim == 4 else 1)
    sample = sample.transpose(2, 0, 1).astype(np.float32, order="C") / white
    colour = np.broadcast_to(sample.mean(2), (3, CELLS))
    red, green, blue = colour + 5 * _BLACK
    level = colour.mean(0) + _BLACK
    unclipped = (sample.min(0) < 0.98).mean(1) + _BLACK

    grey = images.with_channels(np.concatenate(patches), 1).astype(np.float32)
    grey *= 1 / (white * float(level.mean()))
    grain = np.abs(cv2.filter2D(grey, -1, NOISE_KERNEL)).reshape(CELLS, -1, grey.shape[1])
    noise = (grain[:, 1:-1, 1:-1].mean((1, 2)) ** 2 * np.pi / 2)[:, None]
    half = images.rescaled(grey, 0.5)

    def less_noise(energy: NDArray, gain: float) -> NDArray:
        # The noise is only known to about a tenth, so less detail than that cannot be told.
        return np.maximum(energy - gain * noise, 0.1 * gain * noise) + _FAINT**2

    fine = less_noise(_differences(half, order=2), 6 / 4)
    coarse = less_noise(_differences(images.rescaled(half, 0.5), order=1), 2 / 16)
    detail = np.sqrt(np.c_[coarse.mean(1), fine, fine / coarse])
    values = np.c_[level, level / level.mean(), unclipped, red / green, blue / green, detail]
    weights = np.ones((CELLS, MEASURES))
    weights[:, FOCUS] = coarse**2 / (coarse**2 + (noise + (10 * _FAINT) ** 2) ** 2)
    return Cells(np.log(values), weights)
