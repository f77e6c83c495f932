"""Draws the drops and the break-off onto a frame."""

import cmath
import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.drawing import class_colour, outline
from specks.jet.vision.geometry import heading_of
from specks.jet.vision.reading import LABELS, UPRIGHT, Reading
from specks.jet.watcher import Sight

_WHITE, _GOOD, _BAD = (255, 255, 255), (23, 128, 61), (200, 30, 30)
COLOURS = {label: class_colour(index) for index, label in enumerate(LABELS)} | {
    "break-off": _WHITE,
    "end of the break-off zone": (255, 140, 0),
}
_LONGEST_PX, _SCREEN_PIXELS = 4000, 1_000_000


def _mark_lengths(canvas: NDArray, scale: float, jet: Reading, record: dict[str, Any]) -> None:
    if not (jet.direction and jet.diameter):
        return
    along = cmath.rect(1, heading_of(jet.direction) + math.radians(jet.angle_deg or 0))
    marks = {"break-off": jet.breakoff, "end of the break-off zone": record["zone_end_px"]}
    for name, distance in marks.items():
        if distance:
            ends = [
                complex(*jet.origin) + along * complex(distance, side * jet.diameter)
                for side in (-1, 1)
            ]
            start, stop = ((round(scale * end.real), round(scale * end.imag)) for end in ends)
            cv2.line(canvas, start, stop, COLOURS[name], 2)


def _number_nozzles(canvas: NDArray, scale: float, record: dict[str, Any]) -> None:
    """Writes each nozzle's number on the edge where the jets enter, in red if it has an alarm."""
    font, direction = cv2.FONT_HERSHEY_PLAIN, record["direction"]
    size = max(max(canvas.shape) / 25 / max(len(record["jets"]), 16), 1)
    for jet in record["jets"]:
        (width, height), margin = cv2.getTextSize(text := str(jet["nozzle"]), font, size, 1)
        width, height, place = width + margin, height + margin, round(scale * jet["place_px"])
        if direction in (None, *UPRIGHT):
            x, y = place - width // 2, (len(canvas) - height) * (direction == "up")
        else:
            x, y = (canvas.shape[1] - width) * (direction == "left"), place - height // 2
        cv2.rectangle(canvas, (x, y, width, height), _BAD if jet["alarms"] else _GOOD, cv2.FILLED)
        cv2.putText(canvas, text, (x + margin // 2, y + height - margin // 2), font, size, _WHITE)


def _with_drops(
    pixels: NDArray, record: dict[str, Any], most_pixels: float
) -> tuple[NDArray, float]:
    """Returns the reduced frame with its drops outlined, and its scale."""
    shape = pixels.shape[:2]
    scale = min(math.sqrt(most_pixels / math.prod(shape)), _LONGEST_PX / max(shape), 1)
    scale = max(scale, min(2 / min(shape), 1))
    canvas = images.viewable(images.rescaled(pixels, scale)).copy()
    for drop in record.get("drops", ()):
        outline(canvas, scale * np.array(drop["xyxy"]), COLOURS[drop["label"]], 2)
    if len(record.get("jets", ())) > 1:
        _number_nozzles(canvas, scale, record)
    return canvas, scale


def drawn_alarm(pixels: NDArray, record: dict[str, Any]) -> NDArray:
    """Draws a stored frame. Its record holds no origins, so no lengths are marked."""
    return _with_drops(pixels, record, _SCREEN_PIXELS)[0]


def drawn(sight: Sight, most_pixels: float = _SCREEN_PIXELS) -> NDArray:
    canvas, scale = _with_drops(sight.frame.pixels, sight.record, most_pixels)
    for jet, own in zip(sight.jets, sight.record["jets"], strict=True):
        _mark_lengths(canvas, scale, jet, own)
    return canvas
