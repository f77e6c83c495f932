"""Headings and lines. A heading is in radians, clockwise from the x axis."""

import math
from collections.abc import Sequence
from statistics import median

from specks.jet.vision.reading import DIRECTIONS, Direction

QUARTER_TURN = math.pi / 2


def heading_of(direction: Direction) -> float:
    return DIRECTIONS.index(direction) * QUARTER_TURN


def direction_of(heading: float) -> Direction:
    return DIRECTIONS[round(heading / QUARTER_TURN) % len(DIRECTIONS)]


def tilt_of(heading: float) -> float:
    """Returns the heading's angle clockwise from the nearest of the four directions."""
    return math.remainder(heading, QUARTER_TURN)


def slope_of(along: Sequence[float], values: Sequence[float]) -> float:
    """Returns the median slope between points half the list apart, which ignores an outlier."""
    lag = (len(along) + 1) // 2
    pairs = zip(along, along[lag:], values, values[lag:], strict=False)
    return median([(y2 - y1) / (x2 - x1) for x1, x2, y1, y2 in pairs if x2 != x1] or [0])
