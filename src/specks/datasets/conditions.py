"""A table of conditions as a spreadsheet saves it: a row for each file, recording or folder."""

import csv
import io
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from specks.errors import FileError, blamed_on
from specks.files import StrPath, read_text

Value = float | str | None
_Line = tuple[int, list[str]]

_MAX_FILE_MB = 20
_SEPARATORS = "\t;|,"  # where two fit equally well, the commas are decimal
_NAME_HEADINGS = ["source", "file", "filename", "path", "recording", "video", "image", "folder"]
_NAME_HEADINGS += ["directory", "well", "sample", "condition", "name"]
_MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null"}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '\u2019][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True, eq=False)
class Row:
    line: int
    name: str  # of the file, recording or folder, as typed
    values: dict[str, Value]  # by heading; a column holds numbers or text, and None where empty


@dataclass(frozen=True, eq=False)
class Conditions:
    file: Path
    name_column: str
    columns: tuple[str, ...]  # the other headings, as typed
    rows: tuple[Row, ...]

    def column(self, *names: str) -> str | None:
        """The first of these that is a heading, whatever its case and punctuation."""
        return find_heading(self.columns, *names)

    def path(self, row: Row) -> Path:
        """What a row names, relative to the table's file."""
        return self.file.parent / row.name.replace("\\", "/")

    def row_for(self, source: StrPath) -> Row | None:
        """The row that names this file, with or without its suffix, or else its nearest folder."""
        return self._names.find(source)

    @cached_property
    def _names(self) -> "_Names":
        return _Names(self.rows)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def find_heading(headings: Iterable[str], *names: str) -> str | None:
    """`Frequency (Hz)` is found as `frequency_hz`."""
    by_name = {_plain(heading): heading for heading in headings}
    return next((by_name[name] for name in map(_plain, names) if name in by_name), None)


def _parts(name: str) -> tuple[str, ...]:
    parts = re.split(r"[/\\]", unicodedata.normalize("NFKC", name).casefold())
    return tuple(part.strip() for part in parts if part not in ("", ".", ".."))


class _Names:
    """Finds rows by the end of a path, so that a table still fits after its files have moved."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = {_parts(row.name): row for row in rows}
        # Another machine's full path answers to any ending that no other row shares.
        endings: dict[tuple[str, ...], list[Row]] = {}
        for parts, row in self._rows.items():
            if PureWindowsPath(row.name).root:
                for start in range(1, len(parts)):
                    endings.setdefault(parts[start:], []).append(row)
        self._rows = {end: only[0] for end, only in endings.items() if len(only) == 1} | self._rows

    def find(self, source: StrPath) -> Row | None:
        parts = _parts(os.path.abspath(source))
        places = [parts, (*parts[:-1], os.path.splitext(parts[-1])[0])]
        places += [parts[:end] for end in range(len(parts) - 1, 0, -1)]
        endings = (place[start:] for place in places for start in range(len(place)))
        return next((self._rows[end] for end in endings if end in self._rows), None)


def _split(file: Path, text: str, separator: str) -> list[_Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    with blamed_on(file, "is not a readable table", csv.Error):
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [line for line in lines if any(line[1])]


def _filled(line: _Line) -> int:
    return sum(map(bool, line[1]))


def _table(file: Path) -> tuple[str, _Line, list[_Line]]:
    """The separator, the headings and the rows. Titles above the headings are dropped."""
    text = read_text(file, _MAX_FILE_MB)

    def evenness(lines: list[_Line]) -> int:
        widths = Counter(len(line[1]) for line in lines if _filled(line) > 1)
        return max(widths.values(), default=0)

    splits = {separator: _split(file, text, separator) for separator in _SEPARATORS}
    separator, lines = max(splits.items(), key=lambda split: evenness(split[1]))
    wide = [line for line in lines if _filled(line) > 1]
    if len(wide) < 2:
        cause = "needs a row of headings and rows below it, with a name and at least one setting"
        raise FileError(file, cause)
    usual = Counter(map(_filled, wide)).most_common(1)[0][0]
    full = [line for line in wide if _filled(line) >= usual]
    headings = next((line for line in full[:5] if find_heading(line[1], *_NAME_HEADINGS)), full[0])
    if all(map(_readings, filter(None, headings[1][1:]))):
        raise FileError(file, "has numbers where its row of headings should be", headings[0])
    rows = [
        line
        for line in lines
        if line[0] > headings[0]
        and line[1] != headings[1]
        and not (_filled(line) == 1 and line[1][0].startswith("#"))
    ]
    return separator, headings, rows


def _readings(cell: str) -> dict[str, float]:
    """What the cell is as a number, for each decimal mark under which it is one."""
    text = re.sub(r"\s", " ", cell).replace("−", "-")
    readings = {
        mark: float(re.sub(rf"[^0-9eE+\-{mark}]", "", text).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
    return {mark: number for mark, number in readings.items() if math.isfinite(number)}


def _marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove to be in use."""
    return {mark for readings in map(_readings, cells) if len(readings) == 1 for mark in readings}


