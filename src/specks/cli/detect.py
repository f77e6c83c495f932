from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from specks.cli.console import Bits, Channel, Device, Json, Model, print_json, printable
from specks.errors import FileError
from specks.progress import log

Sources = Annotated[
    list[str], typer.Argument(help="Images, videos, folders, rtsp:// addresses or webcam:N.")
]


def detect(
    model: Model,
    sources: Sources,
    json: Json = False,
    min_confidence: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="C", help="In place of the model's own thresholds."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder, for CSV, JSON Lines and drawn frames."),
    ] = None,
    labels: Annotated[
        Literal["yolo", "voc", "coco"] | None,
        typer.Option(help="Write a data set to correct into --out, in place of drawn frames."),
    ] = None,
    channel: Channel = None,
    bits: Bits = None,
    device: Device = "cpu",
) -> None:
    """Find objects in images, videos or a live stream."""
    if labels and not out:
        raise typer.BadParameter("--labels needs --out")
    from specks.outputs.findings import FindingsFolder, frame_record
    from specks.runtime.detector import Detector
    from specks.sources.reader import is_video, read_frames

    detector = Detector.load(model, device=device, shares_cores=True)
    failures = dropped = 0

    def failed(error: FileError) -> None:
        nonlocal failures
        failures += 1
        log.error("%s", error)

    with ExitStack() as stack:
        folder = None
        if out:
            folder = FindingsFolder(out, sources, detector.class_names, labels)
            stack.enter_context(closing(folder))
        for frame in read_frames(*sources, channel=channel, on_error=failed, skip=out):
            try:
                found = detector(frame, min_confidence=min_confidence, bits=bits)
            except FileError as error:
                failed(error)
                continue
            if frame.dropped and not dropped:
                log.warning("%s is faster than the detector; frames are dropped", frame.source)
            dropped = frame.dropped
            if json:
                print_json(frame_record(frame, found))
            else:
                is_part = frame.index or frame.position or is_video(frame.source)
                place = f"{frame.source} [{frame.index}]" if is_part else frame.source
                counts = ", ".join(f"{n} {label}" for label, n in Counter(found.labels).items())
                print(printable(f"{place}: {counts or 'nothing'}"), flush=True)
            if folder:
                folder.add(frame, found)
    if failures:
        raise typer.Exit(1)
