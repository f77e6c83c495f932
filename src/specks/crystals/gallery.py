"""Cuts the report's example crops. They are picked after counting, so their files are reread."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from os.path import abspath

import cv2
import numpy as np
import simplejpeg

from specks.crystals.tally import Example
from specks.drawing import FINDING_COLOUR, magnified
from specks.errors import FileError
from specks.jobs.pool import Pool, WorkerDied
from specks.sources.reader import read_source

CROP_SIDE = 96
_QUALITY = 80


def _crops(channel: int | None, task: tuple[str, Sequence[Example]]) -> list[bytes | None]:
    path, examples = task
    rows_by_frame = defaultdict(list)
    for row, example in enumerate(examples):
        rows_by_frame[example.frame].append(row)
    crops: list[bytes | None] = [None] * len(examples)
    with suppress(FileError, cv2.error):  # If the file is gone, only its crops are missing.
        for frame in read_source(path, channel):
            for row in rows_by_frame.pop(frame.index, ()):
                outlined = {FINDING_COLOUR: np.reshape(examples[row].outlined, (-1, 4))}
                crop = magnified(frame.pixels, np.array(examples[row].focus), outlined, CROP_SIDE)
                crops[row] = simplejpeg.encode_jpeg(crop, _QUALITY, colorsubsampling="444")
            if not rows_by_frame:
                break
    return crops


def cut_out(pool: Pool, channel: int | None, examples: Iterable[Example]) -> dict[int, bytes]:
    """Returns a JPEG for each example, keyed by the example's `id()`."""
    by_source = defaultdict(list)
    for example in examples:
        by_source[example.source].append(example)
    tasks = [(abspath(source), wanted) for source, wanted in by_source.items()]
    batches = (tasks[at : at + pool.batch] for at in range(0, len(tasks), pool.batch))
    results = (crops for batch in pool.map(partial(_crops, channel), batches) for crops in batch)
    return {
        id(example): crop
        for (_, wanted), crops in zip(tasks, results, strict=True)
        if not isinstance(crops, WorkerDied)
        for example, crop in zip(wanted, crops, strict=True)
        if crop
    }
