"""Runs a whole screen, from the files to the tables and the report."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from specks.crystals.analysis import FrameAnalysis
from specks.crystals.counting import ScreenCounter
from specks.crystals.gallery import cut_out
from specks.crystals.layout import Layout, Setup, from_folders, from_table
from specks.crystals.report import ReportOptions, write_report
from specks.crystals.results import ConditionResult, condition_result
from specks.crystals.tables import CONDITIONS_FILE, FrameTables, write_conditions
from specks.datasets.spreadsheet import find_heading
from specks.errors import FileError, SpecksError
from specks.jobs.batch import list_files, local_pool, records_by_file
from specks.jobs.frames import FrameJob
from specks.jobs.journal import Journal
from specks.jobs.scheduling import cluster_or
from specks.outputs.tables import PROBLEM_COLUMNS, PROBLEMS_FILE, problem_row, staged_table
from specks.progress import log
from specks.reports.page import REPORT_FILE
from specks.sizing.summary import unfamiliar_note

_MOST_WARNED = 20


@dataclass(frozen=True)
class ScreenResult:
    forms: tuple[str, ...]
    wanted: int
    outcomes: list[ConditionResult]
    failures: list[FileError]


def _one_of(choices: Sequence[str], given: str, option: str) -> str:
    if found := given if given in choices else find_heading(choices, given):
        return found
    raise SpecksError(f"{option} {given}: expected one of {', '.join(choices) or 'no variables'}")


def _report_options(
    layout: Layout, forms: Sequence[str], want: str | None, x: str | None, y: str | None
) -> ReportOptions:
    """Checks the options before any work. By default, two varying settings are plotted."""
    x, y = (name and _one_of(layout.variables, name, o) for name, o in ((x, "--x"), (y, "--y")))
    levels = {v: {row[v] for row in layout.values.values()} - {None} for v in layout.variables}
    varying = [name for name, own in levels.items() if len(own) > 1 and name not in (x, y)]
    if len(varying) > 2:
        varying.sort(key=lambda name: any(isinstance(level, str) for level in levels[name]))
    spare = iter(varying)
    x, y = x or next(spare, None), y or next(spare, None)
    form = forms.index(_one_of(forms, want, "--want")) if want else 0
    return ReportOptions(form, x or y, y if x else None)


def _warn(problems: Sequence[object], listed_in: str) -> None:
    for problem in problems[:_MOST_WARNED]:
        log.warning("%s", problem)
    if len(problems) > _MOST_WARNED:
        log.warning("and %d more, which %s lists", len(problems) - _MOST_WARNED, listed_in)


def screen(
    work: FrameAnalysis,
    sources: Sequence[str],
    out: Path,
    *,
    conditions: Path | None = None,
    setup: Setup = Setup(),  # noqa: B008 (immutable)
    want: str | None = None,
    x: str | None = None,
    y: str | None = None,
    channel: int | None = None,
    scheduler: str | None = None,
) -> ScreenResult:
    """Screens into `out`. If that holds an earlier screen, its frames are not analysed again."""
    forms = work.class_names
    files, failures = list_files(sources, out)
    if conditions and conditions.resolve() == (out / CONDITIONS_FILE).resolve():
        raise FileError(conditions, "would be overwritten by the results; move it out of --out")
    layout = from_table(files, conditions) if conditions else from_folders(files, sources)
    options = _report_options(layout, forms, want, x, y)
    _warn(layout.mismatches, PROBLEMS_FILE)
    settings = {"command": "crystals screen", **work.settings, "--channel": channel}
    with (
        closing(cluster_or(partial(local_pool, files), scheduler)) as pool,
        closing(Journal(out, settings)) as journal,
    ):
        with ExitStack() as stack:
            counter = ScreenCounter(layout, setup, FrameTables(out, forms, stack))
            steps = FrameJob(work, pool, journal, channel).run(files)
            stack.callback(steps.close)  # It must close before its journal, on Ctrl-C too.
            for source, records in records_by_file(steps, len(files), failures):
                counter.add_file(source, records)
            counter.close()
        outcomes = [
            condition_result(name, values, counter.tallies[name], forms)
            for name, values in layout.values.items()
        ]
        _warn(
            [f"{outcome.name}: {note}" for outcome in outcomes for note in outcome.notes],
            "the report",
        )
        alert = unfamiliar_note(counter.unfamiliar, counter.frames) if counter.unfamiliar else None
        if alert:
            log.warning("%s", alert)
        write_conditions(out / CONDITIONS_FILE, outcomes, forms)
        problems = failures + layout.mismatches
        with staged_table(out / PROBLEMS_FILE, PROBLEM_COLUMNS) as table:
            table.add(map(problem_row, problems))
        facts = {
            "Model": f"{work.model.path} ({work.model.fingerprint})",
            "Files": f"{len(files):,}, from {', '.join(sources[:5])}",
            "Conditions": conditions or "from folder names",
            "Pixel size": f"{setup.um_per_px:g} µm" if setup.um_per_px else "from table or files",
        }
        crops = partial(cut_out, pool, channel)
        write_report(out / REPORT_FILE, outcomes, forms, options, crops, alert, problems, facts)
    return ScreenResult(forms, options.form, outcomes, failures)
