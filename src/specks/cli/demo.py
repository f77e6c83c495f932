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
) -> None:
    """Simulate labelled frames, train on some, and score the others."""
    started = time.monotonic()
    require_one_budget(minutes, None)
    from specks.evaluation.evaluate import evaluate
    from specks.files import require_empty
    from specks.reports.evaluation import write_evaluation_report
    from specks.reports.page import REPORT_FILE
    from specks.simulation.dataset import simulate_jet
    from specks.training.run import train

    out = out or _unused_folder()
    require_empty(out)
    log.info("simulating inkjet frames into %s", out / "data")
    simulate_jet(out / "data", 450, seed=0)
    run = train(out / "data", out / "run", minutes=minutes, started=started)
    evaluation = evaluate(run, out / "data")
    facts = {
        "Model": run.model,
        "Data": "simulated; trained on conditions 1 to 7, scored on 8 and 9",
    }
    write_evaluation_report(
        out / REPORT_FILE, evaluation, title="Simulated inkjet frames", facts=facts
    )
    print_scores(evaluation)
    print(
        f"\nOpen {out / REPORT_FILE}, or try: specks detect {run.path} {out / 'data/images/test'}"
    )
