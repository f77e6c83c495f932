"""Decides which way the jets run."""

import cmath
import math
from collections.abc import Iterator
from statistics import median, median_low
from typing import NamedTuple

import cv2
import numpy as np

from specks import boxes
from specks.jet.vision.bodies import MatchedBodies
from specks.jet.vision.geometry import QUARTER_TURN, heading_of, tilt_of
from specks.jet.vision.layout import LONG, ON_LINE, Layout
from specks.jet.vision.reading import DIRECTIONS, TRAILING_TAIL, Direction
from specks.measurement.silhouettes import as_places

_ALIKE = math.radians(10)  # Headings this close find the same jets and nozzles.
_TRUE = math.radians(2)  # Headings this close give the same sizes.
_AS_NEAR = 0.85
_OVAL = 0.03  # A rounder drop has the same volume about any axis.


class _Evidence(NamedTuple):
    """The signs that the jets run at a heading. An earlier one outweighs all later ones."""

    fits_count: bool
    has_jets: bool
    has_tails: bool
    nozzle_nearness: float
    is_straight: bool
    is_expected: bool  # It gives a row if one is expected, and else trains.


def _axis_of_ovals(matched: MatchedBodies) -> float | None:
    """A drop is symmetric about its path, so an oval one shows that up to a quarter turn."""
    moments = []
    for body in matched.owners[matched.is_main].tolist():
        outline = as_places(matched.bodies.points[matched.bodies.outline(body)])
        squares = np.square(outline - outline.mean())
        moments.append((squares.sum() / np.abs(squares).sum()) ** 2)
    moment = complex(np.mean(moments))
    return cmath.phase(moment) / 4 if abs(moment) > _OVAL**2 else None


def _slants(matched: MatchedBodies) -> Iterator[float]:
    """Yields the headings of the longest body, of the drops' axes, and of the line they form."""
    bodies = matched.bodies
    lengths = boxes.sides(bodies.xyxy).max(1) * matched.is_solid
    if lengths[longest := int(lengths.argmax())] > 2 * matched.size:
        outline = bodies.points[bodies.owner == longest]
        yield cmath.phase(complex(*cv2.fitLine(outline, cv2.DIST_L2, 0, 0, 0)[:2, 0]))
    if (axis := _axis_of_ovals(matched)) is not None:
        yield axis
    centres = matched.centres[matched.is_main]
    steps = centres[:, None] - centres
    distances = np.where(np.abs(steps) > matched.size, np.abs(steps), np.inf)
    if np.isfinite(distances).any():
        steps = steps[np.arange(len(steps)), distances.argmin(1)]
        yield float(
            np.angle(steps[np.abs(np.sin(np.angle(steps[:, None] / steps))).sum(1).argmin()])
        )


def _candidates(matched: MatchedBodies, wanted: float, is_known: bool) -> Iterator[float]:
    """Yields the frame's four directions, and any that the liquid suggests, the likeliest first."""
    yield wanted
    tilts = [0.0]
    for slant in _slants(matched):
        if all(abs(tilt_of(slant - tilt)) > _ALIKE for tilt in tilts):
            tilts.append(tilt_of(slant))
    turns = [0] if is_known else sorted(range(len(DIRECTIONS)), key=lambda turn: turn == 2)
    yield from [wanted + turn * QUARTER_TURN + tilt for turn in turns for tilt in tilts][1:]


def _tails_point_upstream(layout: Layout) -> bool:
    matched, leads = layout.matched, []
    for finding in np.flatnonzero(matched.is_main).tolist():
        if matched.labels[finding] == TRAILING_TAIL:
            body = matched.owners[finding]
            # This leaves out a ligament that has pinched off, and the head that it has left.
            length = layout.last[body] - layout.first[body]
            if 1 - ON_LINE < layout.width[body] / layout.size < min(length / layout.size, 1.5):
                outline = matched.bodies.outline(body)
                along, across = layout.along[outline], layout.across[outline]
                widest = (along[across.argmin()] + along[across.argmax()]) / 2
                leads.append(2 * (widest - layout.middle[body].real))
    return bool(leads) and median(leads) > ON_LINE * layout.size


