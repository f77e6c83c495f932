"""Outlines and measures each object of a frame, and flags the sizes that cannot be trusted."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.detections import Detections
from specks.measurement.feret import Size, size_of
from specks.measurement.particles import Flatten, Particle, particle_in
from specks.measurement.thickness import particle_size
from specks.measurement.touching import separated_outline

CUT, OVERLAPPING, UNCLEAR = "cut", "overlapping", "unclear"

_LEAST_FIT, _SURE_FIT = 0.6, 0.87  # These are IoUs of a trace's bounds with its box.
_CORE, _SLENDER = 0.85, 4
_LEAST_PX = 0.1
# The box of a cut object may end a little short of the edge: by a pixel, and a share of its side.
_BORDER_PX, _BORDER_SHARE = 1, 0.02


@dataclass(frozen=True)
class MeasuredObject:
    """Sizes are in pixels. They are None for an object whose outline was not found."""

    xyxy: list[float]
    class_id: int
    confidence: float
    flag: str  # This says why its size does not count: cut, overlapping or unclear.
    length: float | None = None
    width: float | None = None
    area: float | None = None
    angle: float | None = None
    is_curved: bool | None = None

    @property
    def centre(self) -> tuple[float, float]:
        x1, y1, x2, y2 = self.xyxy
        return (x1 + x2) / 2, (y1 + y2) / 2

    @property
    def diameter(self) -> float | None:
        """The diameter of a circle with the same area."""
        return self.area and round(2 * math.sqrt(self.area / math.pi), 2)

    def as_row(self) -> list:
        return list(vars(self).values())


def _clearance(side: Any) -> Any:
    return _BORDER_PX + _BORDER_SHARE * side


def room_for(xyxy: list[float], frame_wh: tuple[int, int]) -> float:
    """Returns the share of the places in a frame at which an object like this is not cut."""
    x1, y1, x2, y2 = xyxy
    sides = zip(frame_wh, (x2 - x1, y2 - y1), strict=True)
    return math.prod(max(whole - own - 2 * _clearance(own), 1) / whole for whole, own in sides)


def _from_pixels(
    grey: NDArray, xyxy: NDArray, neighbours: NDArray, flatten: Flatten | None, is_cut: bool
) -> tuple[NDArray, Size] | None:
    """Traces an object that stands alone at one grey level, and fits a shape to any other."""
    particle, traced = particle_in(grey, xyxy, flatten), None
    if (
        particle
        and particle.fit >= _LEAST_FIT
        and (is_cut or not particle.runs_on)
        and not any(map(particle.takes_in, neighbours))
    ):
        traced = particle.outline, particle_size(particle)
        if particle.fit >= _SURE_FIT:
            return traced
    # What is left of a cut object has none of the shapes that are fitted.
    if is_cut or (outline := separated_outline(grey, xyxy, flatten)) is None:
        return traced
    size = size_of(outline)
    # A trace that falls short of its box may be right in a loose box, or hold only a bright core.
    is_core = traced and traced[1].area < _CORE * size.area and size.length < _SLENDER * size.width
    return (outline, size) if is_core or not traced else traced


def _to_the_corners(size: Size, particle: Particle | None) -> Size:
    """A learned outline rounds corners off, so a clear trace gives the better length.

    Its width and area are no better, since blur widens a trace.
    """
    if not particle or particle.fit < _SURE_FIT or particle.runs_on:
        return size
    return size._replace(length=max(particle_size(particle).length, size.width))


def _neighbours(xyxy: NDArray) -> list[list[int]]:
    rows: list[list[int]] = [[] for _ in xyxy]
    first, second, _ = boxes.overlapping_pairs(xyxy, 1e-9)
    for a, b in zip(first.tolist(), second.tolist(), strict=True):
        rows[a].append(b)
        rows[b].append(a)
    return rows


def measure_objects(
    grey: NDArray, found: Detections, flatten_for: Callable[[int], Flatten | None] = lambda _: None
) -> Iterator[tuple[MeasuredObject, NDArray | None]]:
    """Yields each finding's measures and its outline, which is the model's own if it has one.

    `grey` is the frame as captured, in float32. `flatten_for` is given a finding's row.
    """
    xyxy, frame_wh = found.xyxy.astype(float), np.array(grey.shape[::-1])
    gaps = np.minimum(xyxy[:, :2], frame_wh - xyxy[:, 2:])
    is_cut = (gaps < _clearance(boxes.sides(xyxy))).any(1).tolist()
    for row, others in enumerate(_neighbours(xyxy)):
        traced: tuple[NDArray, Size] | None
        if found.outlines and len(found.outlines[row]):
            size = size_of(found.outlines[row])
            if not (others or is_cut[row]) and size.length < _SLENDER * size.width:
                size = _to_the_corners(size, particle_in(grey, xyxy[row], flatten_for(row)))
            traced = found.outlines[row], size
        else:
            traced = _from_pixels(grey, xyxy[row], xyxy[others], flatten_for(row), is_cut[row])
        box, confidence = xyxy[row].round(2).tolist(), round(float(found.confidence[row]), 4)
        own = partial(MeasuredObject, box, int(found.class_id[row]), confidence)
        if not traced or min(traced[1][:3]) < _LEAST_PX:
            yield own(CUT if is_cut[row] else OVERLAPPING if others else UNCLEAR), None
            continue
        outline, size = traced
        length, width, area, angle = (round(float(number), 2) for number in size[:4])
        flag = CUT if is_cut[row] or np.minimum(outline, frame_wh - outline).min() < 0.5 else ""
        yield own(flag, length, width, area, angle % 180, bool(size.is_curved)), outline
