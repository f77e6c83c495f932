from pathlib import Path
from typing import Annotated

import typer

from specks.cli.console import Bits, Data, Json, Split, print_json, print_table, require_training
from specks.progress import log


def quantize(
    run: Annotated[Path, typer.Argument(help="A run folder, with its weights.")],
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new model file.")],
    split: Split = None,
    json: Json = False,
    bits: Bits = None,
) -> None:
    """Write a model in INT8, unless it loses more than a point of mAP50."""
    from specks.datasets.load import load_dataset
    from specks.files import require_new

    require_new(out)
    require_training()
    dataset = load_dataset(data).require_sound()
    from specks.studies.quantize import quantize

    result = quantize(run, dataset, split=split, bits=bits)
    before, after = result.before, result.after
    (log.warning if after.evaluation.trained_on else log.info)("%s", after.evaluation.provenance)
    rows, speedup = {"float": before.summary(), "int8": after.summary()}, before.ms / after.ms
    if json:
        print_json(rows | {"speedup": speedup, "written": result.is_safe})
    else:
        heading = "", "mAP50", "mAP50-95", "recall", "ms a frame", "MB"
        print_table(heading, ([name, *row.values()] for name, row in rows.items()))
        print(f"On this machine INT8 is {speedup:.2f} times as fast.")
    result.write(out)
    log.info("the model is %s", out)
