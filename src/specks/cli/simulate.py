from importlib import import_module
from typing import Annotated, Literal

import typer

from specks.cli.console import NewFolder, Seed

Scene = Literal["jet", "guard", "crystals"]


def simulate(
    scene: Annotated[Literal[Scene, "wires"], typer.Argument(help="What to simulate.")],
    out: NewFolder,
    images: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, metavar="N", help="[default: enough to train on]"),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Write a simulated data set, with exact labels."""
    module = "crystals.wires" if scene == "wires" else f"{scene}.dataset"
    dataset = import_module(f"specks.simulation.{module}")
    dataset.simulate(out, seed=seed, **({"images": images} if images else {}))
    print(out)
