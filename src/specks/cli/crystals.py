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
from specks.cli.measure import Files, Ignored, PixelSize, ResumedFolder, size_text
from specks.progress import log

app = group("Crystal screening, which tells which conditions give which form.")

_SHOWN = 10


@app.command()
def screen(
    model: Model,
    sources: Files,
    out: ResumedFolder,
    um_per_px: PixelSize = None,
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
    ignore: Ignored = None,
    min_confidence: MinConfidence = None,
    channel: Channel = None,
    bits: Bits = None,
    scheduler: Scheduler = None,
) -> None:
    """Find droplets and crystals, measure them, and rank the conditions."""
    from specks.crystals.analysis import FrameAnalysis
    from specks.crystals.layout import Setup
    from specks.crystals.results import ConditionResult, ranked
    from specks.crystals.screen import screen
    from specks.evaluation.intervals import as_text
    from specks.jobs.model import SharedModel
    from specks.reports.page import REPORT_FILE

    shared = SharedModel.of(model, threads=1)
    result = screen(
        FrameAnalysis(shared, min_confidence, bits, not slurry, ignored=ignore or ()),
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

    def row(outcome: ConditionResult) -> list[object]:
        form = outcome.forms[result.wanted]
        sizes = f"{form.sizes.sized} of {form.crystals}"
        median = size_text(form.lengths.percentiles[1], outcome.size_unit)
        return [outcome.name, as_text(form.share), outcome.unit, sizes, median]

    print_table(
        ["condition", f"{result.forms[result.wanted]} (95% interval)", "of", "sized", "length D50"],
        map(row, ranked(result.outcomes, result.wanted)[:_SHOWN]),
    )
    log.info("the report is %s", out / REPORT_FILE)
    if result.failures:
        raise typer.Exit(1)
