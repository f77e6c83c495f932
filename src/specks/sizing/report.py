"""The report.html of `specks measure`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from specks.drawing import class_colour
from specks.errors import FileError
from specks.measurement.distribution import Basis, Distribution
from specks.reports.page import data_uri, write_page
from specks.reports.plots import line_plot, plot
from specks.sizing.pictures import CUT_COLOUR, UNSIZED_COLOUR, Shown
from specks.sizing.summary import SizeSummary, unit_text

_MOST_PLOTTED, _MOST_LISTED = 12, 400
_PERCENTS = np.linspace(0, 100, 201)


def _histogram(own: Distribution, basis: str, unit: str) -> dict[str, str]:
    def paint(axes: Axes) -> None:
        bins = int(np.clip(len(own.sizes) ** 0.5, 5, 40))
        axes.hist(own.sizes, bins, weights=100 * own.weights / own.weights.sum(), rwidth=0.92)
        median = float(own.at(50))
        axes.axvline(median, color="black", linestyle="--", label=f"D50 {median:.3g} {unit}")
        axes.legend()

    return plot(f"Diameter by {basis}", f"diameter, {unit}", f"% of the {basis}", paint)


def _plots(summary: SizeSummary) -> list[dict[str, str]]:
    unit, bases = unit_text(summary.unit), tuple[Basis, ...](("number", "volume"))
    diameters = {basis: summary.sample.distribution("diameter", basis) for basis in bases}
    plots = [_histogram(own, basis, unit) for basis, own in diameters.items() if own.is_sound]
    curves = {f"diameter by {basis}": own for basis, own in diameters.items()}
    curves |= {
        f"{name} by number": summary.sample.distribution(name) for name in ("length", "width")
    }
    lines = {name: (own.at(_PERCENTS), _PERCENTS) for name, own in curves.items() if own.is_sound}
    return [*plots, line_plot("Cumulative", f"size, {unit}", "% below it", lines)] if lines else []


def write_report(
    path: Path,
    summaries: Sequence[SizeSummary],
    names: Sequence[str],
    warnings: Sequence[str],
    pictures: Sequence[tuple[Shown, bytes]],
    problems: Sequence[FileError],
    facts: Mapping[str, object],
) -> None:
    overall = [own for own in summaries if own.folder is None]
    # Where only one class occurs, all classes together would repeat its plots.
    plotted = {(own.unit, own.count, own.label or ""): own for own in overall if own.sized}
    repeats = {(unit, count, "") for unit, count, label in plotted if label}
    plotted = {key: own for key, own in plotted.items() if key not in repeats}
    colours = [(name, class_colour(number)) for number, name in enumerate(names)]
    write_page(
        path,
        "measure.html",
        title="Counts and sizes",
        facts=facts,
        warnings=warnings,
        overall=overall,
        folders=[own for own in summaries if own.folder and own.count][:_MOST_LISTED],
        plots=[(own, _plots(own)) for own in list(plotted.values())[:_MOST_PLOTTED]],
        legend=[*colours, ("cut by the edge", CUT_COLOUR), ("not sized", UNSIZED_COLOUR)],
        pictures=[(shown, data_uri(jpeg, "image/jpeg")) for shown, jpeg in pictures],
        problems=problems,
        unit_text=unit_text,
    )
