"""Boxes and outlines drawn on frames."""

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


def polygon(canvas: NDArray, corners: NDArray, colour: Colour, thickness: int = 1) -> None:
    """Draw an outline, to a sixteenth of a pixel."""
    sixteenths = np.rint((corners - 0.5) * 16).astype(np.int32)  # OpenCV counts from pixel centres.
    cv2.polylines(canvas, [sixteenths], True, colour, thickness, cv2.LINE_AA, shift=4)


def magnified(
    pixels: NDArray, focus: NDArray, outlined: dict[Colour, NDArray], side: int = 160
) -> NDArray:
    """The surroundings of the box `focus` as an RGB square, with boxes outlined in colours."""
    shown = max(2.2 * boxes.sides(focus).max(), 40)
    zoom, corner = side / shown, boxes.centres(focus) - shown / 2
    shift = -corner * zoom + (zoom - 1) / 2  # OpenCV counts from pixel centres
    matrix = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]]])
    # Beyond the frame the crop is black, since a repeated edge would look like scratches.
    crop = images.viewable(cv2.warpAffine(pixels, matrix, (side, side)))
    for colour, xyxy in outlined.items():
        for box in (xyxy - np.tile(corner, 2)) * zoom:
            outline(crop, box, colour, 2)
    return crop


def draw(pixels: NDArray, found: Detections) -> NDArray:
    """An 8-bit RGB copy of the frame, with each finding's outline or box in its class's colour.

    A caption goes above or below its box, and is left out if it would hide a finding or another
    caption. The first finding of each class always has one, to explain its colour.
    """
    canvas = images.viewable(pixels).copy()
    short, long = sorted(canvas.shape[:2])
    thickness = 1 + min(long, 2 * short) // 1500
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.35 * thickness
    corners, taken = np.rint(found.xyxy).astype(int).clip(0), np.zeros(canvas.shape[:2], bool)
    for x1, y1, x2, y2 in corners.tolist():
        taken[y1:y2, x1:x2] = True
    named = set()
    rows = zip(corners.tolist(), found.confidence, found.class_id.tolist(), strict=True)
    for (x1, y1, _, y2), confidence, class_id in rows:
        text = f"{found.class_names[class_id]} {confidence:.2f}"
        (width, height), descent = cv2.getTextSize(text, font, size, 1)
        left, tall = max(min(x1 - thickness, canvas.shape[1] - width), 0), height + descent
        tops = [max(min(y, len(canvas) - tall), 0) for y in (y1 - thickness - tall, y2 + thickness)]
        free = [top for top in tops if not taken[top : top + tall, left : left + width].any()]
        if free or class_id not in named:
            top = (free or tops)[0]
            area = np.s_[top : top + tall, left : left + width]
            taken[area], canvas[area] = True, class_colour(class_id)
            cv2.putText(canvas, text, (left, top + height), font, size, (0, 0, 0), 1, cv2.LINE_AA)
            named.add(class_id)
    for row, class_id in reversed(list(enumerate(found.class_id.tolist()))):
        if found.outlines and len(found.outlines[row]):
            polygon(canvas, found.outlines[row], class_colour(class_id), thickness)
        else:
            outline(canvas, found.xyxy[row], class_colour(class_id), thickness)
    return canvas
