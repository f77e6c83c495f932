"""Other rigs, made from real frames by changing their light and view, or by tiling them."""

import cv2
import numpy as np

from specks import images
from specks.files import name_order
from specks.jet.watcher import Watcher
from specks.sources.reader import read_image


def files(folder):
    return sorted(folder.glob("*.jpg"), key=lambda file: name_order(file.name))


def measured(file):
    """Returns an untouched frame, the height of its drop, and the volume that was measured."""
    record = Watcher()(frame := read_image(file)).record
    _, top, _, bottom = max(record["drops"], key=lambda drop: drop["volume_px"] or 0)["xyxy"]
    return images.with_channels(frame.pixels, 1), round((top + bottom) / 2), record["volume_px"]


def _levels(gain, offset):
    return lambda pixels, y: (pixels * float(gain) + offset).round().clip(0, 255).astype(np.uint8)


def _strip(height):
    return lambda pixels, y: pixels[y - height // 2 : y + height // 2]


def _turned(degrees):
    def turn(pixels, y):
        matrix = cv2.getRotationMatrix2D((600, y), -degrees, 1)
        return cv2.warpAffine(pixels, matrix, pixels.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    return turn


def _all_at_once(pixels, y):
    return np.rot90(_levels(-0.25, 200)(_strip(400)(pixels, y), y))


# Each change takes a frame whose jet runs to the right at the height y. Then it runs this way.
CHANGES = {
    "half contrast": (_levels(0.5, 60), "right"),
    "quarter contrast": (_levels(0.25, 90), "right"),
    "a tenth of the exposure": (_levels(0.1, 0), "right"),
    "overexposed": (_levels(1.6, 0), "right"),
    "12 bits": (lambda pixels, y: pixels.astype(np.uint16) * 16, "right"),
    "inverted": (_levels(-1, 255), "right"),
    "turned up": (lambda pixels, y: np.rot90(pixels), "up"),
    "turned left": (lambda pixels, y: np.rot90(pixels, 2), "left"),
    "turned down": (lambda pixels, y: np.rot90(pixels, 3), "down"),
    "turned by 10°": (_turned(10), "right"),
    "turned by 30°": (_turned(30), "right"),
    "a strip of 400 px": (_strip(400), "right"),
    "a strip of 200 px": (_strip(200), "right"),
    "quarter contrast, inverted, turned, a strip": (_all_at_once, "up"),
}


def tiled(frames, heights, dead, pitch=400):
    """Stacks a strip of each frame around its jet. A dead nozzle's strip loses its drops."""
    strips = [_strip(pitch)(*each)[:, :1000].copy() for each in zip(frames, heights, strict=True)]
    for number in dead:
        strip = strips[number - 1]
        strip[:, 260:] = np.linspace(strip[0, 260:], strip[-1, 260:], pitch).round()
    return np.vstack(strips)
