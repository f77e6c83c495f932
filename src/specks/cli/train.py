import time
from pathlib import Path
from typing import Annotated

import typer

from specks.cli.console import (
    Epochs,
    Minutes,
    ModelOptions,
    OptionalData,
    TrainingDevice,
    require_one_budget,
    settings,
)
from specks.progress import log

_START_UP_S = 0.2  # the interpreter's, before this command had a clock to read


def train(
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the model and report.")],
    data: OptionalData = None,
    good: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Good frames, to find what is unlike them; repeatable."),
    ] = None,
    false_stops: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The good parts that may stop. [default: 0.01]"),
    ] = None,
    good_weights: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The pretrained weights for --good, if not from the hub."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of `specks models`. [default: speck]")
    ] = None,
    pretrained: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_FOLDER", help="A larger model, on this timm backbone."),
    ] = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="[default: 0]")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in RUN.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in RUN.")] = False,
    start_from: Annotated[
        Path | None, typer.Option("--from", metavar="RUN", help="Fine-tune this earlier run.")
    ] = None,
    prune: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="First take this share of its channels out."),
    ] = None,
    teacher: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Learn from this model too.")
    ] = None,
    unlabelled: Annotated[
        Path | None, typer.Option(metavar="DIR", help="More images, for the teacher to label.")
    ] = None,
    int8: Annotated[
        bool | None,
        typer.Option("--int8/--float", help="INT8, if that loses little. [default: for speck]"),
    ] = None,
    options: ModelOptions = None,
    recipe: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="fast, yolov8, mbsim, mey or pbesw. [default: fast]"),
    ] = None,
    recipe_options: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe-option", metavar="NAME=VALUE", help="Change the recipe; repeatable."
        ),
    ] = None,
    gamma: Annotated[
        float | None, typer.Option(metavar="G", help="Raise pixels to this power, in the model.")
    ] = None,
    device: TrainingDevice = "auto",
) -> None:
    """Train a detector, in three minutes by default."""
    started = time.monotonic() - _START_UP_S
    require_one_budget(minutes, epochs)
    if not (data or good):
        raise typer.BadParameter("give DATA, --good, or both")
    if resume and overwrite:
        raise typer.BadParameter("give --resume or --overwrite, not both")
    changes, recipe_changes = settings(options), settings(recipe_options)
    from specks.training import run as training
    from specks.training.folder import RunFolder

    try:
        run = training.train(
            data,
            out,
            good=good or (),
            false_stops=false_stops,
            good_weights=good_weights,
            model=model,
            pretrained=pretrained,
            minutes=minutes,
            epochs=epochs,
            seed=seed,
            options=changes,
            recipe=recipe,
            recipe_options=recipe_changes,
            gamma=gamma,
            start_from=start_from,
            prune=prune,
            teacher=teacher,
            unlabelled=unlabelled,
            int8=int8,
            resume=resume,
            overwrite=overwrite,
            device=device,
            started=started,
        )
    except KeyboardInterrupt:
        if RunFolder(out).checkpoint.exists():
            log.info("to go on, run the same command with --resume")
        raise
    log.info("the report is %s", run.report)
    print(run.model)
