"""A table of conditions: a row for each file, recording or folder."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from specks.datasets.spreadsheet import Value, find_heading, is_missing, is_number, read_sheet
from specks.errors import FileError
from specks.files import StrPath
from specks.progress import log

PIXEL_SIZE_HEADINGS = tuple(
    heading
    for unit in ("um", "µm", "micron", "microns")
    for per in ("px", "pixel", "per px", "per pixel")
    for quantity in ("", "pixel size", "scale", "resolution", "calibration")
    for heading in (f"{quantity} {unit} {per}", f"pixel size {unit}", f"pixel size in {unit}")
)
_ABOUT_PIXELS = re.compile(
    r"p(x|ixel)[\W_]*size|(/|per)[\s_]*p(x|ixel)|p(x|ixel)s?[\s_]*(/|per)", re.I
)
_SPREADSHEET_ERROR = re.compile(r"#[^\W\d].*[!?]|Err:[0-9]+|#{3,}")
REMARK_HEADINGS = "note", "notes", "comment", "comments", "remark", "remarks", "replicate"
_NAME_HEADINGS = ["source", "file", "filename", "path", "recording", "video", "image", "folder"]
_NAME_HEADINGS += ["directory", "well", "sample", "condition", "name"]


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
        """Return the first of these that is a heading, whatever its case and punctuation."""
        return find_heading(self.columns, *names)

    def require_uniform(self, column: str) -> None:
        """Refuse numbers that an odd cell would turn into text, and warn of likely slips."""
        values = {row.line: row.values[column] for row in self.rows}
        cells = {n: v for n, v in values.items() if isinstance(v, str) and not is_missing(v)}
        odd = [line for line, cell in cells.items() if not is_number(cell)]
        errors = [line for line in odd if _SPREADSHEET_ERROR.fullmatch(cells[line])]
        if errors or (odd and 2 * len(odd) <= len(cells)):
            line = (errors or odd)[0]
            cause = (
                f"{cells[line]!r} under {column!r} is not a number; correct it or leave it empty"
            )
            raise FileError(self.file, cause, line)
        # Case may matter, as in Co and CO, so these are not pooled.
        spellings: dict[str, str] = {}
        for cell in dict.fromkeys(cells.values()):
            key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
            if (first := spellings.setdefault(key, cell)) != cell:
                log.warning("%s: %r and %r count as different", self.file, first, cell)

    def path(self, row: Row) -> Path:
        """Return what a row names, relative to the table's file."""
        return self.file.parent / row.name.replace("\\", "/")

    def row_for(self, source: StrPath) -> Row | None:
        """Find the row that names this file, with its suffix or not, or its nearest folder."""
        return self._names.find(source)

    @cached_property
    def _names(self) -> _Names:
        return _Names(self.rows)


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


def _name_column(file: Path, columns: dict[str, dict[int, str]], sources: Sequence[StrPath]) -> str:
    """Choose the column that names most files. In a tie, a usual heading or the first wins."""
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
    sheet = read_sheet(file, _NAME_HEADINGS)
    name_column = _name_column(file, sheet.cells, sources)
    columns = sheet.values([heading for heading in sheet.cells if heading != name_column])
    for heading in columns:
        if _ABOUT_PIXELS.search(heading) and not find_heading([heading], *PIXEL_SIZE_HEADINGS):
            cause = f"has a column {heading!r}; give a pixel size in µm, under um_per_px"
            raise FileError(file, cause)
    rows: dict[tuple[str, ...], Row] = {}
    for line, name in sheet.cells[name_column].items():
        if not _parts(name):
            raise FileError(file, f"has nothing under {name_column!r}; each row needs a name", line)
        row = Row(line, name, {heading: column[line] for heading, column in columns.items()})
        if (first := rows.setdefault(_parts(name), row)).values != row.values:
            raise FileError(file, f"gives {name!r} other settings than line {first.line}", line)
    return Conditions(file, name_column, tuple(columns), tuple(rows.values()))
