import itertools
import time
from pathlib import Path
from typing import Annotated

import typer

from specks.cli.console import require_one_budget
from specks.cli.evaluate import print_scores
from specks.cli.simulate import Scene
from specks.progress import log


def _unused_folder() -> Path:
    names = (f"specks-demo{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
    return next(path for path in map(Path, names) if not path.exists())


def demo(
    scene: Annotated[Scene, typer.Argument(help="The application to show.")] = "jet",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder. [default: specks-demo]")
    ] = None,
    minutes: Annotated[float, typer.Option(metavar="M", help="To simulate and train.")] = 1.5,
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="To run a station.")] = 45,
) -> None:
    """Simulate labelled frames, train on some, and try the others."""
    started = time.monotonic()
    require_one_budget(minutes, None)
    from specks.evaluation.evaluate import evaluate
    from specks.files import require_empty
    from specks.reports.evaluation import write_evaluation_report
    from specks.reports.page import REPORT_FILE
    from specks.simulation.dataset import simulate_guard, simulate_jet
    from specks.training.run import train

    if scene == "guard":  # a missing extra shows now, not after the training
        from specks.guard.demo import run_demo_station

    out = out or _unused_folder()
    require_empty(out)
    log.info("simulating into %s", out / "data")
    simulate_guard(out / "data", 25) if scene == "guard" else simulate_jet(out / "data")
    run = train(out / "data", out / "run", minutes=minutes, started=started)
    evaluation, report = evaluate(run, out / "data"), out / REPORT_FILE
    facts = {"Model": run.model, "Data": f"{out / 'data'}, simulated"}
    write_evaluation_report(
        report, evaluation, title=f"Demo: simulated {scene} frames", facts=facts
    )
    print_scores(evaluation)
    print(f"\nOpen {report}, or try: specks detect {run.path} {out / 'data/images/test'}")
    if scene == "guard":
        run_demo_station(out, seconds)
