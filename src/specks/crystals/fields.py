"""The droplets and crystals that were found in one frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

NO_DROPLET = -1


class Crystal(NamedTuple):
    """Sizes are in pixels. They are None for a crystal whose outline was not found."""

    xyxy: list[float]
    form: int
    confidence: float
    droplet: int  # a row of the field's circles
    flag: str  # why its size does not count: cut, overlapping or unclear
    length: float | None = None
    width: float | None = None
    area: float | None = None
    angle: float | None = None
    is_curved: bool | None = None

    @property
    def centre(self) -> tuple[float, float]:
        x1, y1, x2, y2 = self.xyxy
        return (x1 + x2) / 2, (y1 + y2) / 2


@dataclass(frozen=True, eq=False)
class FieldOfView:
    source: str
    frame: int
    size_wh: tuple[int, int]
    position: dict[str, int]
    time_s: float | None
    um_per_px: float | None
    circles: NDArray  # rows of x, y and radius: every droplet, whole or cut
    crystals: list[Crystal]

    @classmethod
    def of(cls, source: str, record: dict[str, Any], um_per_px: float | None = None) -> Self:
        """Reads a `FrameAnalysis` record. `um_per_px` replaces the file's own pixel size."""
        return cls(
            source,
            record["frame"],
            tuple(record["size_wh"]),
            record["position"],
            record["time_s"],
            um_per_px or record["um_per_px"],
            np.array(record["circles"], float).reshape(-1, 3),
            [Crystal(*row) for row in record["crystals"]],
        )

    @cached_property
    def droplets(self) -> dict[int, list[Crystal]]:
        """Maps the row of each droplet that is wholly in view to the crystals in it."""
        centres, radii = self.circles[:, :2], self.circles[:, 2:]
        is_whole = ((centres >= radii) & (centres + radii <= self.size_wh)).all(1)
        contents: dict[int, list[Crystal]] = {row: [] for row in np.flatnonzero(is_whole).tolist()}
        for crystal in self.crystals:
            if crystal.droplet in contents:
                contents[crystal.droplet].append(crystal)
        return contents


class Observation(NamedTuple):
    """A droplet as one frame shows it, wholly in view."""

    source: str
    frame: int
    um_per_px: float | None
    circle: list[float]
    crystals: list[Crystal]

    @classmethod
    def of(cls, field: FieldOfView, row: int) -> Self:
        circle = field.circles[row].tolist()
        return cls(field.source, field.frame, field.um_per_px, circle, field.droplets[row])