def _jet_length(layout: Layout) -> float:
    """Returns the jets' usual length in drops. It is 0 unless most drops come from a jet."""
    axes = [axis for axis in layout.axes if axis.drops]
    is_on_line = layout.is_on_line[layout.matched.owners[layout.matched.is_main]]
    if 2 * np.count_nonzero(is_on_line) < len(is_on_line):
        return 0
    lengths = [0 if axis.jet is None else layout.last[axis.jet] - axis.origin for axis in axes]
    return median_low(lengths or [0]) / layout.size


def _nozzle_nearness(layout: Layout) -> float:
    """This grows with the drops that have a nozzle behind them, and with how near that is."""
    axes = [axis for axis in layout.axes if axis.drops]
    rooted = [(a.drops, a.start.real - a.nozzle) for a in axes if a.nozzle is not None]
    if 2 * len(rooted) <= len(axes):
        return 0
    drops, gaps = zip(*rooted, strict=True)
    return sum(drops) / median(gaps)


def _evidence(layout: Layout, opposite: Layout | None, expected: int | None) -> _Evidence:
    axes, nearness = layout.axes, _nozzle_nearness(layout)
    if opposite and nearness / 2 < _nozzle_nearness(opposite) < 2 * nearness:
        nearness = 0  # The drops fly between two walls, such as electrodes.
    distances = layout.distance[layout.matched.is_solid]
    return _Evidence(
        fits_count=not expected or len(axes) <= 2 * expected,
        has_jets=_jet_length(layout) > 0,
        has_tails=_tails_point_upstream(layout),
        nozzle_nearness=nearness,
        is_straight=bool(np.mean(distances < ON_LINE * layout.size) > 0.8),
        is_expected=len(axes) > 1 if (expected or 1) > 1 else max(a.drops for a in axes) > 1,
    )


def _refined(layout: Layout, expected: int | None) -> Layout:
    """Turns the layout to the line of its trains, or else to the axis of its lone drops."""
    if slopes := [axis.slope for axis in layout.axes if axis.slope is not None]:
        turn = math.atan(median(slopes))
        return (
            Layout(layout.matched, layout.heading + turn, expected) if abs(turn) > _TRUE else layout
        )
    if (axis := _axis_of_ovals(layout.matched)) is None or _jet_length(layout):
        return layout
    if abs(turn := tilt_of(axis - layout.heading)) < _ALIKE:
        return layout
    turned = Layout(layout.matched, layout.heading + turn, expected)
    is_as_good = 2 * _nozzle_nearness(turned) >= _nozzle_nearness(layout)
    return turned if is_as_good and len(turned.axes) == len(layout.axes) else layout


def find_layout(
    matched: MatchedBodies, known: Direction | None, usual: Direction, expected: int | None
) -> Layout:
    """Keeps to a `known` direction, and else to the `usual` one unless the frame disagrees."""
    layouts: list[Layout] = []
    for heading in _candidates(matched, heading_of(known or usual), bool(known)):
        layouts.append(layout := Layout(matched, heading, expected))
        if _jet_length(layout) > LONG:
            return _refined(layout, expected)

    def evidence(layout: Layout) -> _Evidence:
        opposite = (o for o in layouts if cmath.isclose(o.forward, -layout.forward))
        return _evidence(layout, next(opposite, None), expected)

    signs = list(map(evidence, layouts))
    best = max(signs)
    # A nozzle is about as near at a slant, so an earlier heading wins unless it is clearly further.
    near = best._replace(nozzle_nearness=_AS_NEAR * best.nozzle_nearness)
    forward = layouts[signs.index(best)].forward
    rivals = (own for own, sign in zip(layouts, signs, strict=True) if sign >= near)
    return _refined(next(own for own in rivals if abs(own.forward - forward) < 1), expected)
