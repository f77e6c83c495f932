"""Numbers the jets of a row of nozzles, and finds those that differ from the rest."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import median, median_high, median_low
from typing import NamedTuple

import numpy as np

from specks.jet.monitor.good import ANGLE_DEG, PLACE_SHARE, SPREADS
from specks.jet.monitor.status import DEFLECTED, WEAK
from specks.jet.vision.geometry import slope_of
from specks.jet.vision.reading import TRAIN, Reading
from specks.progress import log

_WEAK_SHARE = 0.2  # A weak jet has this much less volume or speed than the row's usual.
_GAP_COST = 0.05  # in pitches; of two fits that are as good, the one with fewer dead nozzles wins


class _Grid(NamedTuple):
    cost: float
    places: list[float]


def _grid(
    seen: Sequence[float], guess: float, count: int | None, view: tuple[float, float]
) -> _Grid:
    """Lays evenly spaced nozzles, about `guess` apart, over the places of the jets."""
    gaps = [b - a for a, b in pairwise(seen)]
    steps = [max(round(gap / guess), 1) for gap in gaps]
    numbers = list(accumulate(steps, initial=0))
    if (spare := (count or numbers[-1] + 1) - 1 - numbers[-1]) < 0:
        return _Grid(math.inf, [])
    pitch = slope_of(numbers, seen) or guess
    first = median([place - number * pitch for number, place in zip(numbers, seen, strict=True)])
    cost = sum(abs(gap / pitch - step) for gap, step in zip(gaps, steps, strict=True))
    cost += _GAP_COST * (sum(steps) - len(steps))
    # Nothing shows at which end dead nozzles lie, so the row is taken to be centred in the view.
    excess = (first - sum(view) / 2) / pitch + (numbers[-1] + spare) / 2
    before = min(max(round(excess), 0), spare)
    places = [first + (number - before) * pitch for number in range(numbers[-1] + spare + 1)]
    if count:
        outside = max(view[0] - places[0], places[-1] - view[1], 0) / pitch
        cost += outside + abs(excess - before) * pitch / (view[1] - view[0])
    return _Grid(cost, places)


def nozzle_places(
    seen: Sequence[float], count: int | None, view: tuple[float, float]
) -> list[float]:
    """Returns where each nozzle is, even a dead one. `view` is the span across the row."""
    lane = (view[1] - view[0]) / (count or 1)
    if not seen:
        return [view[0] + (number + 0.5) * lane for number in range(count or 1)]
    gaps = sorted(b - a for a, b in pairwise(seen) if b > a)
    guesses = [lane, *gaps[:1], *gaps[-1:], median(gaps or [lane])]
    if count and gaps:
        guesses += [gaps[0] / parts for parts in range(2, count - len(seen) + 2)]
    return min(_grid(seen, guess, count, view) for guess in guesses).places


def _fullest(jets: list[Reading], count: int) -> list[Reading]:
    ranked = sorted(jets, key=lambda j: (j.has_jet, j.has_nozzle, len(j.mains), j.volume or 0))
    return sorted(ranked[-count:], key=lambda jet: jet.place)


class NozzleRow:
    """Remembers where the nozzles are, so that a jet keeps its number and a dead one is missed.

    `count` is the user's word on their number, and `places` are those of a good state.
    """

    def __init__(self, count: int | None, places: Sequence[float], steady_frames: int) -> None:
        self._count, self.places, self._is_fixed = count, list(places), bool(places)
        self._steady_frames, self._pairs = steady_frames, 0
        self._known_from = 0  # so many jets
        self._has_warned = False

    def _nearest(self, place: float) -> int:
        return min(range(len(self.places)), key=lambda number: abs(self.places[number] - place))

    def _has_moved(self, jets: list[Reading]) -> bool:
        misses = [abs(self.places[self._nearest(jet.place)] - jet.place) for jet in jets]
        pitch = self.places[1] - self.places[0]
        return len(jets) > 1 and median_low(misses) > PLACE_SHARE * pitch

    def _learn(self, jets: list[Reading], view: tuple[float, float]) -> None:
        # Two jets might be one jet and a speck of dust, until they have lasted.
        self._pairs = (self._pairs + 1) * (len(jets) == 2)
        if self._known_from and len(jets) <= self._known_from and not self._has_moved(jets):
            return
        self.places = nozzle_places([jet.place for jet in jets], self._count, view)
        is_row = self._count or len(jets) >= TRAIN or self._pairs >= self._steady_frames
        self._known_from = len(jets) if is_row and len(self.places) > 1 else 0

    def _warn_of_surplus(self, jets: list[Reading]) -> None:
        sure = sum(jet.has_jet or jet.has_nozzle for jet in jets)
        if self._count and sure > self._count and not self._has_warned:
            self._has_warned = True
            log.warning("%d jets are in view, and only %d are watched", sure, self._count)

    def arranged(self, jets: list[Reading], view: tuple[float, float]) -> list[Reading]:
        """Returns a reading for each nozzle. That of a dead one is empty."""
        blank = next((jet for jet in jets if jet.is_faint or not jet.has_picture), Reading())
        jets = [jet for jet in jets if jet.drops or jet.has_jet]
        self._warn_of_surplus(jets)
        if not self._is_fixed:
            self._learn(jets := _fullest(jets, self._count or len(jets)), view)
        if len(jets) == len(self.places) and not self._is_fixed:
            return jets
        row: dict[int, Reading] = {}
        for jet in sorted(jets, key=lambda jet: len(jet.mains)):
            row[self._nearest(jet.place)] = jet
        return [row.get(n) or replace(blank, place=place) for n, place in enumerate(self.places)]


def _outliers(values: dict[int, float], usual: float, least: float) -> set[int]:
    """Returns the keys whose value misses `usual` by over `least`, and by over four sigmas."""
    misses = {number: abs(value - usual) for number, value in values.items()}
    limit = max(least, SPREADS * median_low(misses.values()))
    return {number for number, miss in misses.items() if miss > limit}


def odd_ones(row: list[Reading], velocities: list[float | None]) -> list[list[str]]:
    """Returns each nozzle's faults, by comparison with the other jets of the frame."""
    jets = {number: jet for number, jet in enumerate(row) if jet.mains}
    weak, deflected = set[int](), set[int]()
    if len(jets) > 1:
        measures = [(j.volume, velocities[n], j.spacing, j.flight) for n, j in jets.items()]
        for measure in zip(*measures, strict=True):
            if not (values := {n: own for n, own in zip(jets, measure, strict=True) if own}):
                continue
            usual = median_high(values.values())
            weak |= {n for n in _outliers(values, usual, _WEAK_SHARE * usual) if values[n] < usual}
        if angles := {n: jet.angle_deg for n, jet in jets.items() if jet.angle_deg is not None}:
            usual = min(median_low(angles.values()), median_high(angles.values()), key=abs)
            deflected |= _outliers(angles, usual, ANGLE_DEG)
        # A lone drop shows no angle, but it leaves its place in the row.
        numbers, places = np.array([(n, jet.place) for n, jet in jets.items()]).T
        first, second = np.triu_indices(len(jets), 1)
        pitches = (places[second] - places[first]) / (numbers[second] - numbers[first])
        starts = dict(zip(jets, (places - np.median(pitches) * numbers).tolist(), strict=True))
        reach = PLACE_SHARE * median([jet.diameter or 0 for jet in jets.values()])
        deflected |= _outliers(starts, median(starts.values()), reach)
    return [[WEAK] * (n in weak) + [DEFLECTED] * (n in deflected) for n in range(len(row))]
