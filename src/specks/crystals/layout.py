"""Which condition each file of a screen belongs to."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from specks.crystals.variables import variables_in
from specks.datasets.conditions import (
    PIXEL_SIZE_HEADINGS,
    REMARK_HEADINGS,
    Conditions,
    Row,
    read_conditions,
)
from specks.datasets.spreadsheet import Value, value_text
from specks.errors import FileError
from specks.files import StrPath

_SETUP_HEADINGS = {
    "um_per_px": PIXEL_SIZE_HEADINGS,
    "interval_s": ("interval_s", "interval_sec", "frame_interval_s", "time_interval_s"),
    "depth_um": ("depth_um", "depth_µm", "channel_depth_um", "channel_depth_µm"),
}
_SETUP_IN_OTHER_UNIT = re.compile(
    r"((frame|time|channel)[\s_])?(interval|depth)([\W_]+\w{1,7}\W?)?", re.I
)


class Setup(NamedTuple):
    """These say how a file was taken, and are None where the user gave no value."""

    um_per_px: float | None = None
    interval_s: float | None = None
    depth_um: float | None = None

    def over(self, other: Setup) -> Setup:
        return Setup(*(own or theirs for own, theirs in zip(self, other, strict=True)))


class Place(NamedTuple):
    condition: str
    setup: Setup = Setup()


@dataclass(frozen=True)
class Layout:
    places: dict[str, Place]  # by file; a file that no row names has none
    values: dict[str, dict[str, Value]]  # by condition, then by variable
    mismatches: list[FileError] = field(default_factory=list)

    @property
    def variables(self) -> list[str]:
        return list(next(iter(self.values.values()), ()))


def from_folders(files: Sequence[str], sources: Sequence[str]) -> Layout:
    """A condition is a folder, named by its path below the one that holds all `sources`."""
    paths = [PurePath(os.path.abspath(source)) for source in sources]
    tops = [(path if os.path.isdir(path) else path.parent).parts for path in paths]
    shared = len(os.path.commonprefix(tops))
    places, by_folder = {}, dict[str, Place]()
    for file in files:
        if (folder := os.path.dirname(file)) not in by_folder:
            parts = PurePath(os.path.abspath(folder)).parts
            by_folder[folder] = Place("/".join(parts[shared:]) or parts[-1])
        places[file] = by_folder[folder]
    return Layout(places, variables_in(list({p.condition: None for p in by_folder.values()})))


def _setup(table: Conditions, row: Row, headings: list[str | None]) -> Setup:
    numbers: list[float | None] = []
    for heading in headings:
        value = row.values[heading] if heading else None
        if value is not None and not (isinstance(value, float) and value > 0):
            raise FileError(table.file, f"needs numbers above 0 under {heading!r}", row.line)
        numbers.append(value)
    return Setup(*numbers)


def _names(table: Conditions, rows: dict[str, Row], variables: list[str]) -> dict[Row, str]:
    """Name each row's condition. With no `condition` column, files with equal settings pool."""
    if heading := table.column("condition"):
        return {row: value_text(row.values[heading]) or row.name for row in rows.values()}
    names = {row: row.name for row in rows.values()}
    settings = {
        row: ", ".join(f"{name}={value_text(row.values[name])}" for name in variables)
        for row in names
    }
    are_files = all(table.row_for(os.path.dirname(file)) is not row for file, row in rows.items())
    return settings if variables and are_files and len({*settings.values()}) < len(names) else names


def from_table(files: Sequence[str], file: StrPath) -> Layout:
    table = read_conditions(file, files)
    rows = {source: row for source in files if (row := table.row_for(source))}
    if not rows:
        cause = f"has no row for any file, such as {files[0]}, or for its folder"
        raise FileError(file, f"{cause}; its first row is for {table.rows[0].name!r}")
    headings = [table.column(*names) for names in _SETUP_HEADINGS.values()]
    others = {*headings, *map(table.column, ("condition", "field", *REMARK_HEADINGS))}
    variables = [name for name in table.columns if name not in others]
    for name in (*filter(None, headings), *variables):
        table.require_uniform(name)
    if other := next(filter(_SETUP_IN_OTHER_UNIT.fullmatch, variables), None):
        cause = f"has a column {other!r}; give it as interval_s or depth_um, or rename a variable"
        raise FileError(file, cause)
    names = _names(table, rows, variables)
    places = {row: Place(name, _setup(table, row, headings)) for row, name in names.items()}
    values: dict[str, dict[str, Value]] = {}
    for row in filter(names.__contains__, table.rows):
        known = values.setdefault(names[row], {name: row.values[name] for name in variables})
        known |= {name: None for name in variables if known[name] != row.values[name]}
    mismatches = [
        FileError(source, f"has no row in {table.file.name}, so it counts for no condition")
        for source in files
        if source not in rows
    ]
    mismatches += [
        FileError(file, f"no image matches the row for {row.name!r}", row.line)
        for row in table.rows
        if row not in names
    ]
    return Layout({source: places[row] for source, row in rows.items()}, values, mismatches)
