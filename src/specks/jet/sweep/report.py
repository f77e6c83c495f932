"""Writes a sweep's folder: the map with sample frames, and its table."""

import json
from contextlib import closing
from pathlib import Path

from specks.datasets.spreadsheet import value_text
from specks.files import new_folder
from specks.jet.monitor.overlay import COLOURS
from specks.jet.monitor.status import CLEAN_SHARE
from specks.jet.sweep.plots import MARKS, quantity_plots, state_maps
from specks.jet.sweep.recordings import ParameterSweep
from specks.jet.vision.reading import LABELS
from specks.jet.vision.record import SHOWN, in_words
from specks.outputs.tables import Table, setting_headings
from specks.reports.page import REPORT_FILE, data_uri, write_page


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
            "colour": MARKS[recording.state][0],
            "is_best": sweep.is_recommended(recording.setting),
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
            problems=sweep.problems,
            clean_share=CLEAN_SHARE,
            plots=state_maps(sweep),
            volumes=list(quantity_plots(sweep, "volume")),
            velocities=list(quantity_plots(sweep, "velocity")),
            table=_table(sweep),
            counts=(["setting", *LABELS], counts),
            samples=samples,
            colours=COLOURS,
            facts={"Conditions": sweep.file, "Model": model},
        )
    return out / REPORT_FILE
