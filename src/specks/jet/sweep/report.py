"""Writes a sweep's folder: the map with sample frames, and its table."""

import itertools
import json
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from specks.datasets.spreadsheet import value_text
from specks.files import new_folder
from specks.jet.monitor import status
from specks.jet.monitor.overlay import COLOURS
from specks.jet.sweep.recordings import CLEAN_SHARE, UNREADABLE, ParameterSweep, Recording
from specks.jet.vision.reading import LABELS
from specks.jet.vision.record import SHOWN, in_words
from specks.outputs.tables import Table, setting_headings
from specks.reports.page import REPORT_FILE, data_uri, write_page
from specks.reports.plots import plot

# Colours that the colour-blind can tell apart (Okabe and Ito), and a shape for each.
_MARKS = {
    status.OK: ("#009e73", "o"),
    status.SATELLITES: ("#d55e00", "D"),
    status.TAILS: ("#e69f00", "^"),
    status.NO_BREAKOFF: ("#0072b2", "s"),
    status.NO_JET: ("#cc79a7", "v"),
    status.NO_PICTURE: ("#555555", "X"),
    status.DRIFT: ("#56b4e9", "P"),
    UNREADABLE: ("#000000", "X"),
}
_MOST_PLOTS, _MOST_TICKS = 12, 8


def _map(
    sweep: ParameterSweep, title: str, recordings: list[Recording], axes: tuple[int, ...]
) -> dict[str, str]:
    def places(chosen: list[Recording]) -> list[list[Any]]:
        x, *y = ([recording.setting[axis] for recording in chosen] for axis in axes)
        return [x, *(y or [[0] * len(x)])]

    def paint(chart: Axes) -> None:
        size = min(200, 9000 / len(recordings) ** 0.9)
        for state, (colour, marker) in _MARKS.items():
            if chosen := [recording for recording in recordings if recording.state == state]:
                x, y = places(chosen)
                chart.scatter(x, y, s=size, c=colour, marker=marker, label=state)
        if best := [r for r in recordings if r.setting == sweep.window.best]:
            x, y = places(best)
            chart.scatter(x, y, 3 * size, "none", edgecolors="black", label="recommended")
        for set_ticks, values in zip(
            (chart.set_xticks, chart.set_yticks), places(recordings), strict=True
        ):
            if len(set(values)) <= _MOST_TICKS and not isinstance(values[0], str):
                set_ticks(sorted(set(values)))
        chart.get_yaxis().set_visible(len(axes) > 1)
        chart.margins(0.14)
        chart.set_position((0.14, 0.14, 0.59, 0.76))
        legend = chart.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for handle in legend.legend_handles:
            handle.set_sizes([50])  # type: ignore[union-attr]

    x, *y = (sweep.columns[axis] for axis in axes)
    return plot(title, x, "".join(y), paint)


def _maps(sweep: ParameterSweep) -> list[dict[str, str]]:
    """Plots the two columns with most values for each value of the rest, or else each pair."""
    levels = [
        len({r.setting[axis] for r in sweep.recordings}) for axis in range(len(sweep.columns))
    ]
    order = sorted(range(len(levels)), key=lambda axis: -levels[axis])
    slices = defaultdict(list)
    for recording in sweep.recordings:
        rest = (
            f"{sweep.columns[axis]} {value_text(recording.setting[axis])}" for axis in order[2:]
        )
        slices[", ".join(rest) or "Drop states"].append(recording)
    if len(slices) <= _MOST_PLOTS:
        return [_map(sweep, *item, tuple(sorted(order[:2]))) for item in slices.items()]
    pairs = itertools.islice(itertools.combinations(order, 2), _MOST_PLOTS)
    return [
        _map(sweep, "Drop states, at any other setting", sweep.recordings, pair) for pair in pairs
    ]


def _table(sweep: ParameterSweep) -> tuple[list[str], list[list[object]]]:
    words = [in_words(recording.values) for recording in sweep.recordings]
    known = [name for name in SHOWN if any(name in each for each in words)]
    rows: list[list[object]] = [
        [
            recording.name,
            *map(value_text, recording.setting),
            recording.state,
            f"{recording.clean_share:.0%} of {recording.frames}",
            sweep.row(recording)["margin"] or "–",
            *(values.get(name, "–") for name in known),
        ]
        for recording, values in zip(sweep.recordings, words, strict=True)
    ]
    return ["recording", *sweep.columns, "state", "clean frames", "margin", *known], rows


def _write_csv(path: Path, sweep: ParameterSweep) -> None:
    rows = list(map(sweep.row, sweep.recordings))
    columns = setting_headings(sweep.columns, rows[0])
    with closing(Table(path, ["recording", *columns, *list(rows[0])[2:]])) as table:
        table.add(
            [name, *settings.values(), *rest] for name, settings, *rest in map(dict.values, rows)
        )


def write_map(out: Path, sweep: ParameterSweep, model: object) -> Path:
    """Writes the map into the new folder `out`, and returns the report's path."""
    samples = [
        {
            "uri": data_uri(recording.sample, "image/jpeg"),
            "setting": sweep.described(recording.setting),
            "state": recording.state,
            "colour": _MARKS[recording.state][0],
            "is_best": recording.setting == sweep.window.best,
        }
        for recording in sweep.recordings
        if recording.sample
    ]
    counts = [[sweep.described(r.setting), *r.per_frame.values()] for r in sweep.recordings]
    with new_folder(out) as staging:
        _write_csv(staging / "map.csv", sweep)
        (staging / "map.json").write_text(json.dumps(sweep.summary(), indent=1), "utf-8")
        write_page(
            staging / REPORT_FILE,
            "jet_map.html",
            title="Operating window",
            advice=sweep.advice,
            margin=sweep.window.best and sweep.window.margins[sweep.window.best].inside,
            clean_share=CLEAN_SHARE,
            plots=_maps(sweep),
            table=_table(sweep),
            counts=(["setting", *LABELS], counts),
            samples=samples,
            colours=COLOURS,
            facts={"Conditions": sweep.file, "Model": model},
        )
    return out / REPORT_FILE
