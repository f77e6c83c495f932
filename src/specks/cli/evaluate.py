from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from specks.cli.console import (
    Bits,
    Device,
    Json,
    OptionalData,
    Split,
    print_json,
    print_table,
    printable,
)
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
_MASK_COLUMNS = {"mask_map50": "mask AP50", "mask_map50_95": "mask AP50-95"}


def print_scores(evaluation: Evaluation) -> None:
    rows = [("all", evaluation.overall)]
    if evaluation.unseen:
        rows.append(("all, unseen", evaluation.unseen.overall))
    rows += evaluation.by_class.items()
    rows += [(f"size: {size}", row) for size, row in evaluation.by_size.items() if row["objects"]]
    print(printable("\n".join(evaluation.assessment.sentences)))
    print(f"\n{evaluation.provenance}")
    columns = _COLUMNS | (_MASK_COLUMNS if evaluation.mask_precision else {})
    print_table(["", *columns.values()], ([name, *map(row.get, columns)] for name, row in rows))


def _print_thresholds(evaluation: Evaluation) -> None:
    from specks.evaluation.intervals import as_text

    station = (evaluation.unseen or evaluation).station
    print("\nAs a station, by threshold, with 95% intervals. The model's own has a star.")
    rows = (
        [
            f"{row['threshold']:g}{' *' * (row['threshold'] == station['threshold'])}",
            *(as_text(row[key]) for key in ("false_stops", "missed")),
        ]
        for row in station["by_threshold"]
    )
    print_table(["threshold", "good frames that stop", "objects that pass"], rows)


def _print_trial(evaluation: Evaluation) -> None:
    from specks.evaluation.intervals import as_text

    station, shares = evaluation.station, ("Pr", "Ac", "missed")
    print(f"\nAs a station, at a threshold of {station['threshold']:g}, with 95% intervals:")
    print(f"objects that would not stop it: {as_text(station['missed'])}")
    print(f"clean frames that would: {as_text(station['false_stops'])}")
    rows = (
        [name, *map(row.get, "TFE"), *(as_text(row[key]) for key in shares)]
        for name, row in station["trial"].items()
    )
    print_table(["", *"TFE", "Pr (right)", "Ac (false)", "missed"], rows)


def evaluate(
    model: Annotated[
        Path, typer.Argument(help="A model.onnx, its run folder, or a COCO results file.")
    ],
    data: OptionalData = None,
    split: Split = None,
    json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write report.html into this new folder.")
    ] = None,
    trial: Annotated[
        bool, typer.Option("--trial", help="Add the sugar-bag paper's placement trial.")
    ] = False,
    clean: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="More images, with no objects; implies --trial."),
    ] = None,
    bits: Bits = None,
    device: Device = "cpu",
) -> None:
    """Score a model on labelled images, or count its false stops on good ones."""
    from specks.evaluation.evaluate import evaluate
    from specks.files import require_empty

    if not (named := data or clean):
        raise typer.BadParameter("give DATA, --clean, or both")
    if out:
        require_empty(out)
    evaluation = evaluate(model, data, split=split, device=device, bits=bits, clean=clean)
    if json:
        (log.warning if evaluation.trained_on else log.info)("%s", evaluation.provenance)
        print_json(evaluation.summary())
    else:
        print_scores(evaluation)
        _print_thresholds(evaluation)
        if data and (trial or clean):
            _print_trial(evaluation)
    if out:
        from specks.reports.evaluation import write_evaluation_report
        from specks.reports.page import REPORT_FILE

        title, facts = f"Evaluation: {named.resolve().name}", {"Model": model, "Data": named}
        write_evaluation_report(out / REPORT_FILE, evaluation, title=title, facts=facts)
        log.info("the report is %s", out / REPORT_FILE)
