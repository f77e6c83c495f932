from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from specks.cli.console import (
    Bits,
    Channel,
    Device,
    Json,
    MinConfidence,
    Model,
    Scheduler,
    Sources,
    printable,
    warn_once_of_dropped_frames,
)
from specks.errors import FileError
from specks.progress import log


def detect(
    model: Model,
    sources: Sources,
    json: Json = False,
    min_confidence: MinConfidence = None,
    stops: Annotated[
        bool, typer.Option("--stops", help="Say what a station would, and give its findings.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="For CSV, JSON Lines and drawn frames: a new folder, or one to resume.",
        ),
    ] = None,
    labels: Annotated[
        Literal["yolo", "voc", "coco"] | None,
        typer.Option(help="Write a data set to correct into --out, in place of drawn frames."),
    ] = None,
    channel: Channel = None,
    bits: Bits = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Find objects in images, videos or a live stream."""
    if labels and not out:
        raise typer.BadParameter("--labels needs --out")
    from specks.jobs.detection import DetectionTask, detect_all
    from specks.jobs.model import SharedModel
    from specks.sources.reader import is_live, is_video

    if scheduler is not None and any(map(is_live, sources)):
        raise typer.BadParameter("--scheduler is for files; a live source is watched from here")
    shared = SharedModel.of(model, device, None if scheduler is None else 1)
    draws, judges = bool(out and not labels), bool(json or out)
    task = DetectionTask(shared, min_confidence, bits, draws=draws, judges=judges, stops=stops)
    failures = 0
    with closing(detect_all(task, sources, out, labels, channel, scheduler)) as results:
        for result in results:
            if isinstance(result, FileError):
                failures += 1
                log.error("%s", result)
                continue
            source = result.source
            if result.dropped:
                warn_once_of_dropped_frames(source)
            if json:
                print(result.json, flush=True)
            else:
                is_part = result.frame or result.position or is_video(source)
                place = f"{source} [{result.frame}]" if is_part else source
                counts = ", ".join(f"{n} {x}" for x, n in Counter(result.found.labels).items())
                said = counts or "nothing"
                if stops:
                    said = f"stop: {result.fault or counts}" if result.stop else "pass"
                print(printable(f"{place}: {said}"), flush=True)
    if failures:
        raise typer.Exit(1)
