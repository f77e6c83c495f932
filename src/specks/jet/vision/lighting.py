"""Judges a frame's lighting, and looks for an unbroken jet in a frame with no drops."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.jet.vision.bodies import LEAST_INK
from specks.measurement.silhouettes import Backlit


def with_dark_liquid(grey: NDArray, is_inverted: bool) -> NDArray:
    picture = grey.astype(np.float32)
    return float(cv2.blur(grey, (3, 3)).max()) - picture if is_inverted else picture


def light_of(picture: NDArray) -> float:
    sample = images.sparse(picture, 24).ravel()
    return float(np.partition(sample, rank := len(sample) * 9 // 10)[rank])


def is_flat(grey: NDArray) -> bool:
    """Tells whether nothing in the frame stands out from its noise."""
    sample = images.sparse(grey, 128).astype(np.float32)
    noise = float(np.median(np.abs(np.diff(sample.ravel(), append=sample[0, 0]))))
    least, most = cv2.minMaxLoc(cv2.blur(grey, (5, 5)))[:2]
    return most - least <= max(3 * noise, 0.1 * most, 3)


def has_picture(grey: NDArray, bits: int | None) -> bool:
    """Returns False for a uniform, dark or glaring frame, as the camera or strobe has failed."""
    least, most = cv2.minMaxLoc(grey)[:2]
    white = 2 ** (bits or max(int(most).bit_length(), 8 if grey.itemsize == 1 else 10)) - 1
    return bool(least < most and 0.08 * white < light_of(grey) and grey.mean() < 0.98 * white)


def column_width(grey: NDArray, least_share: float) -> float:
    """Returns the width of a narrow line that spans `least_share` of the frame, or 0 if none."""
    step = 2 ** max(round(math.log2(min(grey.shape) / 200)), 0)
    grey = images.rescaled(grey, 1 / step)
    for is_inverted in (False, True):
        scene = Backlit(with_dark_liquid(grey, is_inverted), max(min(grey.shape) / 6, 4))
        ink = max(float(scene.coarse_shadow.max()), 1.5 * LEAST_INK)
        wet = scene.wet(1.5 * ink if is_inverted else ink)
        for contour in cv2.findContours(wet, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            width, length = sorted(cv2.minAreaRect(contour)[1])
            if length > max(5 * width, least_share * max(grey.shape)) and width > 1:
                return float(step * width)
    return 0
