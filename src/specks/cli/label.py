import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer


def label(
    out: Annotated[
        Path,
        typer.Option(metavar="DATA", help="The set to write: a new folder, or one to go on with."),
    ],
    sources: Annotated[
        list[str] | None, typer.Argument(help="Images, videos, stacks, folders or labelled sets.")
    ] = None,
    page: Annotated[
        str | None,
        typer.Option(metavar="PORT", help="Or HOST:PORT. [default: 8020, if it is free]"),
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", envvar="SPECKS_TOKEN", help="A page for other machines needs one."
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="Suggest from this model, and show the labels it doubts.",
        ),
    ] = None,
) -> None:
    """Label frames in the browser, while a model learns from them. Ctrl-C ends it."""
    from specks.errors import validated
    from specks.labelling.session import labelling
    from specks.web.settings import PageSettings

    with validated("--page"):
        settings = PageSettings.model_validate({"listen": page, "token": token})
    with labelling(sources or [], out, settings, model), suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)
    print(f"the labels are in {out}")
