"""What all commands share: argument types, and how results and progress are shown."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from specks.progress import log

_LIST = re.compile(r"\[[1-9][0-9]*(, ?[1-9][0-9]*)*\]")


def _check_amount(number: float | None) -> float | None:
    if number is not None and not 1e-6 <= number <= 1e9:
        raise typer.BadParameter("must be above 0, from 1e-6 to 1e9")
    return number


def amount(metavar: str, purpose: str) -> Any:
    """An option for a number above 0. Typer's own ranges include their ends."""
    return typer.Option(metavar=metavar, help=purpose, callback=_check_amount)


_DATA = typer.Argument(help="A folder of labelled images, a data.yaml, or a COCO or VIA file.")
Data = Annotated[Path, _DATA]
OptionalData = Annotated[Path | None, _DATA]
Model = Annotated[Path, typer.Argument(help="A model.onnx, or the run folder that holds it.")]
NewFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="A new or empty folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Split = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="train, val, test or all. [default: test, val, all]"),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Decides every random choice.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda or cuda:N.")]
TrainingDevice = Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Bits = Annotated[
    int | None,
    typer.Option(min=8, max=16, metavar="N", help="The bits in use in 16-bit frames, if asked."),
]
Channel = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Only this channel of microscope files.")
]
Minutes = Annotated[float | None, amount("M", "Wall time for a training, export included.")]
Epochs = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Passes over the set, in place of minutes.")
]
Sources = Annotated[
    list[str], typer.Argument(help="Images, videos, folders, rtsp:// addresses or webcam:N.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Work on this Dask cluster: its address, or its scheduler file."
    ),
]
MinConfidence = Annotated[
    float | None,
    typer.Option(min=0, max=1, metavar="C", help="In place of the model's own thresholds."),
]
ModelOptions = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="NAME=VALUE", help="Change a part of the model; repeatable."),
]


def group(purpose: str) -> typer.Typer:
    return typer.Typer(
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # Rich alone takes longer to import than the rest of --help
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return level + printable(record.getMessage())


def show_progress() -> logging.Logger:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.propagate = False
    return log


@cache
def warn_once_of_dropped_frames(source: str) -> None:
    log.warning("%s: frames are dropped; they come too fast, or damaged", source)


def printable(text: str) -> str:
    """A name from a file must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def print_json(content: object) -> None:
    print(json.dumps(content), flush=True)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.3f}"
        return "-" if value is None else printable(str(value))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, title in enumerate(heading):
        table.add_column(title, justify="right" if column else "left")
    for row in rows:
        table.add_row(*map(cell, row))
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def settings(pairs: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE arguments."""
    parsed: dict[str, Any] = {}
    for pair in pairs or []:
        name, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"expected NAME=VALUE, got {pair!r}")
        parsed[name.replace("-", "_")] = json.loads(value) if _LIST.fullmatch(value) else value
    return parsed


def require_training() -> None:
    """Or the smaller extra that a command happens to import first would be named."""
    import_module("torch")


def require_one_budget(minutes: float | None, epochs: int | None) -> None:
    if minutes is not None and epochs is not None:
        raise typer.BadParameter("give --minutes or --epochs, not both")
