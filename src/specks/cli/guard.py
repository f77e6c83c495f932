from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from specks.cli.console import NewFolder, group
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
def export(station: StationFile, out: NewFolder) -> None:
    """Write the rejects that operators have reviewed as a data set."""
    from specks.guard.reviewed import export_reviewed
    from specks.guard.settings import StationSettings
    from specks.line.records.database import Database
    from specks.runtime.detector import Detector
    from specks.settings import read_settings

    settings = read_settings(station, StationSettings)
    detectors = (Detector.load(product.model) for product in settings.all_products)
    class_names = tuple(dict.fromkeys(name for each in detectors for name in each.class_names))
    print(f"{out}: {export_reviewed(Database(settings.store), class_names, out)} frames")
