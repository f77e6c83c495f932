"""Plots a sweep: the drop states, and volume and velocity over each setting."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from specks.datasets.spreadsheet import value_text
from specks.jet.monitor import status
from specks.jet.sweep.recordings import UNREADABLE, ParameterSweep, Recording
from specks.jet.sweep.target import measured_key
from specks.jet.vision.record import SHOWN
from specks.reports.plots import plot

# Colours that the colour-blind can tell apart (Okabe and Ito), and a shape for each.
MARKS = {
    status.OK: ("#009e73", "o"),
    status.SATELLITES: ("#d55e00", "D"),
    status.TAILS: ("#e69f00", "^"),
    status.NO_BREAKOFF: ("#0072b2", "s"),
    status.NO_JET: ("#cc79a7", "v"),
    status.WEAK: ("#cc79a7", "<"),
    status.DEFLECTED: ("#0072b2", ">"),
    status.NO_PICTURE: ("#555555", "X"),
    status.LOW_CONTRAST: ("#555555", "d"),
    status.DRIFT: ("#56b4e9", "P"),
    UNREADABLE: ("#000000", "X"),
}
_MOST_PLOTS, _MOST_TICKS = 12, 8
_Place = tuple[Any, Any]


def _tick(axis: Axis, values: Sequence[Any]) -> None:
    if len(set(values)) <= _MOST_TICKS and not isinstance(values[0], str):
        axis.set_ticks(sorted(set(values)))


def _paint(
    chart: Axes, sweep: ParameterSweep, places: list[tuple[_Place, Recording]], size: float
) -> None:
    """Different states at one place are drawn side by side, so that none hides another."""
    x, y = zip(*(place for place, _ in places), strict=True)
    chart.scatter(x, y, 0)  # This sets the axes' ranges, which the shifted marks do not.
    states, marks = defaultdict[_Place, dict[str, None]](dict), defaultdict(list)
    for place, recording in places:
        states[place][recording.state] = None
    for place, own in states.items():
        for number, state in enumerate(own):
            marks[state, number - (len(own) - 1) / 2].append(place)
    figure = chart.get_figure(root=True)
    best = {place for place, recording in places if sweep.is_recommended(recording.setting)}
    for (state, shift), own_places in marks.items():
        moved = offset_copy(chart.transData, figure, shift * size**0.5, units="points")
        scatter, (colour, marker) = partial(chart.scatter, transform=moved), MARKS[state]
        scatter(
            [x for x, _ in own_places], [y for _, y in own_places], s=size, c=colour, marker=marker
        )
        for place in best.intersection(own_places) if state == status.OK else ():
            scatter(*place, s=3 * size, c="none", edgecolors="black", zorder=2)
    handles = [
        Line2D([], [], color=colour, marker=marker, linestyle="", label=state)
        for state, (colour, marker) in MARKS.items()
        if any(state == own for own, _ in marks)
    ]
    if best:
        ring: dict[str, Any] = {"marker": "o", "markerfacecolor": "none", "linestyle": ""}
        handles.append(Line2D([], [], color="black", label="recommended", **ring))
    _tick(chart.xaxis, x)
    chart.margins(0.14)
    chart.set_position((0.16, 0.14, 0.57, 0.76))
    chart.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _map(
    sweep: ParameterSweep, title: str, recordings: list[Recording], axes: tuple[int, ...]
) -> dict[str, str]:
    def paint(chart: Axes) -> None:
        places = [
            ((r.setting[axes[0]], r.setting[axes[1]] if axes[1:] else 0), r) for r in recordings
        ]
        _paint(chart, sweep, places, min(160, 1500 / len(recordings) ** 0.9 + 6))
        _tick(chart.yaxis, [y for (_, y), _ in places])
        chart.yaxis.set_visible(len(axes) > 1)

    x, *y = (sweep.columns[axis] for axis in axes)
    return plot(title, x, "".join(y), paint)


def _by_levels(sweep: ParameterSweep) -> list[int]:
    """Returns the columns' numbers, those with most values first."""
    levels = [len(set(own)) for own in zip(*(r.setting for r in sweep.recordings), strict=True)]
    return sorted(range(len(levels)), key=lambda axis: -levels[axis])


def state_maps(sweep: ParameterSweep) -> list[dict[str, str]]:
    """Plots the two columns with most values for each value of the rest, or else in pairs."""
    order, slices = _by_levels(sweep), defaultdict(list)
    for recording in sweep.recordings:
        rest = (f"{sweep.columns[a]} {value_text(recording.setting[a])}" for a in order[2:])
        slices[", ".join(rest) or "Drop states"].append(recording)
    if len(slices) <= _MOST_PLOTS:
        return [_map(sweep, *item, tuple(sorted(order[:2]))) for item in slices.items()]
    pairs = itertools.islice(zip(order[::2], [*order[1::2], order[0]], strict=False), _MOST_PLOTS)
    title = "Drop states, at any other setting"
    return [_map(sweep, title, sweep.recordings, pair) for pair in pairs]


def quantity_plots(sweep: ParameterSweep, quantity: str) -> Iterator[dict[str, str]]:
    """Plots a quantity over each setting. There are no plots if it was never measured."""
    key = measured_key(quantity, [recording.values for recording in sweep.recordings])
    measured = [recording for recording in sweep.recordings if recording.values[key]]

    def paint(axis: int, chart: Axes) -> None:
        _paint(chart, sweep, [((r.setting[axis], r.values[key]), r) for r in measured], 36)
        if wanted := sweep.target.values.get(key):
            chart.axhline(wanted, color="black", linestyle="--", linewidth=1)
        chart.ticklabel_format(axis="y", useOffset=False)

    label = f"{quantity}, {dict(SHOWN[quantity])[key].split()[-1]}"
    for axis in sorted(_by_levels(sweep)[:_MOST_PLOTS]) if measured else ():
        column = sweep.columns[axis]
        yield plot(f"{quantity.capitalize()} over {column}", column, label, partial(paint, axis))
