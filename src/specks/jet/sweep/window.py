"""Finds the operating window: the clean settings, and the one to recommend among them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specks.datasets.spreadsheet import Value

Setting = tuple[Value, ...]
# These say why a setting won, in the order of a margin's fields.
_REASONS = (
    "It is the clean setting furthest from any fault and from the edge of what was tried.",
    "No clean setting has more room, and this one is furthest from faults.",
    "Other clean settings have as much room, and this one is nearest to their middle.",
)


class Margin(NamedTuple):
    """Distances are in steps. A column's step is the mean gap between its tried values."""

    inside: float  # to a fault, or to the first step past the tried range
    from_faults: float
    centrality: float  # the mean distance to the clean settings, negated
    is_on_edge: bool


class Choice(NamedTuple):
    group: Setting  # the values of the columns that hold text
    setting: Setting | None
    reason: str


@dataclass(frozen=True)
class OperatingWindow:
    margins: dict[Setting, Margin]  # of the clean settings
    choices: list[Choice]  # one for each group
    best: Setting | None


def _margins(is_clean: dict[Setting, bool]) -> dict[Setting, Margin]:
    settings, clean = list(is_clean), np.array(list(is_clean.values()))
    values = np.array([[v for v in each if not isinstance(v, str)] for each in settings], float)
    gaps = np.array([len(set(column)) - 1 for column in values.T])
    values, gaps = values[:, gaps > 0], gaps[gaps > 0]
    steps = (values - values.min(0)) / np.ptp(values, axis=0) * gaps
    to_edge = np.minimum(steps, gaps - steps).min(1, initial=np.inf) + 1
    margins = {}
    for row in np.flatnonzero(clean):
        distances = np.linalg.norm(steps - steps[row], axis=1)
        lengths = distances[~clean].min(initial=np.inf), to_edge[row], distances[clean].mean()
        from_faults, from_edge, from_clean = np.round(lengths, 6).tolist()
        inside = min(from_faults, from_edge)
        margins[settings[row]] = Margin(inside, from_faults, -from_clean, from_edge == 1)
    return margins


def _reason(best: Margin, others: list[Margin]) -> str:
    if not others:
        return "It is the only clean setting."
    ties = sum(best[:length] == max(others)[:length] for length in (1, 2))
    return _REASONS[ties if ties or not best.is_on_edge else 1]


def _choice(
    group: Setting, margins: dict[Setting, Margin], misses: Mapping[Setting, float] | None
) -> Choice:
    if not margins:
        return Choice(group, None, "No setting is clean, so none is recommended.")
    ranked = sorted(margins, key=margins.__getitem__, reverse=True)
    if misses is None:
        best, reason = ranked[0], _reason(margins[ranked[0]], [margins[s] for s in ranked[1:]])
    elif measured := [setting for setting in ranked if setting in misses]:
        best = min(measured, key=misses.__getitem__)
        reason = "It is the clean setting nearest to the target."
    else:
        return Choice(group, None, "The target's quantity was measured at no clean setting.")
    if misses is None and margins[best].is_on_edge:
        reason += " It lies on the edge of what was tried, so try settings beyond it."
    return Choice(group, best, reason)


def find_window(
    is_clean: dict[Setting, bool], misses: Mapping[Setting, float] | None = None
) -> OperatingWindow:
    """Text, such as an ink's name, has no distance: each value has a window of its own.

    With `misses`, how far each setting is from a target, the nearest clean setting is chosen.
    """
    groups = defaultdict[Setting, dict[Setting, bool]](dict)
    for setting, value in is_clean.items():
        groups[tuple(each for each in setting if isinstance(each, str))][setting] = value
    margins, choices = dict[Setting, Margin](), []
    for group, own in groups.items():
        margins |= (found := _margins(own))
        choices.append(_choice(group, found, misses))
    chosen = [choice.setting for choice in choices if choice.setting]
    chosen.sort(key=margins.__getitem__, reverse=True)
    best = min(chosen, key=lambda setting: misses[setting] if misses else 0, default=None)
    return OperatingWindow(margins, choices, best)
