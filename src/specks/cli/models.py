import gc
import re
from dataclasses import asdict
from typing import Annotated

import typer

from specks.cli.console import Json, ModelOptions, print_json, print_table, settings


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)(?:[x×]([0-9]+))?", text.lower())
    if not match or not all(32 <= int(side) <= 4096 for side in filter(None, match.groups())):
        raise typer.BadParameter(
            f"--size takes sides of 32 to 4096, as 640 or 136x1020, not {text!r}"
        )
    return int(match[1]), int(match[2] or match[1])


def models(
    names: Annotated[list[str] | None, typer.Argument(help="[default: all]")] = None,
    classes: Annotated[int, typer.Option(min=1, max=2000, metavar="N")] = 4,
    size: Annotated[str, typer.Option(metavar="PIXELS", help="A side, or WIDTHxHEIGHT.")] = "640",
    grey: Annotated[bool, typer.Option("--grey", help="One channel, not three.")] = False,
    options: ModelOptions = None,
    json: Json = False,
) -> None:
    """List the detectors, with their size and their speed on this machine."""
    size_wh, changes = _size(size), settings(options)
    gc.disable()  # it would sweep PyTorch's heap again and again, also while a model is timed
    from specks.studies.listing import Listing

    costs = Listing(names or [], changes, classes, 1 if grey else 3, size_wh).costs()
    if json:
        print_json({"models": {name: asdict(cost) for name, cost in costs.items()}})
        return
    heading = [
        "",
        "parameters",
        "GFLOPs",
        "file MB",
        "preprocess ms",
        "inference ms",
        "postprocess ms",
    ]
    rows = (
        [
            name,
            f"{cost.parameters:,}",
            *(f"{value:.2f}" for value in list(asdict(cost).values())[1:]),
        ]
        for name, cost in costs.items()
    )
    print_table(heading, rows)
