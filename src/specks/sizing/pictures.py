"""Draws the outlines of some frames for the report, so that people can check them."""

import random
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from os.path import abspath
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from specks import drawing, images
from specks.errors import FileError
from specks.jobs.pool import Pool
from specks.measurement.objects import CUT
from specks.sizing.frames import MeasuredFrame, unpack_outline
from specks.sources.reader import read_source

CUT_COLOUR, UNSIZED_COLOUR = (255, 255, 255), drawing.FINDING_COLOUR
_DOUBTFUL, _RANDOM = 6, 12
_SIDES_PX = 640, 1600  # A frame is enlarged or reduced until its longer side is in this range.
_QUALITY = 82


class Shown(NamedTuple):
    frame: MeasuredFrame
    outlines: Sequence[str]

    @property
    def unsized(self) -> int:
        return sum(own.flag not in ("", CUT) for own in self.frame.objects)


class FramePicker:
    """Keeps the most doubtful frames that it is offered, and a random sample of the others."""

    def __init__(self) -> None:
        self._rng = random.Random(0)
        self._doubtful: list[tuple[float, Shown]] = []
        self._random: list[tuple[float, Shown]] = []

    def offer(self, shown: Shown) -> None:
        doubt = shown.frame.is_unfamiliar + shown.unsized / (len(shown.outlines) + 1)
        if doubt:
            self._doubtful = sorted([*self._doubtful, (doubt, shown)], key=lambda pair: -pair[0])
            if len(self._doubtful) <= _DOUBTFUL:
                return
            shown = self._doubtful.pop()[1]
        self._random.append((self._rng.random(), shown))
        self._random = sorted(self._random, key=lambda pair: pair[0])[:_RANDOM]

    @property
    def picked(self) -> list[Shown]:
        others = sorted(self._random, key=lambda pair: (pair[1].frame.source, pair[1].frame.frame))
        return [shown for _, shown in self._doubtful + others]


def _drawn(pixels: NDArray, shown: Shown) -> bytes:
    longest = max(pixels.shape[:2])
    zoom = max(float(np.clip(longest, *_SIDES_PX)) / longest, 1 / min(pixels.shape[:2]))
    canvas = images.viewable(images.rescaled(pixels, zoom)).copy()
    thickness = 1 + (max(canvas.shape) > 1000)
    for own, packed in zip(shown.frame.objects, shown.outlines, strict=True):
        colour = {"": drawing.class_colour(own.class_id), CUT: CUT_COLOUR}.get(own.flag)
        if len(corners := unpack_outline(packed)):
            drawing.polygon(canvas, corners * zoom, colour or UNSIZED_COLOUR, thickness)
        else:
            drawing.outline(canvas, np.array(own.xyxy) * zoom, colour or UNSIZED_COLOUR, thickness)
    return simplejpeg.encode_jpeg(canvas, _QUALITY, colorsubsampling="444")


def _pictures(channel: int | None, task: tuple[str, dict[int, Shown]]) -> dict[int, bytes]:
    path, wanted = task
    pictures = {}
    with suppress(FileError, cv2.error):  # If the file is gone, only its pictures are missing.
        for frame in read_source(path, channel):
            if frame.index in wanted:
                pictures[frame.index] = _drawn(frame.pixels, wanted[frame.index])
            if len(pictures) == len(wanted):
                break
    return pictures


def draw_frames(
    pool: Pool, channel: int | None, picked: Sequence[Shown]
) -> list[tuple[Shown, bytes]]:
    """Returns a JPEG for each frame. They were picked after counting, so their files are reread."""
    by_file: dict[str, dict[int, Shown]] = {}
    for shown in picked:
        by_file.setdefault(abspath(shown.frame.source), {})[shown.frame.frame] = shown
    results = pool.map(partial(_pictures, channel), ([task] for task in by_file.items()))
    drawn = {
        wanted[index].frame: picture
        for wanted, (pictures,) in zip(by_file.values(), results, strict=True)
        if isinstance(pictures, dict)
        for index, picture in pictures.items()
    }
    return [(shown, drawn[shown.frame]) for shown in picked if shown.frame in drawn]
