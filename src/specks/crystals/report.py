"""A screen's report.html."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from specks.crystals import plots
from specks.crystals.labels import short_labels
from specks.crystals.results import ConditionResult, FormResult, ranked
from specks.crystals.tally import Example
from specks.datasets.spreadsheet import value_text
from specks.errors import FileError
from specks.measurement.distribution import PERCENTILES
from specks.reports.page import data_uri, write_page
from specks.sizing.summary import unit_text
from specks.threads import Worker

_MOST_SHOWN = 400  # The page shows this many conditions. The tables have all.
_MOST_DIAGRAMS = 24
_CROPS_IN_A_PAGE, _CROPS_FOR_A_SHARE = 2400, 6


@dataclass(frozen=True)
class ReportOptions:
    """The form that the report ranks for, and the variables of its phase diagram."""

    form: int
    x: str | None
    y: str | None


def _near_percentiles(form: FormResult) -> list[Example]:
    lengths = [length for length in form.lengths.percentiles if length is not None]
    return [min(form.sized_examples, key=lambda e: abs(e.length - at)) for at in lengths]


def _galleries(
    shown: Sequence[ConditionResult],
    forms: Sequence[str],
    cut_out: Callable[[Iterable[Example]], dict],
) -> list[list[dict[str, Any]]]:
    """Picks, for each condition, example crops of each form that occurs and of its sizes."""
    shares = sum(bool(form.examples) for o in shown for form in (*o.forms, o.empty))
    room = _CROPS_IN_A_PAGE // max(shares, 1)
    each, has_sizes = min(max(room - len(PERCENTILES), 1), _CROPS_FOR_A_SHARE), room > 3
    picks = [
        [
            (name, form, form.examples[:each], _near_percentiles(form) if has_sizes else [])
            for name, form in zip([*forms, "empty"], [*o.forms, o.empty], strict=True)
        ]
        for o in shown
    ]
    crops = cut_out(e for rows in picks for *_, held, sized in rows for e in held + sized)

    def pictures(examples: list[Example]) -> list[dict[str, Any]]:
        return [
            {
                "uri": data_uri(crops[id(e)], "image/jpeg"),
                "file": f"{PurePath(e.source).name}, frame {e.frame}",
                "length": e.length,
            }
            for e in examples
            if id(e) in crops
        ]

    return [
        [
            {"name": name, "form": form, "held": pictures(held), "sized": pictures(sized)}
            for name, form, held, sized in rows
        ]
        for rows in picks
    ]


def _phases(
    outcomes: Sequence[ConditionResult], forms: Sequence[str], options: ReportOptions
) -> dict[str, list[dict[str, str]] | None]:
    """Returns each group's diagrams. A group has None if the page has no room for it."""
    if not (x := options.x):
        return {}
    groups = plots.phase_groups(outcomes, x, options.y)
    each = len(groups) == 1 or len(groups) * (1 + len(forms)) <= _MOST_DIAGRAMS
    return {
        name: plots.phase_diagrams(own, forms, x, options.y, each) if n < _MOST_DIAGRAMS else None
        for n, (name, own) in enumerate(groups.items())
    }


def _plots(
    shown: Sequence[ConditionResult],
    rankings: Sequence[Sequence[ConditionResult]],
    forms: Sequence[str],
    options: ReportOptions,
) -> dict[str, list[dict[str, str]]]:
    forms = short_labels(forms, 30, 1)
    plotted = enumerate(forms[: plots.MOST_FORMS])
    lengths = (plots.length_plot(rankings[form], form, name) for form, name in plotted)
    time_units = sorted({outcome.kinetics.unit for outcome in shown if outcome.kinetics})
    best = rankings[options.form][: plots.MOST_LINES]
    return {
        "ranking": [plots.ranking_plot(best, options.form, forms[options.form])] if best else [],
        "lengths": list(filter(None, lengths)),
        "kinetics": [plots.kinetics_plot(shown, unit) for unit in time_units],
    }


def write_report(
    path: Path,
    outcomes: Sequence[ConditionResult],
    forms: Sequence[str],
    options: ReportOptions,
    cut_out: Callable[[Iterable[Example]], dict[int, bytes]],
    alert: str | None,
    problems: Sequence[FileError],
    facts: Mapping[str, object],
) -> None:
    rankings = [ranked(outcomes, form) for form in range(len(forms))]
    ranking = rankings[options.form]
    shown = [*ranking, *(outcome for outcome in outcomes if not outcome.n)][:_MOST_SHOWN]
    with closing(Worker()) as aside:  # the pool cuts the crops while this thread plots
        galleries = aside.submit(partial(_galleries, shown, forms, cut_out))
        drawn = _plots(shown, rankings, forms, options)
        phases = _phases(outcomes, forms, options)
        crops = galleries.result()
    write_page(
        path,
        "crystals.html",
        title="Crystal screen",
        facts=facts,
        forms=forms,
        wanted=options.form,
        total=len(outcomes),
        shown=shown,
        winners=[ranking[0] if ranking else None for ranking in rankings],
        plots=drawn,
        phases=phases,
        galleries=crops,
        alert=alert,
        problems=problems,
        value_text=value_text,
        unit_text=unit_text,
    )
