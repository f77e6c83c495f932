"""Draws the drops and the break-off onto a frame."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.drawing import class_colour, outline
from specks.jet.vision.axis import heading_of
from specks.jet.vision.reading import LABELS
from specks.jet.watcher import Sight

COLOURS = {label: class_colour(index) for index, label in enumerate(LABELS)} | {
    "break-off": (255, 255, 255),
    "end of the break-off zone": (255, 140, 0),
}
_LONGEST_PX = 4000


def drawn(sight: Sight, most_pixels: float = 1_000_000) -> NDArray:
    frame, reading, record = sight
    scale = math.sqrt(most_pixels / (frame.width * frame.height))
    scale = min(scale, _LONGEST_PX / max(frame.width, frame.height), 1)
    scale = max(scale, min(2 / min(frame.width, frame.height), 1))
    canvas = images.viewable(images.rescaled(frame.pixels, scale)).copy()
    for drop in reading.drops:
        outline(canvas, scale * np.array(drop.xyxy), COLOURS[drop.label], 2)
    if reading.direction and reading.diameter:
        heading = heading_of(reading.direction) + math.radians(reading.angle_deg or 0)
        along = np.array([math.cos(heading), math.sin(heading)])
        across = 1.5 * reading.diameter * np.array([-along[1], along[0]])
        marks = {"break-off": reading.breakoff, "end of the break-off zone": record["zone_end_px"]}
        for name, distance in marks.items():
            if distance:
                middle = reading.origin + distance * along
                ends = np.rint(scale * np.array([middle - across, middle + across]))
                cv2.polylines(canvas, [ends.astype(np.int32)], False, COLOURS[name], 2)
    return canvas
