"""Models side by side: the mean and spread of each figure over the seeds."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from specks.outputs.tables import staged_table
from specks.reports.page import REPORT_FILE, write_page
from specks.reports.plots import plot

Figures = dict[str, float]  # a class's AP is under "map50:NAME" and "map50_95:NAME"

_MAIN = {
    "precision": ("P", ".3f"),
    "recall": ("R", ".3f"),
    "f1": ("F1", ".3f"),
    "map50": ("mAP50", ".3f"),
    "map50_95": ("mAP50-95", ".3f"),
    "parameters": ("Parameters", ",.0f"),
    "gflops": ("GFLOPs", ".2f"),
    "file_mb": ("File, MB", ".2f"),
    "latency_ms": ("Latency, ms", ".1f"),
    "int8": ("Runs in INT8", ".0%"),  # a run stays in float where INT8 would cost accuracy
}


@dataclass(frozen=True)
class Comparison:
    runs: dict[str, list[Figures]]  # of each model, one for each seed
    failures: dict[str, str] = field(default_factory=dict)  # why each of these runs has no figures
    main_figures = tuple(_MAIN)

    @property
    def figures(self) -> list[str]:
        met = (key for runs in self.runs.values() for run in runs for key in run)
        return list(dict.fromkeys([*_MAIN, *met]))

    def mean_and_spread(self, name: str, key: str) -> tuple[float | None, float | None]:
        """The spread is the sample standard deviation, which one run does not have."""
        values = [run[key] for run in self.runs[name] if key in run]
        mean = statistics.fmean(values) if values else None
        return mean, statistics.stdev(values) if len(values) > 1 else None

    def summary(self) -> dict[str, Any]:
        """What `specks compare --json` prints."""
        models = {}
        for name, runs in self.runs.items():
            means, spreads = zip(*(self.mean_and_spread(name, k) for k in runs[0]), strict=True)
            mean, spread = (dict(zip(runs[0], part, strict=True)) for part in (means, spreads))
            models[name] = {"mean": mean, "spread": spread, "runs": runs}
        return {"models": models, "failures": self.failures}

    def as_text(self, keys: Sequence[str]) -> tuple[list[str], list[list[str]]]:
        def cell(name: str, key: str) -> str:
            mean, spread = self.mean_and_spread(name, key)
            style = _MAIN.get(key, ("", ".3f"))[1]
            if mean is None:
                return "–"
            varies = spread is not None and key not in ("parameters", "gflops", "file_mb", "int8")
            return f"{mean:{style}} ± {spread:{style}}" if varies else f"{mean:{style}}"

        heading = [_MAIN[key][0] if key in _MAIN else key.partition(":")[2] for key in keys]
        return ["Model", *heading], [[name, *(cell(name, k) for k in keys)] for name in self.runs]


def _plots(comparison: Comparison) -> list[dict[str, str]]:
    names = list(comparison.runs)

    def dots(key: str) -> dict[str, str]:
        def paint(axes: Axes) -> None:
            for row, name in enumerate(names):
                values = [run[key] for run in comparison.runs[name]]
                axes.plot(values, [row] * len(values), "o", color=f"C{row}", alpha=0.7)
                axes.plot(statistics.fmean(values), row, "k|", markersize=14)
            axes.set_yticks(range(len(names)), [name[:24] for name in names])
            axes.set_ylim(len(names) - 0.5, -0.5)

        return plot(f"{_MAIN[key][0]} of each run, and the mean", "", "", paint, left=0.36)

    def against_latency(axes: Axes) -> None:
        drawn = {}
        for row, name in enumerate(names):
            x, y = (comparison.mean_and_spread(name, key)[0] for key in ("latency_ms", "map50"))
            if x is not None and y is not None:
                drawn[name[:24]] = axes.plot(x, y, "os^"[row // 10 % 3], color=f"C{row}")[0]
        axes.set_xlim(left=0)
        axes.legend(list(drawn.values()), list(drawn))

    speed = plot("Accuracy against time", "latency, ms", "mAP50", against_latency)
    return [dots("map50"), dots("map50_95"), speed]


def write_comparison(
    out: Path, comparison: Comparison, *, title: str, facts: Mapping[str, object]
) -> None:
    """table.csv and report.html."""
    keys = comparison.figures
    columns = ["model", "runs", *(key + ending for key in keys for ending in ("", "_sd"))]
    with staged_table(out / "table.csv", columns) as table:
        table.add(
            [name, len(runs), *(v for key in keys for v in comparison.mean_and_spread(name, key))]
            for name, runs in comparison.runs.items()
        )
    sections = {"Overall": comparison.main_figures} | {
        f"{heading} by class": [key for key in keys if key.startswith(prefix)]
        for heading, prefix in (("AP50", "map50:"), ("AP50-95", "map50_95:"))
    }
    tables = {heading: comparison.as_text(chosen) for heading, chosen in sections.items()}
    write_page(
        out / REPORT_FILE,
        "comparison.html",
        title=title,
        facts=facts,
        tables=tables,
        failures=comparison.failures,
        plots=_plots(comparison),
    )
