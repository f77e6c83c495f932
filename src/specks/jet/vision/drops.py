"""Gives each drop its label and size.

The detector says what is a drop, and whether it has a tail. Outlines give every size, and say
what is attached to the jet and what is small enough to be a satellite.
"""

import math
from collections.abc import Iterator
from itertools import chain
from statistics import median
from typing import NamedTuple

import numpy as np

from specks.jet.vision.bodies import NO_BODY, SATELLITE_SHARE, SHARP, SOLID, main_diameter
from specks.jet.vision.layout import ON_LINE, Axis, Layout
from specks.jet.vision.pieces import ROUND, Piece, apart, pieces_of
from specks.jet.vision.reading import BALL, SATELLITE, STICK_TOGETHER, TRAILING_TAIL, TRAIN, Drop
from specks.measurement.revolution import Rows, sphere_diameter

_LEAST_SHADOW = 0.08  # An out-of-focus satellite stops at least this share of the light.


class Crop(NamedTuple):
    """The measured picture is the frame from `corner` (x + iy) on, reduced `zoom` times."""

    zoom: float = 1
    corner: complex = 0

    def point(self, place: complex) -> list[float]:
        place = self.zoom * place + self.corner
        return [place.real, place.imag]

    def box(self, xyxy: list[float]) -> list[float]:
        if self == (1, 0):
            return xyxy
        return self.point(complex(*xyxy[:2])) + self.point(complex(*xyxy[2:]))


class _Sized(NamedTuple):
    piece: Piece
    xyxy: list[float]
    volume: float
    diameter: float
    place: complex  # the centre of mass, turned
    width: float
    darkness: float
    is_cut: bool


def _sized(layout: Layout, rows: Rows) -> list[list[_Sized]]:
    """Measures the pieces of all jets at once, and returns them by jet."""
    by_jet: list[list[_Sized]] = [[] for _ in layout.axes]
    if pieces := pieces_of(layout, rows):
        bodies = layout.matched.bodies
        owner, start, stop = np.array([piece[:3] for piece in pieces]).T
        volume, along, across, width = rows.solids(start, stop, bodies.blur[owner])
        diameter = np.asarray(sphere_diameter(volume))
        sizes = bodies.xyxy[owner], volume, diameter, along + 1j * across, width
        is_cut = bodies.is_cut.copy()
        is_cut[[axis.jet for axis in layout.axes if axis.jet is not None]] = False
        columns = (column.tolist() for column in (*sizes, bodies.darkness[owner], is_cut[owner]))
        for jet, sized in zip(
            layout.axis_of[owner].tolist(), map(_Sized, pieces, *columns, strict=True), strict=True
        ):
            by_jet[jet].append(sized)
    return by_jet


