import itertools
import time
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from specks.cli.console import amount, require_training
from specks.cli.evaluate import print_scores
from specks.cli.simulate import Scene
from specks.progress import log


def _unused_folder() -> Path:
    names = (f"specks-demo{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
    return next(path for path in map(Path, names) if not path.exists())


def demo(
    scene: Annotated[
        Scene | None, typer.Argument(help="The application. [default: jet, with no live page]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder. [default: specks-demo]")
    ] = None,
    minutes: Annotated[float, amount("M", "To simulate and train.")] = 1.5,
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="To show a live page.")] = 45,
) -> None:
    """Simulate labelled frames, train on some, and try the others."""
    started = time.monotonic()
    scene, seconds = scene or "jet", seconds if scene else 0
    require_training()
    from specks.evaluation.evaluate import evaluate
    from specks.files import require_empty
    from specks.reports.evaluation import write_evaluation_report
    from specks.reports.page import REPORT_FILE
    from specks.training.run import train

    application = import_module(f"specks.{scene}.demo")  # a missing extra shows before training
    out = out or _unused_folder()
    require_empty(out)
    log.info("simulating into %s", out / "data")
    if scene == "guard":
        options = application.simulate(out)
    else:
        simulation, options = import_module(f"specks.simulation.{scene}.dataset"), {}
        simulation.simulate(out / "data", application.IMAGES)
    run = train(out / "data", out / "run", minutes=minutes, started=started, **options)
    evaluation, report = evaluate(run, out / "data"), out / REPORT_FILE
    facts = {"Model": run.model, "Data": f"{out / 'data'}, simulated"}
    write_evaluation_report(
        report, evaluation, title=f"Demo: simulated {scene} frames", facts=facts
    )
    print_scores(evaluation)
    print(f"\nOpen {report}, or try: specks detect {run.path} {out / 'data/images/test'}")
    application.show(out, seconds)
