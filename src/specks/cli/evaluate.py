from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from specks.cli.console import Bits, Data, Device, Json, print_json, print_table
from specks.progress import log

if TYPE_CHECKING:
    from specks.evaluation.scores import Evaluation

_COLUMNS = {
    "objects": "objects",
    "missed": "missed",
    "false_alarms": "false",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "map50": "mAP50",
    "map50_95": "mAP50-95",
}


def print_scores(evaluation: "Evaluation") -> None:
    rows = [("all", evaluation.overall)]
    if evaluation.unseen:
        rows.append(("all, not trained on", evaluation.unseen.overall))
    rows += evaluation.by_class.items()
    rows += [(f"size: {size}", row) for size, row in evaluation.by_size.items() if row["objects"]]
    print(evaluation.provenance)
    print_table(["", *_COLUMNS.values()], ([name, *map(row.get, _COLUMNS)] for name, row in rows))


def evaluate(
    model: Annotated[
        Path, typer.Argument(help="A model.onnx, its run folder, or a COCO results file.")
    ],
    data: Data,
    split: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="train, val, test or all. [default: test, val, all]"),
    ] = None,
    json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write report.html into this new folder.")
    ] = None,
    bits: Bits = None,
    device: Device = "cpu",
) -> None:
    """Score a model on labelled images."""
    from specks.evaluation.evaluate import evaluate
    from specks.files import require_empty

    if out:
        require_empty(out)
    evaluation = evaluate(model, data, split=split, device=device, bits=bits)
    if json:
        (log.warning if evaluation.trained_on else log.info)("%s", evaluation.provenance)
        print_json(evaluation.summary())
    else:
        print_scores(evaluation)
    if out:
        from specks.reports.evaluation import write_evaluation_report
        from specks.reports.page import REPORT_FILE

        title, facts = f"Evaluation: {data.resolve().name}", {"Model": model, "Data": data}
        write_evaluation_report(out / REPORT_FILE, evaluation, title=title, facts=facts)
        log.info("the report is %s", out / REPORT_FILE)
