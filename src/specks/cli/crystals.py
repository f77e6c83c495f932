from pathlib import Path
from typing import Annotated

import typer

from specks.cli.console import (
    Bits,
    Channel,
    MinConfidence,
    Model,
    Scheduler,
    amount,
    group,
    print_table,
)
from specks.progress import log

app = group("Crystal screening, which tells which conditions give which form.")

_SHOWN = 10


@app.command()
def screen(
    model: Model,
    sources: Annotated[list[str], typer.Argument(help="Folders, images, stacks or videos.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder, or the same again to resume.")
    ],
    um_per_px: Annotated[float | None, amount("X", "In place of the files' pixel size.")] = None,
    conditions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A CSV file. [default: each folder is a condition]"),
    ] = None,
    want: Annotated[
        str | None, typer.Option(metavar="FORM", help="Rank for this. [default: the first class]")
    ] = None,
    x: Annotated[
        str | None, typer.Option("--x", metavar="NAME", help="The phase diagram's first variable.")
    ] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="NAME", help="Its second.")] = None,
    interval_s: Annotated[
        float | None,
        amount("S", "Seconds between frames. Makes each folder's images a time-lapse."),
    ] = None,
    depth_um: Annotated[float | None, amount("D", "The channel's, for droplet volumes.")] = None,
    slurry: Annotated[bool, typer.Option("--no-droplets", help="The images are a slurry.")] = False,
    min_confidence: MinConfidence = None,
    channel: Channel = None,
    bits: Bits = None,
    scheduler: Scheduler = None,
) -> None:
    """Find droplets and crystals, measure them, and rank the conditions."""
    from specks.crystals.analysis import FrameAnalysis
    from specks.crystals.layout import Setup
    from specks.crystals.results import ranked
    from specks.crystals.screen import screen
    from specks.evaluation.intervals import as_text
    from specks.jobs.model import SharedModel
    from specks.reports.page import REPORT_FILE

    result = screen(
        FrameAnalysis(SharedModel.of(model, threads=1), min_confidence, bits, not slurry),
        sources,
        out,
        conditions=conditions,
        setup=Setup(um_per_px, interval_s, depth_um),
        want=want,
        x=x,
        y=y,
        channel=channel,
        scheduler=scheduler,
    )
    print_table(
        ["condition", f"{result.forms[result.wanted]} (95% interval)", "of"],
        (
            [outcome.name, as_text(outcome.forms[result.wanted].share), outcome.unit]
            for outcome in ranked(result.outcomes, result.wanted)[:_SHOWN]
        ),
    )
    log.info("the report is %s", out / REPORT_FILE)
    if result.failures:
        raise typer.Exit(1)
