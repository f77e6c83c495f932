"""The `specks` command. Heavy imports stay inside the commands, so that it starts fast."""

import os
import signal
import sys
from typing import Annotated

import typer

from specks import __version__
from specks.cli import (
    compare,
    crystals,
    data,
    demo,
    detect,
    evaluate,
    explain,
    guard,
    jet,
    label,
    measure,
    models,
    quantize,
    simulate,
    stress,
    train,
)
from specks.cli.console import group, show_progress
from specks.errors import SpecksError, UnknownName, extras_explained

app = group("Find small things in industrial and lab images, on the CPU you already have.")
app.command()(demo.demo)
app.command()(simulate.simulate)
app.add_typer(data.app, name="data")
app.command()(label.label)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(detect.detect)
app.command()(measure.measure)
app.command()(stress.stress)
app.command()(explain.explain)
app.command()(quantize.quantize)
app.command()(models.models)
app.command()(compare.compare)
app.add_typer(jet.app, name="jet")
app.add_typer(guard.app, name="guard")
app.add_typer(crystals.app, name="crystals")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"specks {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    log = show_progress()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Specks reports its failures itself
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # files are closed as on Ctrl-C
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    try:
        with extras_explained():
            app(prog_name="specks")
    except UnknownName as error:
        log.error("%s", error)
        sys.exit(2)
    except SpecksError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
    except SystemExit as ending:
        if ending.code != 130:  # Typer's code for Ctrl-C
            raise
        log.error("interrupted")
    sys.exit(1)
