"""The report on a model: its scores, its mistakes and, after training, how that went."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from specks.evaluation.scores import Evaluation
from specks.reports.gallery import galleries
from specks.reports.page import write_page
from specks.reports.plots import line_plot

_LEVELS = np.linspace(0.02, 1, 99)
_UNIT_SQUARE = {"xlim": (0, 1), "ylim": (0, 1.02)}


def _score_plots(evaluation: Evaluation) -> list[dict[str, str]]:
    matches, names = evaluation.matches, evaluation.class_names
    present = np.unique(matches.true_class).tolist()
    levels, recalls = _LEVELS, np.linspace(0, 1, 101)
    precision = evaluation.average_precision.precision[0, :, :, 0]
    by_recall = {names[c]: (recalls, precision[:, c]) for c in present}
    f1 = {names[c]: (levels, matches.curve(c, levels)[2]) for c in present}
    reached = levels[levels <= matches.confidence.max(initial=0)]
    pooled = zip(("precision", "recall", "F1"), matches.curve(None, reached), strict=True)
    return [
        line_plot(
            "Precision against recall, IoU 0.5", "recall", "precision", by_recall, **_UNIT_SQUARE
        ),
        line_plot(
            "All classes, by threshold",
            "confidence",
            "",
            {n: (reached, y) for n, y in pooled},
            **_UNIT_SQUARE,
        ),
        line_plot("F1 by threshold", "confidence", "F1", f1, **_UNIT_SQUARE),
    ]


def _trade_plot(evaluation: Evaluation) -> dict[str, str]:
    rows = [evaluation.stops.summary(level) for level in _LEVELS.tolist()]
    lines = {
        name: (_LEVELS, np.array([row[key]["share"] for row in rows]))
        for key, name in (("false_stops", "good frames that stop"), ("missed", "objects that pass"))
        if rows[0][key]["of"]
    }
    lines["the station's threshold"] = np.full(2, evaluation.station["threshold"]), np.r_[0, 1]
    return line_plot("False stops against misses", "threshold", "share", lines, **_UNIT_SQUARE)


def _training_plots(history: Sequence[Mapping[str, float]]) -> list[dict[str, str]]:
    def series(**keys: str) -> dict[str, tuple[list[float], list[float]]]:
        return {
            name.replace("_", "-"): (
                [point["seconds"] / 60 for point in history if key in point],
                [point[key] for point in history if key in point],
            )
            for name, key in keys.items()
        }

    return [
        line_plot("Training loss", "minutes", "loss", series(loss="loss"), ylim=(0, None)),
        line_plot(
            "Validation", "minutes", "", series(mAP50="map50", mAP50_95="map50_95"), ylim=(0, 1.02)
        ),
    ]


def write_evaluation_report(
    path: Path,
    evaluation: Evaluation,
    *,
    title: str,
    facts: Mapping[str, object],
    history: Sequence[Mapping[str, float]] = (),
) -> None:
    confusion = evaluation.confusion
    shown = [*np.flatnonzero(confusion.sum(0)[:-1] + confusion.sum(1)[:-1]), len(confusion) - 1]
    write_page(
        path,
        "evaluation.html",
        title=title,
        facts=facts,
        evaluation=evaluation,
        confusion_names=[(*evaluation.class_names, "nothing")[index] for index in shown],
        confusion=confusion[np.ix_(shown, shown)].tolist(),
        plots=_score_plots(evaluation) if evaluation.overall["objects"] else [],
        trade=_trade_plot(evaluation.unseen or evaluation),
        training_plots=_training_plots(history) if history else [],
        **galleries(evaluation),
    )