class _Classifier:
    """Labels one jet's drops. One under `least_main` across is always a satellite."""

    def __init__(
        self,
        layout: Layout,
        rows: Rows,
        axis: Axis,
        sized: list[_Sized],
        least_main: float,
        crop: Crop,
    ) -> None:
        self._layout, self._matched, self._rows, self._axis = layout, layout.matched, rows, axis
        self._sized, self._crop, ink = sized, crop, layout.matched.ink
        whole = [s.diameter for s in sized if s.darkness > SOLID * ink and not s.is_cut]
        self._main = main_diameter(whole) if whole else layout.size
        self._least_main = max(SATELLITE_SHARE * self._main, least_main)
        self._ink = median([s.darkness for s in sized if s.diameter >= self._main] or [ink])
        self._is_train, self._origin = axis.drops >= TRAIN, axis.origin
        # A train's satellites fly in its line. A lone drop's may be anywhere in its lane.
        self._reach = self._main if self._is_train else layout.lane / 2

    def drops(self, pale: list[int]) -> Iterator[Drop]:
        """`pale` are the findings that have no outline."""
        return filter(None, chain(map(self._outlined, self._sized), map(self._pale, pale)))

    def _has_tail(self, sized: _Sized, is_round: bool) -> bool:
        piece = sized.piece
        if piece.finding is not None and self._matched.labels[piece.finding] == TRAILING_TAIL:
            # The detector may see a tail that is too faint to outline.
            return not (is_round and (sized.is_cut or piece.has_lost_tail))
        if is_round:
            return False
        thin = np.count_nonzero(self._rows.width[piece.start : piece.stop] < sized.width / 2)
        return bool(thin > SATELLITE_SHARE * sized.width)

    def _label(self, sized: _Sized, is_round: bool) -> str | None:
        if sized.piece.body == self._axis.jet:
            return STICK_TOGETHER
        if sized.is_cut and sized.width < self._least_main:
            return None  # It may be a sliver of anything.
        if not sized.is_cut and sized.diameter < self._least_main:
            return SATELLITE
        if sized.darkness < SOLID * self._ink:
            return None
        return TRAILING_TAIL if self._has_tail(sized, is_round) else BALL

    def _pale_volume(self, xyxy: list[float], place: complex) -> float | None:
        """Estimates a volume from the shadow's sum, which blur keeps. It is None for a stain."""
        matched = self._matched
        shadow = matched.scene.shadow_around(xyxy)
        area = float(shadow[shadow > -_LEAST_SHADOW].sum()) / self._ink
        if (darkest := float(shadow.max())) < _LEAST_SHADOW or area <= 0:
            return None
        if self._is_train and darkest < SOLID * self._ink:
            # A train's satellites are as much in focus as its drops.
            blur = median(matched.bodies.blur[matched.owners[matched.is_main]].tolist())
            in_focus = self._ink * (1 - math.exp(-area / (math.tau * blur**2)))
            if self._axis.distance(place) > ON_LINE * self._main or darkest < SOLID * in_focus:
                return None
        return math.pi / 6 * (4 * area / math.pi) ** 1.5

    def _drop(
        self,
        label: str,
        finding: int | None,
        xyxy: list[float],
        place: complex,
        volume: float | None,
    ) -> Drop:
        crop, axis = self._crop, self._axis
        return Drop(
            label,
            None if finding is None else self._matched.confidences[finding],
            crop.box(xyxy),
            crop.point(place * self._layout.forward),
            volume and volume * crop.zoom**3,
            (place.real - self._origin) * crop.zoom,
            axis.distance(place) < self._reach,
        )

    def _outlined(self, sized: _Sized) -> Drop | None:
        piece, xyxy = sized.piece, sized.xyxy
        is_round = (length := piece.stop - piece.start) < ROUND * sized.width
        if (label := self._label(sized, is_round)) is None:
            return None
        is_partial = piece.is_part or (is_round and label == TRAILING_TAIL)
        if piece.finding is not None and (is_partial or sized.darkness < SOLID * self._ink):
            xyxy = self._matched.found.xyxy[piece.finding].tolist()
        volume = None if sized.is_cut else sized.volume
        if label == SATELLITE and sized.darkness < SHARP * self._ink and not piece.is_part:
            if (unblurred := self._pale_volume(xyxy, sized.place)) is None:
                return None
            volume = unblurred if length < 2 * sized.width else volume
        return self._drop(label, piece.finding, xyxy, sized.place, volume)

    def _pale(self, finding: int) -> Drop | None:
        """Measures a satellite that is too pale to have an outline."""
        xyxy = self._matched.found.xyxy[finding].tolist()
        place = complex(self._layout.turned(self._matched.centres[finding]))
        if place.real <= self._origin or (volume := self._pale_volume(xyxy, place)) is None:
            return None
        return self._drop(SATELLITE, finding, xyxy, place, volume)


def drops_of(layout: Layout, rows: Rows, least_main: float, crop: Crop) -> Iterator[list[Drop]]:
    """Yields each jet's drops in the order of their flight, in pixels of the frame."""
    matched, pale = layout.matched, list[list[int]]([] for _ in layout.axes)
    unowned = [f for f in matched.findings.get(NO_BODY, ()) if matched.labels[f] == SATELLITE]
    if unowned := apart(matched.found.xyxy, unowned):
        jets = layout.nearest(layout.turned(matched.centres[unowned]))[0]
        for jet, finding in zip(jets, unowned, strict=True):
            pale[jet].append(finding)
    for axis, sized, own in zip(layout.axes, _sized(layout, rows), pale, strict=True):
        drops = _Classifier(layout, rows, axis, sized, least_main, crop).drops(own)
        yield sorted(drops, key=lambda drop: drop.along)
