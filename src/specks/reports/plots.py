"""Plots as SVG pictures."""

import io
import warnings
from collections.abc import Callable, Mapping

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from specks.reports.page import data_uri

_STYLE = {
    "svg.fonttype": "none",  # the browser has fonts for every script
    "text.parse_math": False,  # a class may be called $5
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.fontsize": 8,
}
_MOST_IN_LEGEND = 12


def plot(
    title: str, xlabel: str, ylabel: str, paint: Callable[[Axes], object], left: float = 0.14
) -> dict[str, str]:
    """`left` is the share of the width kept for the y axis's labels."""
    svg = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.8, 3.4))
        axes = figure.add_axes(
            (left, 0.14, 0.96 - left, 0.76), title=title, xlabel=xlabel, ylabel=ylabel
        )
        paint(axes)
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return {"title": title, "uri": data_uri(svg.getvalue(), "image/svg+xml")}


def line_plot(
    title: str,
    xlabel: str,
    ylabel: str,
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]],
    **settings: object,
) -> dict[str, str]:
    def paint(axes: Axes) -> None:
        drawn = [axes.plot(x, y, linewidth=1.4)[0] for x, y in lines.values()]
        axes.set(**settings)
        if 0 < len(lines) <= _MOST_IN_LEGEND:
            axes.legend(drawn, list(lines))

    return plot(title, xlabel, ylabel, paint)
