"""Measures the jet from a frame and a detector's boxes."""

import math
from itertools import accumulate, pairwise
from statistics import median, median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks.detections import Detections
from specks.jet.vision.axis import Axis, direction_of, slope_of, tilt_deg
from specks.jet.vision.bodies import LEAST_INK, match
from specks.jet.vision.drops import DropClassifier
from specks.jet.vision.heading import find_axis
from specks.jet.vision.reading import BALL, Direction, Drop, Reading
from specks.measurement.revolution import Rows


class _Train(NamedTuple):
    volume: float | None = None
    spacing: float | None = None
    slope: float | None = None  # relative to the axis


class _Column(NamedTuple):
    breakoff: float | None = None
    width: float | None = None
    slope: float | None = None


def _spacing(along: NDArray) -> float:
    """Fits the drops' spacing. A missing drop leaves a double gap, and a stray two short ones."""
    gaps = (along[1:] - along[:-1]).tolist()
    usual = max(median_low(gaps), 1e-6)
    is_stray = [False, *(max(pair) < 0.8 * usual for pair in pairwise(gaps)), False]
    along = along[np.logical_not(is_stray)]
    steps = (max(round((b - a) / usual), 1) for a, b in pairwise(along.tolist()))
    return slope_of(np.array(list(accumulate(steps, initial=0))), along)


def _train(drops: list[Drop], axis: Axis) -> _Train:
    if not (mains := [drop for drop in drops if drop.is_main]):
        return _Train()
    # A tail holds its drop's centre of mass back, and may be too thin to be measured in full.
    balls = [drop for drop in mains if drop.label == BALL]
    chosen = balls if len(balls) > 1 else mains
    volume = median(drop.volume or 0 for drop in chosen)
    along, across = axis.place(np.array([drop.centre for drop in chosen]))
    if along[-1] - along[0] <= axis.scene.size / 2:
        return _Train(volume)
    return _Train(volume, _spacing(along), slope_of(along, across))


def _column(axis: Axis, rows: Rows, jet: int) -> _Column:
    """Measures the jet. Width and slope come from its first half, before the ripple has grown."""
    size, length = axis.scene.size, float(axis.last[jet] - axis.origin)
    breakoff = length if axis.last[jet] < axis.exit - 2 else None
    own = np.arange(rows.start[jet], rows.stop[jet])
    ahead = rows.along[own] - max(axis.origin, axis.first[jet])
    even = own[(ahead > 0.3 * size) & (ahead < min(length / 2, length - size))]
    if len(even) <= 0.3 * size:
        return _Column(breakoff)
    slope = slope_of(rows.along[even], rows.middle[even]) if len(even) > size else None
    return _Column(breakoff, median(rows.width[even].tolist()), slope)


def measure(
    picture: NDArray,
    found: Detections,
    *,
    usual: Direction,
    known: Direction | None = None,
    least_main: float = 0,
    wants_nozzle: bool = False,
) -> Reading:
    """Measures a float32 `picture` with dark liquid. See `find_axis` for `usual` and `known`."""
    if (matched := match(picture, found)) is None:
        return Reading()
    axis = find_axis(matched, known, usual)
    rows, jet = Rows(matched.bodies, axis.along, axis.across), matched.jet(axis)
    drops = sorted(DropClassifier(matched, axis, rows, jet, least_main), key=lambda d: d.along)
    if matched.ink < LEAST_INK and sum(drop.is_main for drop in drops) < 4:
        return Reading()
    train, column = _train(drops, axis), _Column() if jet is None else _column(axis, rows, jet)
    slope = column.slope if train.slope is None else train.slope
    heading = axis.heading + math.atan(slope or 0)
    return Reading(
        tuple(drops),
        has_jet=jet is not None,
        direction=direction_of(heading),
        angle_deg=None if slope is None else tilt_deg(heading),
        volume=train.volume,
        spacing=train.spacing,
        breakoff=column.breakoff,
        jet_width=column.width,
        nozzle_width=axis.nozzle_width() if wants_nozzle else None,
        has_nozzle=axis.nozzle is not None,
        origin=(axis.anchor + axis.origin * axis.axes[0]).tolist(),
        length=axis.exit - axis.origin,
    )