def _values(
    file: Path, cells: dict[int, str], file_marks: set[str], separator: str
) -> dict[int, Value]:
    """A column's cells by line: as numbers if all of them are, else as text."""
    given = {line: cell for line, cell in cells.items() if cell.casefold() not in _MISSING}
    readings = {line: _readings(cell) for line, cell in given.items()}
    if not all(readings.values()):
        return {line: cell or None for line, cell in cells.items()}
    marks = _marks(given.values()) or file_marks
    values: dict[int, Value] = dict.fromkeys(cells)
    for line, numbers in readings.items():
        if len(set(numbers.values())) == 1:
            values[line] = next(iter(numbers.values()))
        elif len(marks) == 1:
            values[line] = numbers[next(iter(marks))]
        elif not marks and "." in given[line] and separator != ";":
            values[line] = numbers["."]
        else:
            small, large = sorted(numbers.values())
            cause = f"{given[line]} may be {small:g} or {large:g}; write {given[line]}0 or "
            raise FileError(file, f"{cause}{large:g}", line)
    return values


def _columns(file: Path, headings: _Line, lines: list[_Line]) -> dict[str, dict[int, str]]:
    line, names = headings
    for name, count in Counter(_plain(name) or name for name in names if name).items():
        if count > 1:
            raise FileError(file, f"has {count} columns called {name!r}", line)
    width = max(index for index, name in enumerate(names) if name) + 1
    for line, cells in lines:
        if any(cells[width:]):
            cause = f"has more cells than the {width} headings; a decimal comma needs quotes"
            raise FileError(file, f"{cause} or semicolons, and each column a heading", line)
    return {
        name: {line: cells[index] if index < len(cells) else "" for line, cells in lines}
        for index, name in enumerate(names)
        if name
    }


def _name_column(file: Path, columns: dict[str, dict[int, str]], sources: Sequence[StrPath]) -> str:
    """The column that names most of what is there; a usual heading, then the first, wins a tie."""
    usual = find_heading(columns, *_NAME_HEADINGS)

    def fit(heading: str) -> tuple[int, bool]:
        rows = [Row(line, cell, {}) for line, cell in columns[heading].items() if _parts(cell)]
        if sources:
            found = set(map(_Names(rows).find, sources[:: 1 + len(sources) // 500])) - {None}
            return len(found), heading == usual
        paths = {file.parent / row.name.replace("\\", "/") for row in rows[:100]}
        return sum(map(os.path.exists, paths)), heading == usual

    return max(columns, key=fit)


def read_conditions(file: StrPath, sources: Sequence[StrPath] = ()) -> Conditions:
    """`sources` are the files that the table should describe; else they are sought beside it."""
    file = Path(file)
    separator, headings, lines = _table(file)
    if not lines:
        raise FileError(file, "has no rows below its headings", headings[0])
    cells = _columns(file, headings, lines)
    name_column = _name_column(file, cells, sources)
    names = cells.pop(name_column)
    marks = _marks(cell for column in cells.values() for cell in column.values())
    columns = {name: _values(file, column, marks, separator) for name, column in cells.items()}
    rows: dict[tuple[str, ...], Row] = {}
    for line, name in names.items():
        if not _parts(name):
            raise FileError(file, f"has nothing under {name_column!r}; each row needs a name", line)
        row = Row(line, name, {heading: column[line] for heading, column in columns.items()})
        if (first := rows.setdefault(_parts(name), row)).values != row.values:
            raise FileError(file, f"gives {name!r} other settings than line {first.line}", line)
    return Conditions(file, name_column, tuple(columns), tuple(rows.values()))
