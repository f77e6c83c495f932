"""CSV files that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from specks.errors import FileError
from specks.files import staged

PROBLEMS_FILE, PROBLEM_COLUMNS = "problems.csv", ("source", "problem")


def _as_text(cell: object) -> object:
    """A leading quote keeps a spreadsheet from running a name as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if is_formula else cell


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


class Table:
    def __init__(self, path: Path, columns: Iterable[str]) -> None:
        # The byte-order mark is how Excel knows that the file is UTF-8.
        self._file = path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="")
        self.add([columns])

    def add(self, rows: Iterable[Iterable[object]]) -> None:
        self._file.write(csv_text(rows))
        self._file.flush()

    def close(self) -> None:
        self._file.close()


@contextmanager
def staged_table(path: Path, columns: Iterable[str]) -> Iterator[Table]:
    """A table that takes its name only when it is complete."""
    with staged(path) as partial, closing(Table(partial, columns)) as table:
        yield table


def setting_headings(names: Iterable[str], results: Container[str]) -> list[str]:
    """Marks the user's settings that have the name of a result, so that no heading is doubled."""
    return [f"{name} (setting)" if name in results else name for name in names]


def problem_row(error: FileError) -> list[str]:
    return [error.file, f"line {error.line}: {error.cause}" if error.line else error.cause]
