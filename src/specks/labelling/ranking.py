"""Which region would teach the model most: the one where it is least sure."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets import regions
from specks.detections import Detections

_OBJECTS_AT_ONCE = 40
_LONGEST_SIDE_OBJECTS = 45  # In a longer region, objects are too small on the screen to check.
_LONGEST_SIDE_PX = 1024  # for want of any object


class Offer(NamedTuple):
    frame: str
    region: tuple[int, int, int, int]
    doubt: float


def _tiles(width: int, height: int, side: float) -> NDArray:
    x, y = (np.linspace(0, end, math.ceil(end / side) + 1).round() for end in (width, height))
    return np.array(
        [(x[i], y[j], x[i + 1], y[j + 1]) for j in range(len(y) - 1) for i in range(len(x) - 1)]
    )


def best_region(
    frame: str, size: tuple[int, int], finished: NDArray, found: Detections | None, threshold: float
) -> Offer | None:
    """Returns nothing if the frame has no region left to label."""
    side, xyxy, doubt = float(_LONGEST_SIDE_PX), np.empty((0, 4)), np.empty(0)
    if found is not None:
        # A finding at the threshold is a toss-up, and one of a class that is seldom found is news.
        chance = np.interp(found.confidence, [0, threshold, 1], [0, 0.5, 1])
        rarity = np.maximum(np.bincount(found.class_id, chance), 1)[found.class_id] ** -0.25
        doubt = (4 * chance * (1 - chance)) ** 2 * rarity * ~regions.holds(finished, found.xyxy)
        xyxy, sure = found.xyxy, found.xyxy[found.confidence >= threshold]
        if len(sure):
            by_count = math.sqrt(math.prod(size) * _OBJECTS_AT_ONCE / len(sure))
            by_size = _LONGEST_SIDE_OBJECTS * np.median(boxes.sides(sure).max(1))
            side = max(min(by_count, by_size), 4 * boxes.sides(sure).max(), 128)
    tiles, rest = _tiles(*size, side), regions.unfinished(finished, *size)
    open_share = boxes.intersection(tiles[:, None], rest).max(1, initial=0) / boxes.area(tiles)
    if not open_share.any():
        return None
    # Of regions that are alike in doubt, the least finished comes first, and then the most central.
    off_centre = np.linalg.norm(boxes.centres(tiles) / size - 0.5, axis=1)
    doubts = np.array([doubt[regions.holds(tile[None], xyxy)].sum() for tile in tiles])
    best = np.lexsort((off_centre, -open_share, -doubts, open_share == 0))[0]
    return Offer(frame, tuple(tiles[best].astype(int).tolist()), float(doubts[best]))
