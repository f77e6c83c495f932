from pathlib import Path
from typing import Annotated

import typer

from specks.cli.console import (
    Epochs,
    Json,
    Minutes,
    Scheduler,
    TrainingDevice,
    print_json,
    print_table,
    require_one_budget,
    require_training,
)
from specks.progress import log


def compare(
    study: Annotated[
        Path, typer.Argument(help="A TOML file that names models, options and seeds.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Give the same folder again to resume.")],
    data: Annotated[Path | None, typer.Option(help="In place of the study's own data.")] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME", help="In place of the study's own.")
    ] = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    seeds: Annotated[
        list[int] | None, typer.Option("--seed", min=0, metavar="N", help="Repeatable.")
    ] = None,
    device: TrainingDevice = "auto",
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Train and score several models alike, and tabulate them."""
    require_one_budget(minutes, epochs)
    require_training()
    from specks.reports.page import REPORT_FILE
    from specks.studies.compare import compare
    from specks.studies.study import read_study

    table = compare(
        read_study(study, data=data, recipe=recipe, minutes=minutes, epochs=epochs, seeds=seeds),
        out,
        device,
        scheduler,
    )
    if json:
        print_json(table.summary())
    else:
        print_table(*table.as_text(table.main_figures))
    log.info("the report is %s", out / REPORT_FILE)
    if table.failures:
        raise typer.Exit(1)
