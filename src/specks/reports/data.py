"""The report on a data set: counts, boxes and problems."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from specks import boxes
from specks.datasets.dataset import Dataset, class_counts
from specks.reports.page import write_page
from specks.reports.plots import plot

_MOST_BARS, _MOST_PROBLEMS = 20, 2000


def _plots(dataset: Dataset) -> list[dict[str, str]]:
    samples = dataset.samples
    counts = class_counts(samples, len(dataset.class_names))
    if not counts.any():
        return []
    sides = np.concatenate([boxes.sides(s.xyxy[s.is_object]) for s in samples])
    shares = [boxes.centres(s.xyxy[s.is_object]) / (s.width, s.height) for s in samples]
    places = np.concatenate(shares)

    def balance(axes: Axes) -> None:
        order = counts.argsort()[-_MOST_BARS:]
        axes.barh(
            range(len(order)),
            counts[order],
            tick_label=[dataset.class_names[i][:16] for i in order],
        )

    def sizes(axes: Axes) -> None:
        top = sides.max() * 1.05
        cells = axes.hexbin(*sides.T, gridsize=40, extent=(0, top, 0, top), mincnt=1)
        axes.figure.colorbar(cells, label="boxes")

    def positions(axes: Axes) -> None:
        cells = axes.hist2d(places[:, 0], places[:, 1], bins=24, range=((0, 1), (0, 1)), cmin=1)[3]
        axes.invert_yaxis()
        axes.figure.colorbar(cells, label="boxes")

    return [
        plot("Class balance", "boxes", "", balance, left=0.26),
        plot("Box sizes", "width, px", "height, px", sizes),
        plot("Box centres", "share of the width", "share of the height", positions),
    ]


def write_data_report(
    path: Path, dataset: Dataset, suspects: Sequence[Mapping[str, object]] | None = None
) -> None:
    """`suspects` has a gallery for each kind of likely label error, if a model looked for them."""
    classes = len(dataset.class_names)
    parts = {name: dataset.split(name) for name in dataset.split_sizes()} | {"all": dataset.samples}
    write_page(
        path,
        "data.html",
        title=f"Data check: {dataset.path.name}",
        facts={"Data": dataset.path, "Format": dataset.format},
        class_names=dataset.class_names,
        parts={
            name: (
                len(part),
                sum(not len(s.xyxy) for s in part),
                class_counts(part, classes).tolist(),
            )
            for name, part in parts.items()
        },
        plots=_plots(dataset),
        suspects=suspects,
        problems=dataset.problems[:_MOST_PROBLEMS],
        problem_count=len(dataset.problems),
    )
