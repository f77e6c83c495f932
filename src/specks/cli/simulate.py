from typing import Annotated, Literal

import typer

from specks.cli.console import NewFolder, Seed

Scene = Literal["jet"]


def simulate(
    scene: Annotated[Scene, typer.Argument(help="What to simulate.")],
    out: NewFolder,
    images: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N")] = 450,
    seed: Seed = 0,
) -> None:
    """Write a simulated data set, with exact labels."""
    from specks.simulation.dataset import simulate_jet

    simulate_jet(out, images, seed)
    print(f"{out}: {images} simulated images")
