"""The droplets and crystals that were found in one frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from specks.measurement.objects import MeasuredObject
from specks.sizing.frames import MeasuredFrame

NO_DROPLET = -1


@dataclass(frozen=True)
class Crystal(MeasuredObject):
    droplet: int = NO_DROPLET  # This is a row of the field's circles.

    @property
    def form(self) -> int:
        return self.class_id


@dataclass(frozen=True, eq=False)
class FieldOfView(MeasuredFrame):
    objects: list[Crystal]
    circles: NDArray  # rows of x, y and radius: every droplet, whole or cut
    is_well: bool  # If so, the one circle has the area of a drop that need not be round.

    @staticmethod
    def _contents(record: dict[str, Any]) -> dict[str, Any]:
        return {
            "objects": [Crystal(*row) for row in record["objects"]],
            "circles": np.array(record["circles"], float).reshape(-1, 3),
            "is_well": record["is_well"],
        }

    @property
    def crystals(self) -> list[Crystal]:
        return self.objects

    @cached_property
    def droplets(self) -> dict[int, list[Crystal]]:
        """Maps the row of each droplet that is wholly in view to the crystals in it."""
        centres, radii = self.circles[:, :2], self.circles[:, 2:]
        is_whole = ((centres >= radii) & (centres + radii <= self.size_wh)).all(1) | self.is_well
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
    is_well: bool

    @classmethod
    def of(cls, field: FieldOfView, row: int) -> Self:
        circle, crystals = field.circles[row].tolist(), field.droplets[row]
        return cls(field.source, field.frame, field.um_per_px, circle, crystals, field.is_well)
