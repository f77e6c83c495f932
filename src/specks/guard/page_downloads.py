"""The page's downloads, each of which runs in a process of its own.

This stands outside the page's package, so that such a process need not import the station.
"""

import json
import tempfile
import zipfile
from pathlib import Path
from typing import BinaryIO

from specks.guard.entries import CSV_COLUMNS, ProductFilter, csv_rows
from specks.guard.report import presented, shift_report
from specks.line.records.database import Database
from specks.line.records.times import Span
from specks.web.download_process import Download, csv_file


def inspections(store: Path, span: Span) -> Download:
    database = Database(store)
    return csv_file(CSV_COLUMNS, csv_rows(database, database.selection(span)))


def report_tables(store: Path, span: Span) -> Download:
    database = Database(store)
    content = json.dumps(presented(shift_report(database, database.selection(span))))
    return Download(lambda file: file.write(content.encode()))


def report_page(store: Path, span: Span) -> Download:
    from specks.guard.report_files import write_report_page

    database = Database(store)
    with tempfile.TemporaryDirectory() as folder:
        report = shift_report(database, database.selection(span))
        write_report_page(path := Path(folder, "report.html"), report, database)
        content = path.read_bytes()
    return Download(lambda file: file.write(content))


def training_set(store: Path, class_names: tuple[str, ...], products: ProductFilter) -> Download:
    from specks.guard.reviewed import TrainingSet

    frames = TrainingSet(Database(store), class_names, products)

    def write(file: BinaryIO) -> None:
        """Images go straight from the store, as a station may have no room for a copy."""
        archive = zipfile.ZipFile(file, "w", strict_timestamps=False)
        with tempfile.TemporaryDirectory() as folder, archive:
            frames.write(Path(folder), archive.write)
            for path in Path(folder).rglob("*.*"):
                archive.write(path, path.relative_to(folder))

    return Download(write, frames.summary)
