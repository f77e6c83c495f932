"""Measures solids of revolution, such as drops, from the widths of their outlines."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks.measurement.silhouettes import Silhouettes


def sphere_diameter(volume: float) -> float:
    return (6 * volume / math.pi) ** (1 / 3)


class Solid(NamedTuple):
    """Each array has one entry for each stretch of rows that was measured."""

    volume: NDArray
    along: NDArray  # the centre of mass
    across: NDArray
    width: NDArray  # the greatest


class Rows:
    """Cuts every body into rows a pixel apart. `along` and `across` place the outlines' points."""

    def __init__(self, bodies: Silhouettes, along: NDArray, across: NDArray) -> None:
        below = np.ceil(along).astype(int)  # the first row at or past each point
        first, last = bodies.extents(below)
        counts = last - first + 1
        self.stop = counts.cumsum()
        self.start = self.stop - counts
        offset = self.start - first
        self.along = np.arange(self.stop[-1]) - offset.repeat(counts)

        crossings = np.abs(below[bodies.following] - below)
        begin = np.arange(len(below)).repeat(crossings)
        end = bodies.following[begin]
        row = np.arange(len(begin)) - (crossings.cumsum() - crossings)[begin]
        row += np.minimum(below[begin], below[end])
        share = (row - along[begin]) / (along[end] - along[begin])
        place = across[begin] + share * (across[end] - across[begin])
        row += offset[bodies.owner[begin]]
        # Widths span the outermost crossings, so that a streak of light does not split a jet.
        left, right = np.full(len(self.along), 1e9), np.full(len(self.along), -1e9)
        np.minimum.at(left, row, place)
        np.maximum.at(right, row, place)
        self.width, self.middle = np.maximum(right - left, 0), (left + right) / 2

    def solids(self, start: NDArray, stop: NDArray, blur: NDArray) -> Solid:
        """Measures the drops between the rows `start` and `stop`. A volume is π/4 · Σw².

        Blur draws a round outline in, so that its radius squared falls by sigma squared.
        """
        section = math.pi / 4 * np.square(self.width)
        moments = np.array([section, section * self.along, section * self.middle])
        edges = np.array([start, stop - 1]).T.ravel()  # a body's last row is empty
        volume, along, across = np.add.reduceat(moments, edges, 1)[:, ::2]
        volume = np.maximum(volume, 1e-6)
        unblurred = (sphere_diameter(volume) ** 2 + 4 * blur**2) ** 1.5 * math.pi / 6
        width = np.maximum.reduceat(self.width, edges)[::2]
        return Solid(unblurred, along / volume, across / volume, width)
