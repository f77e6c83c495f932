from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from specks.cli.console import NewFolder, group, print_table, printable
from specks.errors import SpecksError

StationFile = Annotated[Path, typer.Argument(help="The station's TOML file.")]

app = group("The foreign-object station, which tells a robot whether to go on.")


@app.command()
def run(station: StationFile) -> None:
    """Answer a PLC's requests until stopped."""
    from specks.guard.run import running
    from specks.guard.settings import StationSettings
    from specks.settings import read_settings

    with suppress(KeyboardInterrupt), running(read_settings(station, StationSettings)) as live:
        while live.loop.is_alive():
            live.loop.join(0.5)  # On Windows, Ctrl-C cannot interrupt an endless wait.
        raise SpecksError("the inspection loop failed")


@app.command()
def export(
    station: StationFile,
    out: NewFolder,
    product: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Only this product; repeatable. [default: all]"),
    ] = None,
) -> None:
    """Write reviewed findings, false stops and sampled passes as a set to train on."""
    import hashlib

    from specks.guard.entries import ProductFilter
    from specks.guard.reviewed import export_reviewed
    from specks.guard.settings import StationSettings
    from specks.line.records.database import Database
    from specks.runtime.detector import Detector
    from specks.runtime.session import model_file, read_model
    from specks.settings import read_settings

    settings = read_settings(station, StationSettings)
    files = {each.number: model_file(each.model) for each in settings.all_products}
    numbers, listed = product or list(files), ", ".join(map(str, files))
    # 0 also stands for the inspections from before the station had products.
    chosen = [files[number] for number in numbers if number in files]
    if not chosen or {*numbers} - {0, *files}:
        raise typer.BadParameter(f"the station's products are {listed}", param_hint="--product")
    if not product and len(set(chosen)) > 1:
        raise typer.BadParameter(
            f"products {listed} have different models, so choose one", param_hint="--product"
        )
    content, file = read_model(chosen[0])
    products = ProductFilter(numbers, hashlib.sha256(content).hexdigest())
    class_names = Detector.of(content, file).class_names
    frames = export_reviewed(Database(settings.store), class_names, out, products)
    print(printable(f"{out}: {frames.summary}"))


def _time_option(name: str, purpose: str) -> Any:
    return typer.Option(name, metavar="TIME", help=purpose)


@app.command()
def report(
    station: StationFile,
    out: NewFolder,
    start: Annotated[
        str | None, _time_option("--from", "Such as 2027-01-31T06:00, 2027-01-31 or 06:00.")
    ] = None,
    end: Annotated[str | None, _time_option("--to", "The span ends just before this.")] = None,
) -> None:
    """Write a shift report: counts, stop rate by hour, classes, faults, reviews and times."""
    from specks.guard.report import presented
    from specks.guard.report_files import write_report
    from specks.guard.settings import StationSettings
    from specks.line.records.database import Database
    from specks.line.records.times import Span
    from specks.reports.page import REPORT_FILE
    from specks.settings import read_settings

    try:
        span = Span.parse(start, end)
    except SpecksError as error:
        raise typer.BadParameter(str(error)) from None
    database = Database(read_settings(station, StationSettings).store)
    shown = presented(write_report(database, span, out))
    print_table(list(shown["tiles"]), [list(shown["tiles"].values())])
    print(printable(f"{shown['summary']}\nThe report is {out / REPORT_FILE}"))
