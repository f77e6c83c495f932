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
    print_table,
)
from specks.progress import log

Files = Annotated[list[str], typer.Argument(help="Folders, images, stacks or videos.")]
ResumedFolder = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="A new folder, or the same again to resume.")
]
PixelSize = Annotated[float | None, amount("X", "In place of the files' pixel size.")]
Ignored = Annotated[
    list[str] | None, typer.Option(metavar="CLASS", help="Leave this class out; repeatable.")
]


def size_text(size: float | None, unit: str) -> str | None:
    from specks.sizing.summary import unit_text

    return None if size is None else f"{size:.4g} {unit_text(unit)}"


def measure(
    model: Model,
    sources: Files,
    out: ResumedFolder,
    um_per_px: PixelSize = None,
    ignore: Ignored = None,
    min_confidence: MinConfidence = None,
    channel: Channel = None,
    bits: Bits = None,
    scheduler: Scheduler = None,
) -> None:
    """Count and size the objects in images."""
    from specks.reports.page import REPORT_FILE
    from specks.sizing.run import measure

    result = measure(
        model,
        *sources,
        out=out,
        um_per_px=um_per_px,
        ignore=ignore or (),
        min_confidence=min_confidence,
        channel=channel,
        bits=bits,
        scheduler=scheduler,
        processes=True,
    )
    print_table(
        ["class", "count", "sized", "cut", "diameter D10", "D50", "D90", "D50 by volume"],
        (
            [own.label or "all classes", own.count, own.sized, own.cut]
            + [
                size_text(d, own.unit)
                for d in (*own.percentiles(), own.percentiles(by="volume")[1])
            ]
            for own in result.summaries
            if own.folder is None
        ),
    )
    log.info("the report is %s", out / REPORT_FILE)
    if result.failures:
        raise typer.Exit(1)
