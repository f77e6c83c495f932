"""Finds the operating window: the clean settings, and the one that lies furthest inside them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specks.datasets.spreadsheet import Value

Setting = tuple[Value, ...]


class Margin(NamedTuple):
    """Distances are in steps. A column's step is the mean gap between its tried values."""

    inside: float  # to a fault, or to the first step past the tried range
    from_faults: float


@dataclass(frozen=True)
class OperatingWindow:
    margins: dict[Setting, Margin]  # of the clean settings
    best: Setting | None


def find_window(is_clean: dict[Setting, bool]) -> OperatingWindow:
    """Text, such as an ink's name, has no distance: each value has a window of its own."""
    settings, clean = list(is_clean), np.array(list(is_clean.values()))
    numeric = [i for i, value in enumerate(settings[0]) if not isinstance(value, str)]
    texts = [tuple(value for value in setting if isinstance(value, str)) for setting in settings]
    groups = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    group = np.array([groups[text] for text in texts])
    values = np.array([[setting[i] for i in numeric] for setting in settings], float)
    gaps = np.array([len(set(column)) - 1 for column in values.T])
    values, gaps = values[:, gaps > 0], gaps[gaps > 0]
    steps = (values - values.min(0)) / np.ptp(values, axis=0) * gaps
    to_edge = np.minimum(steps, gaps - steps).min(1, initial=np.inf) + 1
    margins, ranks = {}, {}
    for row in np.flatnonzero(clean):
        distances, is_kin = np.linalg.norm(steps - steps[row], axis=1), group == group[row]
        from_faults = round(float(distances[is_kin & ~clean].min(initial=np.inf)), 6)
        margin = Margin(min(from_faults, round(float(to_edge[row]), 6)), from_faults)
        margins[settings[row]] = margin
        ranks[settings[row]] = (*margin, -distances[is_kin & clean].mean())
    return OperatingWindow(margins, max(ranks, key=ranks.__getitem__, default=None))
