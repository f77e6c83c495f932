"""Boxes drawn on frames."""

import colorsys
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.detections import Detections

Colour = tuple[int, int, int]
LABEL_COLOUR, FINDING_COLOUR = (0, 200, 255), (255, 60, 60)


@cache
def class_colour(class_id: int) -> Colour:
    """Hues a golden angle apart, so that any number of classes stay distinct."""
    red, green, blue = colorsys.hsv_to_rgb((0.36 + 0.382 * class_id) % 1, 0.8, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def outline(canvas: NDArray, xyxy: NDArray, colour: Colour, thickness: int = 1) -> None:
    """Draw just outside the box, so that a small object stays visible."""
    x1, y1, x2, y2 = np.rint(xyxy).astype(int).tolist()
    low, high = (x1 - thickness, y1 - thickness), (x2 + thickness - 1, y2 + thickness - 1)
    cv2.rectangle(canvas, low, high, colour, thickness)


def magnified(
    pixels: NDArray, focus: NDArray, outlined: dict[Colour, NDArray], side: int = 160
) -> NDArray:
    """The surroundings of the box `focus` as an RGB square, with boxes outlined in colours."""
    shown = max(2.2 * boxes.sides(focus).max(), 40)
    zoom, corner = side / shown, boxes.centres(focus) - shown / 2
    shift = -corner * zoom + (zoom - 1) / 2  # OpenCV counts from pixel centres
    matrix = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]]])
    crop = images.viewable(
        cv2.warpAffine(pixels, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
    )
    for colour, xyxy in outlined.items():
        for box in (xyxy - np.tile(corner, 2)) * zoom:
            outline(crop, box, colour, 2)
    return crop


def draw(pixels: NDArray, found: Detections) -> NDArray:
    """An 8-bit RGB copy of the frame with each finding outlined and named."""
    canvas = images.viewable(pixels).copy()
    thickness = 1 + max(canvas.shape) // 1500
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.35 * thickness
    rows = zip(found.xyxy, found.confidence, found.class_id.tolist(), found.labels, strict=True)
    for xyxy, confidence, class_id, label in reversed(list(rows)):
        colour = class_colour(class_id)
        outline(canvas, xyxy, colour, thickness)
        text = f"{label} {confidence:.2f}"
        (width, height), descent = cv2.getTextSize(text, font, size, 1)
        left = max(min(round(xyxy[0]) - thickness, canvas.shape[1] - width), 0)
        bottom = max(round(xyxy[1]) - thickness, height + descent)
        cv2.rectangle(canvas, (left, bottom - height - descent), (left + width, bottom), colour, -1)
        cv2.putText(canvas, text, (left, bottom - descent), font, size, (0, 0, 0), 1, cv2.LINE_AA)
    return canvas
