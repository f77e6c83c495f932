"""What the page shows of a frame: the part in view, at the screen's resolution."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.errors import SpecksError

LONGEST_SIDE = 4096


def levels(pixels: NDArray) -> dict[str, int]:
    """Returns the values that show as black and white at first, and the range to choose from."""
    if pixels.dtype == np.uint8:
        return {"low": 0, "high": 255, "least": 0, "most": 255}
    least, low, high, most = map(int, np.percentile(images.sparse(pixels), [0, 0.01, 99.99, 100]))
    return {"low": low, "high": max(high, low + 1), "least": least, "most": max(most, low + 1)}


def view_of(pixels: NDArray, xyxy: NDArray, side: int, low: int, high: int) -> NDArray:
    """Returns an 8-bit picture of a window, whose long side is `side` at most."""
    x1, y1, x2, y2 = boxes.clip(xyxy, pixels.shape[1], len(pixels)).tolist()
    if x2 <= x1 or y2 <= y1:
        raise SpecksError("the view lies outside the frame")
    shown = pixels[y1:y2, x1:x2]
    if (scale := side / max(shown.shape[:2])) < 1:
        size = math.ceil((x2 - x1) * scale), math.ceil((y2 - y1) * scale)
        shown = cv2.resize(images.halved(shown, scale)[0] if min(size) > 1 else shown, size)
    if shown.dtype == np.uint8 and (low, high) == (0, 255):
        return shown
    values = np.arange(np.iinfo(shown.dtype).max + 1)
    return np.interp(values, [low, max(high, low + 1)], [0, 255]).round().astype(np.uint8)[shown]
