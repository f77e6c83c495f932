from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from specks.cli.console import (
    Bits,
    Channel,
    Data,
    Json,
    NewFolder,
    Seed,
    Sources,
    group,
    print_json,
    print_table,
    printable,
)
from specks.progress import log

Format = Literal["yolo", "voc", "coco", "labelme"]

app = group("Check, convert and split labelled images, and pick frames to label.")


@app.command()
def check(
    data: Data,
    json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write report.html, with plots, in here.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model", metavar="MODEL", help="Also list the labels that this model doubts."
        ),
    ] = None,
    bits: Bits = None,
) -> None:
    """Count a set's images and boxes, and list every problem."""
    from specks.datasets.check import check_dataset, summary
    from specks.files import require_empty

    if out:
        require_empty(out)
    if model:
        from specks.runtime.detector import Detector
        from specks.studies.label_errors import galleries, suspects_of

        detector = Detector.load(model)
    checked = dataset = check_dataset(data)
    suspects = suspects_of(detector, dataset, bits) if model else []
    dataset = replace(dataset, problems=dataset.problems + [one.problem() for one in suspects])
    found = summary(dataset)
    if model:
        found["suspects"] = [one.to_record() for one in suspects]
    errors = sum(problem.severity == "error" for problem in dataset.problems)
    if json:
        print_json(found)
    else:
        for problem in dataset.problems:
            print(printable(f"{problem.severity}: {problem}"))
        print_table(["class", "boxes"], found["classes"].items())
        parts = [f"{count} {name}" for name, count in found["splits"].items()]
        parts.append(f"{found['empty_images']} with no objects")
        if found["partly_done_images"]:
            parts.append(f"{found['partly_done_images']} partly done")
        print(f"{found['images']} images ({', '.join(parts)})")
        outlined = f" ({found['outlines']} with an outline or mask)" if found["outlines"] else ""
        print(f"{found['boxes']} boxes{outlined}, in {dataset.format} format")
        print(f"errors: {errors}, warnings: {len(dataset.problems) - errors}")
        if not out:
            log.info("for %s, add --out DIR", "crops and plots" if model else "plots of the boxes")
    if out:
        from specks.reports.data import write_data_report
        from specks.reports.page import REPORT_FILE

        write_data_report(out / REPORT_FILE, checked, galleries(suspects) if model else None)
        log.info("the report is %s", out / REPORT_FILE)
    if errors:
        raise typer.Exit(1)


@app.command()
def convert(
    data: Data, to: Annotated[Format, typer.Option(help="The format to write.")], out: NewFolder
) -> None:
    """Copy a set into another label format, with every box and outline as it is."""
    from specks.datasets.dataset import class_counts
    from specks.datasets.load import load_dataset
    from specks.datasets.writer import write_dataset

    dataset = load_dataset(data, tidy=False).require_sound()
    write_dataset(dataset, out, to)
    boxes = class_counts(dataset.samples, 0).sum()
    print(f"{out}: {len(dataset.samples)} images, {boxes} boxes")


def _ratios(text: str) -> list[float]:
    try:
        ratios = [float(part) for part in text.split(":")]
    except ValueError:
        ratios = []
    if len(ratios) not in (2, 3) or not all(0 < ratio < 1e9 for ratio in ratios):
        raise typer.BadParameter(f"--ratios takes numbers such as 8:2 or 6:3:1, not {text!r}")
    return ratios


@app.command()
def split(
    data: Data,
    out: NewFolder,
    ratios: Annotated[
        str, typer.Option(metavar="A:B[:C]", help="The shares of train, val and test.")
    ] = "8:2",
    hold_out: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A condition or recording for the last split; repeatable."
        ),
    ] = None,
    seed: Seed = 0,
    to: Annotated[
        Format | None, typer.Option(help="[default: the set's own format, or else coco]")
    ] = None,
) -> None:
    """Copy a set into splits that keep related images together."""
    shares = _ratios(ratios)
    from collections import Counter

    from specks.datasets.dataset import SPLITS
    from specks.datasets.load import load_dataset
    from specks.datasets.split import split_samples
    from specks.datasets.writer import own_format, write_dataset
    from specks.files import require_empty

    require_empty(out)
    dataset = load_dataset(data, tidy=False).require_sound()
    samples = split_samples(dataset.samples, shares, seed=seed, hold_out=hold_out or ())
    write_dataset(dataset, out, to or own_format(dataset), samples)
    sizes = Counter(sample.split for sample in samples)
    print(f"{out}: {', '.join(f'{sizes[name]} {name}' for name in SPLITS if sizes[name])}")


@app.command()
def frames(
    sources: Sources,
    out: NewFolder,
    count: Annotated[int, typer.Option(min=1, max=5000, metavar="N", help="Frames to keep.")] = 100,
    channel: Channel = None,
) -> None:
    """Save varied frames of a video or stack, for labelling. Ctrl-C ends a live source."""
    from specks.datasets.picking import save_varied
    from specks.files import require_empty
    from specks.sources.reader import is_live, read_frames

    require_empty(out)
    endings = [KeyboardInterrupt] if any(map(is_live, sources)) else []
    with suppress(*endings):
        save_varied(read_frames(*sources, channel=channel, skip=out), count, out)
    print(f"{out}: {len(list(out.glob('*.png')))} frames")
