"""Decides which columns of a table of conditions are a printer's settings."""

import re
from collections import Counter
from collections.abc import Sequence

from specks.datasets.conditions import PIXEL_SIZE_HEADINGS, REMARK_HEADINGS, Conditions
from specks.datasets.spreadsheet import find_heading
from specks.errors import FileError
from specks.jet.sweep.window import Setting
from specks.progress import log

# A row may give these settings of the watcher, under these headings and with these unit factors.
OWN_COLUMNS = {
    "um_per_px": dict.fromkeys(PIXEL_SIZE_HEADINGS, 1),
    "frequency_hz": {"frequency_hz": 1, "frequency_khz": 1000},
}
# These columns number, describe or calibrate recordings, so they are no printer settings.
_COUNTERS = "no", "nr", "number", "id", "index", "row", "run", "sequence", "sequence no", "#"
_ABOUT = "condition", "repeat", "rep", "take", "frames", "date", "time", "operator"
_NOT_SETTINGS = *PIXEL_SIZE_HEADINGS, *_COUNTERS, *_ABOUT, *REMARK_HEADINGS
_AMOUNT = re.compile(r"[+-]?[0-9][0-9.,]*\s*([^0-9]*)")


def _levels(table: Conditions, *columns: str) -> set[Setting]:
    return {tuple(row.values[column] for column in columns) for row in table.rows}


def _require_numbers(table: Conditions, column: str) -> None:
    """A typing slip, or a unit in the cells, turns numbers into text, which has no order."""
    table.require_uniform(column)
    cells = {row.line: cell for row in table.rows if isinstance(cell := row.values[column], str)}
    units = Counter(match[1] for cell in cells.values() if (match := _AMOUNT.fullmatch(cell)))
    if 2 * max(units.values(), default=0) > len(cells):
        line = min(cells)
        cause = f"{cells[line]!r} under {column!r} is not a number; a unit goes into the heading"
        raise FileError(table.file, cause, line)


def _varying(table: Conditions) -> list[str]:
    """Returns the columns that vary, without remarks or repeats of a column in other units."""
    candidates = [c for c in table.columns if not find_heading([c], *_NOT_SETTINGS)]
    chosen, passed_over = list[str](), list[str]()
    for column in candidates:
        if len((levels := _levels(table, column)) - {(None,)}) < 2:
            continue
        repeats = len(levels) < len(table.rows)
        _require_numbers(table, column)
        is_text = any(isinstance(value, str) for (value,) in levels)
        is_remark = is_text and ((None,) in levels or not repeats)
        restates = repeats and any(
            len(_levels(table, other, column)) == len(_levels(table, other)) == len(levels)
            for other in chosen
        )
        (passed_over if is_remark or restates else chosen).append(column)
    chosen = chosen or candidates[:1]
    for column in passed_over:
        if column not in chosen:
            log.info("%r is not taken for a setting; --by names those that are", column)
    return chosen


def _named(table: Conditions, name: str) -> str:
    if (column := table.column(name)) is None:
        raise FileError(table.file, f"has no column {name!r}, only {', '.join(table.columns)}")
    return column


def setting_columns(table: Conditions, wanted: Sequence[str] = ()) -> list[str]:
    """Returns the `wanted` columns, or those that vary if none is wanted."""
    chosen = list(dict.fromkeys(_named(table, name) for name in wanted)) or _varying(table)
    if not chosen:
        raise FileError(table.file, "has no column of settings; name one with --by")
    for column in chosen:
        _require_numbers(table, column)
        if row := next((row for row in table.rows if row.values[column] is None), None):
            cause = f"{row.name} has nothing under {column!r}; name the settings with --by"
            raise FileError(table.file, cause, row.line or None)
    return chosen
