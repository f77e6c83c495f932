"""Measures the jets from a normalised frame and a detector's boxes."""

import math
from itertools import accumulate, pairwise
from statistics import median, median_low
from typing import NamedTuple

import numpy as np

from specks.detections import Detections
from specks.jet.settings import WatchSettings
from specks.jet.vision import nozzles
from specks.jet.vision.bodies import main_drops, match
from specks.jet.vision.drops import Crop, drops_of
from specks.jet.vision.geometry import direction_of, slope_of, tilt_of
from specks.jet.vision.heading import find_layout
from specks.jet.vision.layout import ON_LINE, Axis, Layout
from specks.jet.vision.lighting import MEASURABLE, VISIBLE
from specks.jet.vision.reading import BALL, TRAIN, UPRIGHT, Direction, Drop, Reading
from specks.measurement.revolution import Rows
from specks.measurement.silhouettes import Backlit

_LEAST_INK = 0.25  # Beside something so much darker, a lone spot is more likely a stain.


class _Train(NamedTuple):
    volume: float | None = None
    spacing: float | None = None
    slope: float | None = None  # relative to the layout's heading


class _Column(NamedTuple):
    breakoff: float | None = None
    width: float | None = None
    slope: float | None = None


def _spacing(along: list[float]) -> float:
    """Fits the drops' spacing. A missing drop leaves a double gap, and a stray two short ones."""
    gaps = [b - a for a, b in pairwise(along)]
    usual = max(median_low(gaps), 1)
    is_stray = [False, *(max(pair) < 0.8 * usual for pair in pairwise(gaps)), False]
    along = [place for place, strays in zip(along, is_stray, strict=True) if not strays]
    steps = (max(round((b - a) / usual), 1) for a, b in pairwise(along))
    return slope_of(list(accumulate(steps, initial=0)), along)


def _train(drops: list[Drop], forward: complex, size: float) -> _Train:
    if not (mains := [drop for drop in drops if drop.is_main]):
        return _Train()
    # A tail holds its drop's centre of mass back, and may be too thin to be measured in full.
    balls = [drop for drop in mains if drop.label == BALL]
    chosen = balls if len(balls) > 1 else mains
    volume = median([drop.volume or 0 for drop in chosen])
    places = [complex(*drop.centre) / forward for drop in chosen]
    along, across = [place.real for place in places], [place.imag for place in places]
    if along[-1] - along[0] <= size / 2:
        return _Train(volume)
    slope = slope_of(along, across)
    return _Train(volume, _spacing(along) * math.hypot(1, slope), slope)


def _column(layout: Layout, rows: Rows, axis: Axis, zoom: float) -> _Column:
    """Measures the jet. Width and slope come from its first half, before the ripple has grown."""
    if (jet := axis.jet) is None:
        return _Column()
    size, length, stretch = layout.size, float(layout.last[jet] - axis.origin), abs(axis.step)
    breakoff = zoom * length * stretch if layout.last[jet] < axis.exit - 2 else None
    start = rows.start[jet] + max(axis.origin - layout.first[jet], 0)
    even = slice(round(start + ON_LINE * size), round(start + min(length / 2, length - size)))
    if (count := min(even.stop, rows.stop[jet]) - even.start) <= ON_LINE * size:
        return _Column(breakoff)
    even, slope = slice(even.start, even.start + count), None
    if count > size and axis.drops < TRAIN:
        slope = slope_of(rows.along[even].tolist(), rows.middle[even].tolist())
    return _Column(breakoff, zoom * float(np.sort(rows.width[even])[count // 2]) / stretch, slope)


def _reading(
    layout: Layout, rows: Rows, axis: Axis, drops: list[Drop], crop: Crop, settings: WatchSettings
) -> Reading:
    train = _train(drops, layout.forward, crop.zoom * layout.size)
    column = _column(layout, rows, axis, crop.zoom)
    slope = column.slope if train.slope is None else train.slope
    heading = layout.heading + math.atan(slope or 0)
    origin, nozzle_width = axis.at(axis.origin) * layout.forward, None
    if settings.nozzle_width_um and axis.nozzle is not None:
        nozzle_width = nozzles.outer_width(layout.matched.scene, origin, layout.forward)
    direction, start = settings.direction or direction_of(heading), crop.point(origin)
    return Reading(
        tuple(drops),
        has_jet=axis.jet is not None,
        direction=direction,
        angle_deg=None if slope is None else math.degrees(tilt_of(heading)),
        volume=train.volume,
        spacing=train.spacing,
        breakoff=column.breakoff,
        jet_width=column.width,
        nozzle_width=nozzle_width and crop.zoom * nozzle_width,
        has_nozzle=axis.nozzle is not None,
        origin=start,
        place=start[direction not in UPRIGHT],
        length=crop.zoom * (axis.exit - axis.origin),
    )


def measure(
    scene: Backlit,
    noise: float,
    found: Detections,
    settings: WatchSettings,
    *,
    usual: Direction,
    least_main: float,
    crop: Crop,
) -> list[Reading]:
    """Returns the jets in order across the view. They run the `usual` way if nothing shows another.

    `noise`, `found` and `least_main`, the least diameter of a main drop, are in the scene's units.
    """
    is_main, ink = main_drops(scene, found)
    if not ink or (ink < _LEAST_INK and is_main.sum() <= TRAIN):
        return []
    contrast = ink * scene.light_at(found.xyxy[is_main])
    if contrast < MEASURABLE * noise:
        return [Reading(is_faint=True)] if contrast > VISIBLE * noise else []
    if (matched := match(scene, found, is_main, ink)) is None:
        return []
    layout = find_layout(matched, settings.direction, usual, settings.nozzles)
    rows = Rows(matched.bodies, layout.along, layout.across)
    jets = zip(layout.axes, drops_of(layout, rows, least_main, crop), strict=True)
    readings = [_reading(layout, rows, axis, drops, crop, settings) for axis, drops in jets]
    return sorted(readings, key=lambda reading: reading.place)
