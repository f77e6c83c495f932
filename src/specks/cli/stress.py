from pathlib import Path
from typing import Annotated

import typer

from specks.cli.console import Bits, Data, Json, Model, Split, print_json, print_table
from specks.progress import log


def stress(
    model: Model,
    data: Data,
    split: Split = None,
    images: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="To try. [default: up to 500, or 210 megapixels]"),
    ] = None,
    json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write report.html into this new folder.")
    ] = None,
    bits: Bits = None,
) -> None:
    """Find how much drift, blur, noise and dirt a model tolerates."""
    from specks.datasets.load import load_dataset
    from specks.files import require_empty
    from specks.reports.page import REPORT_FILE
    from specks.runtime.detector import Detector
    from specks.studies import stress as study
    from specks.studies.stress_report import write_stress_report

    if out:
        require_empty(out)
    detector, dataset = Detector.load(model, threads=1), load_dataset(data).require_sound()
    result = study.stress(detector, dataset, split=split, images=images, bits=bits)
    undisturbed = result.undisturbed
    (log.warning if undisturbed.trained_on else log.info)("%s", undisturbed.provenance)
    if json:
        print_json(result.summary())
    else:
        rows = [{"description": "undisturbed", **undisturbed.overall}]
        rows += [row for levels in result.disturbances.values() for row in levels]
        print_table(
            ["", *study.SCORES.values()],
            ([row["description"], *map(row.get, study.SCORES)] for row in rows),
        )
        print(
            f"\nTolerated means that mAP50 and recall lose at most {study.TOLERATED_POINTS} points."
        )
        for name in result.disturbances:
            print(f"{name}: {result.verdict(name)}")
    if out:
        close_ups, facts = study.close_ups(detector, result, bits), {"Model": model, "Data": data}
        write_stress_report(out / REPORT_FILE, result, close_ups, facts)
        log.info("the report is %s", out / REPORT_FILE)
