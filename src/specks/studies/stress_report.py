"""The report on what a model tolerates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from specks.reports.page import picture, write_page
from specks.reports.plots import line_plot
from specks.simulation.disturbances import DISTURBANCES
from specks.studies.stress import SCORES, TOLERATED_POINTS, Stress


def _section(result: Stress, name: str, close_ups: list[NDArray]) -> dict[str, Any]:
    none = {"level": 0, "description": "undisturbed", **result.undisturbed.overall}
    rows, kind = [none, *result.disturbances[name]], DISTURBANCES[name]
    levels = [row["level"] for row in rows]
    lines = {title: (levels, [row[key] for row in rows]) for key, title in SCORES.items()}
    axis = kind.wording.format(level="x", rest="100 − x")
    return {
        "name": name,
        "verdict": result.verdict(name),
        "plot": line_plot(name, axis, "", lines, ylim=(0, 1.02), xticks=levels),
        "levels": [
            row | {"uri": picture(pixels), "is_fine": number <= len(result.tolerated(name))}
            for number, (row, pixels) in enumerate(zip(rows, close_ups, strict=True))
        ],
    }


def write_stress_report(
    path: Path, result: Stress, close_ups: dict[str, list[NDArray]], facts: Mapping[str, object]
) -> None:
    write_page(
        path,
        "stress.html",
        title="What the model tolerates",
        facts=facts,
        undisturbed=result.undisturbed,
        points=TOLERATED_POINTS,
        sections=[_section(result, name, pictures) for name, pictures in close_ups.items()],
    )
