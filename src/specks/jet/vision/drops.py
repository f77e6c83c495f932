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
from numpy.typing import NDArray

from specks import boxes
from specks.jet.vision.axis import Axis
from specks.jet.vision.bodies import NO_BODY, SATELLITE_SHARE, SOLID, MatchedBodies, main_diameter
from specks.jet.vision.pieces import SHARP, Piece, apart, pieces_of
from specks.jet.vision.reading import BALL, SATELLITE, STICK_TOGETHER, TRAILING_TAIL, Drop
from specks.measurement.revolution import Rows, sphere_diameter

_LEAST_SHADOW = 0.08  # An out-of-focus satellite stops at least this share of the light.
_ROUND = 1.3  # A ball is at most this many widths long.


class _Sized(NamedTuple):
    piece: Piece
    centre: list[float]
    volume: float
    along: float
    across: float
    width: float
    darkness: float
    is_cut: bool

    @property
    def diameter(self) -> float:
        return sphere_diameter(self.volume)

    @property
    def elongation(self) -> float:
        return (self.piece.stop - self.piece.start) / max(self.width, 1e-6)


def _sized(matched: MatchedBodies, axis: Axis, rows: Rows, jet: int | None) -> list[_Sized]:
    if not (pieces := pieces_of(matched, axis, rows, jet)):
        return []
    bodies, (owner, start, stop) = matched.bodies, np.array([piece[:3] for piece in pieces]).T
    solids = rows.solids(start, stop, bodies.blur[owner])
    centres = np.array([solids.along, solids.across]).T @ axis.axes + axis.anchor
    columns = centres, *solids, bodies.darkness[owner], bodies.is_cut[owner] & (owner != jet)
    return list(map(_Sized, pieces, *(column.tolist() for column in columns)))


class DropClassifier:
    """Yields the labelled drops. One under `least_main` across is always a satellite."""

    def __init__(
        self, matched: MatchedBodies, axis: Axis, rows: Rows, jet: int | None, least_main: float
    ) -> None:
        self._matched, self._axis, self._rows, self._jet = matched, axis, rows, jet
        self._least_main, self._is_train = least_main, matched.is_main.sum() > 2
        self._sized = sized = _sized(matched, axis, rows, jet)
        whole = [s.diameter for s in sized if s.darkness > SOLID * matched.ink and not s.is_cut]
        self._main = main_diameter(np.array(whole)) if whole else matched.size
        self._ink = median([s.darkness for s in sized if s.diameter >= self._main] or [matched.ink])

    def __iter__(self) -> Iterator[Drop]:
        outlined = map(self._outlined, self._sized)
        unowned = apart(self._matched.found.xyxy, self._matched.findings.get(NO_BODY, []))
        return filter(None, chain(outlined, map(self._pale, unowned)))

    def _said(self, piece: Piece) -> str | None:
        return None if piece.finding is None else self._matched.labels[piece.finding]

    def _is_in_line(self, across: float) -> bool:
        return not self._is_train or abs(across) < self._main

    def _has_tail(self, sized: _Sized) -> bool:
        said = self._said(sized.piece)
        if sized.elongation < _ROUND:  # the detector may see a tail that is too faint to outline
            return said == TRAILING_TAIL and not (sized.is_cut or sized.piece.has_lost_tail)
        if said == TRAILING_TAIL:
            return True
        widths = self._rows.width[sized.piece.start : sized.piece.stop]
        thin = np.count_nonzero(widths < 0.5 * sized.width) / sized.width
        return bool(thin > (0.8 if said == BALL else 0.45))

    def _label(self, sized: _Sized) -> str | None:
        if sized.piece.body == self._jet:
            return STICK_TOGETHER
        if sized.is_cut and sized.width < SATELLITE_SHARE * self._main:
            return None  # it may be a sliver of anything
        share = 0.7 if self._said(sized.piece) == SATELLITE else SATELLITE_SHARE
        if not sized.is_cut and sized.diameter < max(share * self._main, self._least_main):
            return SATELLITE
        if sized.darkness < 0.55 * self._ink:
            return None
        return TRAILING_TAIL if self._has_tail(sized) else BALL

    def _pale_volume(self, xyxy: NDArray, across: float) -> float | None:
        """Estimates a volume from the shadow's sum, which blur keeps. It is None for a stain."""
        margin = 2 + 0.3 * float(boxes.sides(xyxy).min())
        shadow = self._matched.scene.shadow_in(xyxy + margin * np.array([-1, -1, 1, 1]))
        area = float(shadow[shadow > -_LEAST_SHADOW].sum()) / self._ink
        if (darkest := float(shadow.max())) < _LEAST_SHADOW or area <= 0:
            return None
        if self._is_train and darkest < SOLID * self._ink:
            # A train's satellites fly in its line, and are as much in focus as its drops.
            blur = np.median(self._matched.bodies.blur[self._matched.owners[self._matched.is_main]])
            in_focus = self._ink * (1 - math.exp(-area / (2 * math.pi * blur**2)))
            if abs(across) > 0.3 * self._main or darkest < SOLID * in_focus:
                return None
        return 4 / 3 * math.pi * (area / math.pi) ** 1.5

    def _outlined(self, sized: _Sized) -> Drop | None:
        if (label := self._label(sized)) is None:
            return None
        piece, found = sized.piece, self._matched.found
        xyxy, confidence = self._matched.bodies.xyxy[piece.body], None
        if piece.finding is not None:
            confidence = float(found.confidence[piece.finding])
            lacks_tail = label == TRAILING_TAIL and sized.elongation < _ROUND
            if piece.is_part or lacks_tail or sized.darkness < SOLID * self._ink:
                xyxy = found.xyxy[piece.finding]
        volume = None if sized.is_cut else sized.volume
        if label == SATELLITE and sized.darkness < SHARP * self._ink and not piece.is_part:
            if (unblurred := self._pale_volume(xyxy, sized.across)) is None:
                return None
            volume = unblurred if sized.elongation < 2 else volume
        along, is_in_line = sized.along - self._axis.origin, self._is_in_line(sized.across)
        return Drop(label, confidence, xyxy.tolist(), sized.centre, volume, along, is_in_line)

    def _pale(self, finding: int) -> Drop | None:
        """Measures a satellite that is too pale to have an outline."""
        found, origin = self._matched.found, self._axis.origin
        xyxy, confidence = found.xyxy[finding], float(found.confidence[finding])
        along, across = map(float, self._axis.place(centre := boxes.centres(xyxy)))
        if self._matched.labels[finding] != SATELLITE or along <= origin:
            return None
        if (volume := self._pale_volume(xyxy, across)) is None:
            return None
        place = along - origin, self._is_in_line(across)
        return Drop(SATELLITE, confidence, xyxy.tolist(), centre.tolist(), volume, *place)
