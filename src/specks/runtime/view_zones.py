"""How strongly each zone of a frame shows each symptom of a view that cannot be judged."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks.runtime import view_cells as cells
from specks.runtime.image_stats import Trouble
from specks.runtime.view_cells import CELLS, GRID, Cells


class Symptom(NamedTuple):
    kind: Trouble
    wording: str
    measure: int
    sign: Literal[-1, 0, 1]  # It shows as a fall, as any change, or as a rise.
    tolerance: float  # This is the unit of its strength where the scene is steady.


_BLURRED = "is blurred or smeared"
_CHANGED = "than in training: it is covered, or the part is out of position"
# These symptoms show in the mean over the whole view.
OVERALL = (
    Symptom("dark", "is much darker than in training", cells.LEVEL, -1, 1.0),
    Symptom("saturated", "has much more pure white than in training", cells.UNCLIPPED, -1, 0.4),
    Symptom("saturated", "is much brighter than in training", cells.LEVEL, 1, 1.0),
    Symptom("blurred", _BLURRED, cells.CONTRAST, -1, 2.0),
)
# These show in most cells of a zone.
LOCAL = (
    Symptom("unfamiliar", f"is lighter or darker {_CHANGED}", cells.SHADE, 0, 0.35),
    Symptom("unfamiliar", f"has another colour {_CHANGED}", cells.REDNESS, 0, 0.15),
    Symptom("unfamiliar", f"has another colour {_CHANGED}", cells.BLUENESS, 0, 0.15),
    *(Symptom("blurred", _BLURRED, own, -1, 0.4) for own in cells.FOCUS),
    *(Symptom("blurred", _BLURRED, own, -1, 0.8) for own in cells.DETAIL),
    Symptom("blurred", _BLURRED, cells.CONTRAST, -1, 1.2),
    Symptom("unfamiliar", f"has a much stronger pattern {_CHANGED}", cells.CONTRAST, 1, 1.0),
)
# Stored limits have this order and these units, so a change here is a change of the file format.
SYMPTOMS = OVERALL + LOCAL

_MOST = 0.75  # This share of a zone's cells must show a local symptom.
_QUORUM = 0.5  # A zone whose cells weigh less than this shows none.
_SPANS = [(start, start + side) for side in (8, 4, 2, 1) for start in range(GRID - side + 1)]
_CORNERS = np.array([[(x1, y1), (x2, y2)] for y1, y2 in _SPANS for x1, x2 in _SPANS])
# These are the cells' centres as x and y, in shares of the frame.
CENTRES = (np.c_[np.divmod(np.arange(CELLS), GRID)[::-1]] + 0.5) / GRID
# A zone is a block of cells whose sides are powers of two. A row says which cells it has.
ZONES = ((_CORNERS[:, :1] < CENTRES * GRID) & (_CORNERS[:, 1:] > CENTRES * GRID)).all(2)
ZONE_SIZES = CELLS.bit_length()


def size_of(zones: NDArray) -> NDArray:
    """Returns 0 for a zone of one cell, 1 for two cells, 2 for four, and so on."""
    return np.log2(zones.sum(1)).astype(int)


def _columns(symptoms: Sequence[Symptom]) -> list[NDArray]:
    """Returns the measures, the signs and the tolerances."""
    return [np.array(column) for column in list(zip(*symptoms, strict=True))[2:]]


def mean_change(values: NDArray, usual: NDArray, zones: NDArray) -> NDArray:
    """Returns the logarithm of each zone's mean against its usual mean."""
    return np.log((zones @ np.exp(values)) / (zones @ np.exp(usual)))


def _local(frame: Cells, usual: NDArray, spread: NDArray, zones: NDArray) -> NDArray:
    measure, sign, tolerance = _columns(LOCAL)
    change = (frame.values - usual)[:, measure]
    change = np.where(sign, sign * change, np.abs(change))
    strength = (change / np.hypot(spread[:, measure], tolerance)).T
    # This takes a weighted quantile in all zones at once.
    order = np.argsort(-strength, 1)
    weights = np.take_along_axis(frame.weights[:, measure].T, order, 1).astype(np.float32)
    sums = (zones[:, order] * weights).cumsum(2)
    needed = np.maximum(_MOST * sums[..., -1:], _QUORUM)
    ranked = np.c_[np.take_along_axis(strength, order, 1), np.zeros(len(LOCAL))]
    return ranked[np.arange(len(LOCAL)), (sums < needed).sum(2)]


def strengths(frame: Cells, usual: NDArray, spread: NDArray, zones: NDArray) -> NDArray:
    """Returns (zones, symptoms). `usual` and `spread` have the shape of the frame's values."""
    measure, sign, tolerance = _columns(OVERALL)
    overall = sign * mean_change(frame.values, usual, zones)[:, measure] / tolerance
    return np.c_[overall, _local(frame, usual, spread, zones)]
