"""The operating window: which settings are clean, and which lies furthest inside."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specks.datasets.conditions import Conditions, Value, find_heading
from specks.errors import FileError

Setting = tuple[Value, ...]

# Columns that tell recordings apart, or calibrate them, and are set on no printer.
_NOT_SETTINGS: tuple[str, ...] = (
    "um_per_px",
    "µm/px",
    "um/px",
    "no",
    "nr",
    "number",
    "id",
    "index",
    "row",
    "run",
)
_NOT_SETTINGS += "sequence", "sequence no", "condition", "repeat", "replicate", "take", "frames"
_NOT_SETTINGS += "date", "time", "note", "notes", "comment", "comments", "remarks", "operator", "#"


def in_text(value: Value) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def setting_columns(table: Conditions, wanted: Sequence[str] = ()) -> list[str]:
    """The wanted ones, or else those that vary, less any that only restates an earlier one."""

    def values(*columns: str) -> set[Setting]:
        return {tuple(row.values[column] for column in columns) for row in table.rows}

    chosen: list[str] = []
    for name in wanted:
        if (column := table.column(name)) is None:
            raise FileError(table.file, f"has no column {name!r}, only {', '.join(table.columns)}")
        chosen += [column] * (column not in chosen)
    candidates = [c for c in table.columns if not wanted and not find_heading([c], *_NOT_SETTINGS)]
    for column in candidates:
        levels = values(column) - {(None,)}
        is_text = any(isinstance(value, str) for (value,) in levels)
        is_remark = is_text and ((None,) in values(column) or len(levels) == len(table.rows))
        restates = any(len(values(c, column)) == len(values(c)) == len(levels) for c in chosen)
        if len(levels) > 1 and not (is_remark or restates):
            chosen.append(column)
    if not (chosen := chosen or candidates[:1]):
        raise FileError(table.file, "has no column of settings; name one with --by")
    for row in table.rows:
        for column in chosen:
            if row.values[column] is None:
                cause = f"has nothing under {column!r}; fill it in, or name the settings with --by"
                raise FileError(table.file, cause, row.line)
    return chosen


class Margin(NamedTuple):
    """Distances in steps: a column's step is the mean gap between its tried values."""

    inside: float  # to a fault, or to the first step past the tried range
    from_faults: float


@dataclass(frozen=True)
class Window:
    margins: dict[Setting, Margin]  # of the clean settings
    best: Setting | None


def find_window(is_clean: dict[Setting, bool]) -> Window:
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
    return Window(margins, max(ranks, key=ranks.__getitem__, default=None))
