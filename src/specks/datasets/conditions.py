"""A table of conditions: a row for each file, recording or folder."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from specks.datasets.spreadsheet import Value, find_heading, read_sheet
from specks.errors import FileError
from specks.files import StrPath

PIXEL_SIZE_HEADINGS = "um_per_px", "µm_per_px", "µm/px", "um/px", "pixel_size_um", "pixel_size_µm"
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
    sheet = read_sheet(file, _NAME_HEADINGS)
    name_column = _name_column(file, sheet.cells, sources)
    columns = sheet.values([heading for heading in sheet.cells if heading != name_column])
    rows: dict[tuple[str, ...], Row] = {}
    for line, name in sheet.cells[name_column].items():
        if not _parts(name):
            raise FileError(file, f"has nothing under {name_column!r}; each row needs a name", line)
        row = Row(line, name, {heading: column[line] for heading, column in columns.items()})
        if (first := rows.setdefault(_parts(name), row)).values != row.values:
            raise FileError(file, f"gives {name!r} other settings than line {first.line}", line)
    return Conditions(file, name_column, tuple(columns), tuple(rows.values()))
