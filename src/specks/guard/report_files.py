"""A shift report as a folder of files."""

import json
from itertools import batched
from pathlib import Path

from specks.files import new_folder, write_atomically
from specks.guard.entries import CSV_COLUMNS, csv_rows
from specks.guard.report import Report, presented, shift_report
from specks.line.records.database import Database
from specks.line.records.times import Span
from specks.outputs.tables import staged_table
from specks.reports.page import REPORT_FILE, write_page

_HOUR_COLUMNS = "hour", "inspections", "passes", "rejects", "faults", "stop_rate"


def write_report_page(path: Path, report: Report, database: Database) -> None:
    facts = {
        "From": report["from"] or "the oldest record",
        "To": report["to"] or "the newest record",
        "Store": database.folder,
    }
    write_page(path, "shift.html", title="Shift report", facts=facts, **presented(report))


def write_report(database: Database, span: Span, out: Path) -> Report:
    database.require_records()
    with new_folder(out) as staging:
        within = database.selection(span)
        report = shift_report(database, within)
        write_report_page(staging / REPORT_FILE, report, database)
        write_atomically(staging / "report.json", json.dumps(report, indent=1).encode())
        with staged_table(staging / "hours.csv", _HOUR_COLUMNS) as table:
            table.add(hour.values() for hour in report["hours"])
        with staged_table(staging / "inspections.csv", CSV_COLUMNS) as table:
            for rows in batched(csv_rows(database, within), 1000, strict=False):
                table.add(rows)
    return report
