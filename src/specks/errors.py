"""Errors that a user can act on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

_EXTRAS = {
    "video": ("av",),
    "microscope": ("imagecodecs", "nd2"),
    "eval": ("hotcoco", "jinja2", "matplotlib"),
    "measure": ("roifile",),
    "station": ("fastapi", "pymodbus", "uvicorn"),
    "opcua": ("asyncua", "cryptography"),
    "cluster": ("dask", "distributed"),
    "basler": ("pypylon",),
    "genicam": ("genicam", "harvesters"),
    "train": (
        "filelock",
        "huggingface_hub",
        "onnx",
        "safetensors",
        "timm",
        "torch",
        "torch_pruning",
        "torchvision",
    ),
}


class SpecksError(Exception):
    """Bad input or a failed job. The message names the file and the cause."""


class FileError(SpecksError):
    """Something is wrong with one file, or one line of it."""

    def __init__(self, file: object, cause: str, line: int | None = None) -> None:
        super().__init__(file, cause, line)
        self.file, self.cause, self.line = str(file), cause, line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.cause}"


class UnknownName(SpecksError):
    """No model or recipe has this name. On the command line, that is wrong usage."""


class TooFewToSplit(SpecksError):
    """A set cannot give every split its share."""


def require_readable(file: object, version: int, newest: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if version > newest:
        readable = f"this release reads up to {newest}"
        raise FileError(file, f"has format version {version} and {readable}; upgrade Specks")


def install_line(extra: str) -> str:
    """With this interpreter, pip finds Specks installed, and fetches only what the extra adds."""
    return f'run: {sys.executable} -m pip install "specks[{extra}]"'


@contextmanager
def extras_explained() -> Iterator[None]:
    """Turn a missing optional library into the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        for extra, libraries in _EXTRAS.items():
            if library in libraries:
                message = f"this needs {library}, from specks[{extra}]; {install_line(extra)}"
                raise SpecksError(message) from None
        raise


@contextmanager
def wrap_file_errors(file: object, cause: str, *kinds: type[Exception]) -> Iterator[None]:
    """Report a library's failure to read `file` as a FileError."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(file, error.strerror or f"{cause} ({error})") from error
    except kinds as error:
        raise FileError(file, f"{cause} ({error})") from error


def first_complaint(error: ValidationError) -> tuple[list[str], str]:
    """The keys that lead to the first bad value, and what is wrong with it."""
    first = error.errors()[0]
    return list(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")


@contextmanager
def validated(file: object) -> Iterator[None]:
    """Report Pydantic's first complaint about the content of `file` as a FileError."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        keys, message = first_complaint(error)
        raise FileError(file, f"{'.'.join(keys)}: {message}" if keys else message) from None
