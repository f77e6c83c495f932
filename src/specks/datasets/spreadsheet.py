"""A table as a spreadsheet saves it: any separator and decimal mark, with titles and units."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from specks.errors import FileError, wrap_file_errors
from specks.files import read_text

Value = float | str | None
_Line = tuple[int, list[str]]

_MAX_FILE_MB = 20
_SEPARATORS = "\t;|,"  # where two fit equally well, the commas are decimal
_NO_UNIT = re.compile(r"units?:?|text|\(.*\)|\[.*\]", re.IGNORECASE)
_MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null"}
# Full-width signs and digits. NFKC would also turn 10² into 102.
_LOOKALIKES = {ord(sign) + 0xFEE0: sign for sign in "+,-.0123456789"} | {ord("−"): "-"}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '\u2019][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}


def value_text(value: Value) -> str:
    return f"{value:.12g}" if isinstance(value, float) else value or ""


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def find_heading(headings: Iterable[str], *names: str) -> str | None:
    """`Frequency (Hz)` is found as `frequency_hz`."""
    by_name = {_plain(heading): heading for heading in headings}
    return next((by_name[name] for name in map(_plain, names) if name in by_name), None)


def _tidy(cell: str) -> str:
    """Remove the differences that nobody can see: kinds of space, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _split(file: Path, text: str, separator: str) -> list[_Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    with wrap_file_errors(file, "is not a readable table", csv.Error):
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [line for line in lines if any(line[1])]


def _filled(line: _Line) -> int:
    return sum(map(bool, line[1]))


def _table(file: Path, usual_headings: Sequence[str]) -> tuple[str, _Line, list[_Line]]:
    """Return the separator, the headings and the rows. Titles above the headings are dropped."""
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
    headings = next((line for line in full[:5] if find_heading(line[1], *usual_headings)), full[0])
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


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def _readings(cell: str) -> dict[str, float]:
    """Read the cell as a number, for each decimal mark under which it is one."""
    text = re.sub(r"\s", " ", cell).translate(_LOOKALIKES)
    readings = {
        mark: float(re.sub(rf"[^0-9eE+\-{mark}]", "", text).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
    return {mark: number for mark, number in readings.items() if math.isfinite(number)}


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def _marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that these cells prove to be in use."""
    return {mark for readings in map(_readings, cells) if len(readings) == 1 for mark in readings}


def _values(
    file: Path, cells: dict[int, str], file_marks: set[str], separator: str
) -> dict[int, Value]:
    """Return a column's cells by line: as numbers if all of them are, else as text."""
    given = {line: cell for line, cell in cells.items() if not is_missing(cell)}
    readings = {line: _readings(cell) for line, cell in given.items()}
    if not all(readings.values()):
        return {line: _tidy(cell) or None for line, cell in cells.items()}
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


def _is_units(columns: Sequence[dict[int, str]], line: int) -> bool:
    """Tell whether this row has words above columns of numbers, and names nothing itself."""
    units, others = list[str](), list[str]()
    for column in columns:
        below = [cell for at, cell in column.items() if at != line and not is_missing(cell)]
        is_unit = all(map(_readings, below)) and not is_missing(column[line])
        (units if is_unit else others).append(column[line])
    return not any(map(_readings, units)) and all(
        is_missing(cell) or _NO_UNIT.fullmatch(cell) for cell in (columns[0][line], *others)
    )


@dataclass(frozen=True, eq=False)
class Sheet:
    file: Path
    cells: dict[str, dict[int, str]]  # as typed: by heading, then by line
    separator: str

    def values(self, headings: Sequence[str]) -> dict[str, dict[int, Value]]:
        """Return these columns, each as numbers if all of its cells are."""
        marks = _marks(cell for name in headings for cell in self.cells[name].values())
        return {
            name: _values(self.file, self.cells[name], marks, self.separator) for name in headings
        }


def read_sheet(file: Path, usual_headings: Sequence[str]) -> Sheet:
    """One of `usual_headings` tells the row of headings from titles above it."""
    separator, headings, lines = _table(file, usual_headings)
    if len(lines) > 1 and _is_units(list(_columns(file, headings, lines).values()), lines[0][0]):
        del lines[0]
    if not lines:
        raise FileError(file, "has no rows below its headings", headings[0])
    return Sheet(file, _columns(file, headings, lines), separator)
