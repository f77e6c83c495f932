"""Finding, reading and safely writing files."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from specks.errors import FileError, wrap_file_errors

StrPath = str | os.PathLike[str]

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}
_CLUTTER |= {"system volume information"}
_DIGITS = re.compile(r"([0-9]+)")
_PRINT_DIGITS = 16


def name_order(name: str) -> list[str | int]:
    """A sort key that puts frame2 before frame10."""
    parts: list[Any] = _DIGITS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts


def walk(
    folder: StrPath,
    enters: Callable[[str], bool] | None = None,
    _above: frozenset[str] = frozenset(),
) -> Iterator[str]:
    """Every file below `folder` in name order, less hidden files and operating-system clutter.

    Subfolders for which `enters` is false are left out.
    """
    real = os.path.realpath(folder)
    if real in _above:  # a link that leads back up
        return
    with wrap_file_errors(folder, "cannot be listed"), os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: (name_order(entry.name), entry.name))
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name.casefold() in _CLUTTER:
            continue
        if not entry.is_dir():
            yield entry.path
        elif enters is None or enters(entry.path):
            yield from walk(entry.path, enters, _above | {real})


def read_bytes(path: StrPath, limit_mb: int) -> bytes:
    unreadable = wrap_file_errors(path, "cannot be read", ValueError)  # a NUL in its name
    with unreadable, open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit_mb * 1_000_000:
            raise FileError(path, f"is {size / 1e6:,.0f} MB; the limit is {limit_mb:,} MB")
        return file.read()


def read_text(path: StrPath, limit_mb: int) -> str:
    try:
        return read_bytes(path, limit_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FileError(path, "is not UTF-8 text; save it again as UTF-8") from error


def fingerprint_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_PRINT_DIGITS]


def fingerprint(path: StrPath) -> str:
    """Identifies a file by its content, whatever it is called."""
    with wrap_file_errors(path, "cannot be read"), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_PRINT_DIGITS]


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A file to write, which then replaces `path` in one step. A kill leaves the old one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        try:
            partial.replace(path)
        except PermissionError as error:  # on Windows, a program may lock what it shows
            raise FileError(path, "cannot be replaced; is it open in another program?") from error
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with (
        wrap_file_errors(path, "cannot be written"),
        staged(path) as partial,
        partial.open("wb") as file,
    ):
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileError(folder, "exists and is not an empty folder; choose another")


def require_new(file: Path) -> None:
    if file.exists():
        raise FileError(file, "exists already; choose another name")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A staging folder whose content moves to `folder` on success. Nothing is overwritten."""
    require_empty(folder)
    # Not `mkdtemp`: on Windows, what is made in there stays closed to all other users.
    (staging := folder / ".partial").mkdir(parents=True)
    try:
        yield staging
        for child in staging.iterdir():
            child.rename(folder / child.name)
    finally:
        shutil.rmtree(staging)


class UniqueNames:
    """Hands out file names that differ in more than case, as Windows and macOS need."""

    def __init__(self, *reserved: str) -> None:
        self._reserved = reserved
        self._uses: dict[str, int] = {}

    def claim(self, wanted: Path) -> Path:
        """`wanted`, which has no suffix yet, or `wanted-2` and so on if it is taken."""
        key = str(wanted).casefold()
        uses = self._uses.get(key, int(wanted.name.casefold() in self._reserved))
        self._uses[key] = uses + 1
        return self.claim(wanted.with_name(f"{wanted.name}-{uses + 1}")) if uses else wanted
