"""Models liquid as a solid of revolution about the jet. Lengths are pixels from the nozzle."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CLASS_NAMES = ("ball", "satellite", "stick-together", "trailing-tail")
BALL, SATELLITE, STICK_TOGETHER, TRAILING_TAIL = range(4)
SUBROWS = 4


class Part(NamedTuple):
    class_id: int
    rows: slice
    volume: float


class Tail(NamedTuple):
    length: float  # from the drop's back
    root: float  # radii
    tip: float
    bulb: float = 0
    bend: float = 0  # how far the tip lies off the axis


def sphere_radius(volume: float) -> float:
    return (0.75 * volume / math.pi) ** (1 / 3)


def volume_of(radius: NDArray) -> float:
    return math.pi * float(np.square(radius).sum()) / SUBROWS


class Liquid:
    """Holds a radius and a sideways shift for each sub-row, and the labelled parts."""

    def __init__(self, length: float) -> None:
        self.along = (np.arange(math.ceil(length) * SUBROWS) + 0.5) / SUBROWS
        self.radius, self.shift = np.zeros_like(self.along), np.zeros_like(self.along)
        self.parts: list[Part] = []
        self.attached = 0.0  # the length up to the first gap

    def spheroid(self, centre: float, radius: float, stretch: float, egg: float = 0) -> NDArray:
        """Returns the radii of a spheroid that has the volume of a sphere of `radius`."""
        height = (self.along - centre) / (radius * stretch)
        return radius * np.sqrt(
            np.maximum((1 - height**2) * (1 + egg * height.clip(-1, 1)), 0) / stretch
        )

    def thread(self, start: float, stop: float, radii: tuple[float, float]) -> NDArray:
        return np.interp(self.along, (start, stop), radii, 0, 0)

    def pour(self, class_id: int | None, radius: NDArray, shift: NDArray | float = 0) -> None:
        if (wet := np.flatnonzero(radius)).size:
            rows = slice(wet[0], wet[-1] + 1)
            self.shift = np.where(radius > self.radius, shift, self.shift)
            self.radius = np.maximum(self.radius, radius)
            if class_id is not None:
                self.parts.append(Part(class_id, rows, volume_of(radius)))

    def fill(
        self, fixed: NDArray, volume: float, centre: float, stretch: float, egg: float = 0
    ) -> tuple[NDArray, NDArray]:
        """Makes a spheroid that, joined with `fixed`, has `volume`. Returns it joined and alone."""
        own = volume
        for _ in range(4):
            head = self.spheroid(centre, sphere_radius(own), stretch, egg)
            own = max(volume - volume_of(np.maximum(fixed, head)) + volume_of(head), 0.3 * volume)
        return np.maximum(fixed, head), head

    def add_drop(
        self,
        class_id: int,
        centre: float,
        volume: float,
        *,
        stretch: float = 1,
        egg: float = 0,
        tail: Tail | None = None,
    ) -> None:
        radius = sphere_radius(volume)
        if tail is None:
            self.pour(class_id, self.spheroid(centre, radius, stretch, egg))
            return
        end = centre - radius * stretch - tail.length
        rounding = max(tail.tip, tail.bulb, 0.3)
        thread = self.thread(end + rounding, centre, (tail.tip, tail.root))
        thread = np.maximum(thread, self.spheroid(end + rounding, rounding, 1))
        bent = tail.bend * np.interp(self.along, (end, centre - radius), (1, 0)) ** 3
        self.pour(class_id, self.fill(thread, volume, centre, stretch, egg)[0], bent)
