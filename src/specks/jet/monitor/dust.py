"""Tells a drop on demand from a speck on the glass, which takes several frames."""

import math
from collections import deque

from specks.jet.vision.reading import TRAILING_TAIL, TRAIN, Drop, Reading

_REMEMBERED = 8  # frames that had drops
_LEAST_MOVE, _SAME_SIZE = 0.1, 0.25  # in diameters


def _has_moved(drop: Drop, earlier: Reading) -> bool:
    """Tells whether the earlier frame had a drop of this size, but none in this place."""
    size = drop.diameter or 0
    return any(abs((d.diameter or 0) - size) < _SAME_SIZE * size for d in earlier.mains) and all(
        math.dist(d.centre, drop.centre) > _LEAST_MOVE * size for d in earlier.drops
    )


def are_abreast(row: list[Reading], is_expected: bool) -> bool:
    """Tells whether a row's first drops line up across the view, as specks of dust would not.

    Two are enough in a row that `is_expected`, or of which a nozzle is in view.
    """
    leads = sorted(
        (jet.mains[0].along, jet.diameter or 0, jet.has_nozzle)
        for jet in row
        if 0 < len(jet.mains) < TRAIN
    )
    if len(leads) > 1 and any(has_nozzle for *_, has_nozzle in leads):
        return True
    pairs = zip(leads, leads[1 if is_expected else TRAIN - 1 :], strict=False)
    return any(last[0] - first[0] < first[1] for first, last in pairs)


class DustCheck:
    """If `is_swept`, the strobe's delay changes, so no real drop stands still, even at a nozzle."""

    def __init__(self, is_swept: bool) -> None:
        self._is_swept, self._recent = is_swept, deque[Reading](maxlen=_REMEMBERED)

    def may_be_dust(self, reading: Reading) -> bool:
        """Returns True while nothing shows that the drops move. Call it for every frame."""
        if not (drops := reading.mains):
            return False
        recent = list(self._recent)
        self._recent.append(reading)
        if reading.has_jet or len(drops) >= TRAIN:
            return False
        if reading.has_nozzle and not (self._is_swept and len(recent) == _REMEMBERED):
            return False
        alike = [earlier for earlier in recent if len(earlier.mains) <= TRAIN]
        return not any(
            drop.label == TRAILING_TAIL or any(_has_moved(drop, earlier) for earlier in alike)
            for drop in drops
        )
