"""Looks for unbroken jets, in which the detector finds nothing."""

import math

import cv2
from numpy.typing import NDArray

from specks import images
from specks.jet.vision.geometry import direction_of
from specks.jet.vision.lighting import MEASURABLE, Levels
from specks.jet.vision.reading import UPRIGHT, Reading
from specks.measurement.silhouettes import Backlit

_SIDE_PX = 200  # The frame is reduced to about this width.
_SLENDER = 5  # A jet is this many times as long as it is wide, and the view as many times as wide.


def unbroken_jets(
    grey: NDArray, least_px: float, least_share: float, corner: complex
) -> list[Reading]:
    """Finds the narrow lines that are over `least_px` wide, and span `least_share` of the frame."""
    step = 2 ** max(round(math.log2(min(grey.shape) / _SIDE_PX)), 0)
    grey, jets = images.rescaled(grey, 1 / step), list[Reading]()
    for is_inverted in (False, True):
        levels = Levels.of(grey, is_inverted)
        if jets or abs(levels.light - levels.dark) < MEASURABLE * levels.noise:
            continue
        scene = Backlit(levels.normalised(grey), min(grey.shape) / _SLENDER)
        for contour in cv2.findContours(scene.wet(1), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[
            0
        ]:
            centre, sides, degrees = cv2.minAreaRect(contour)
            width, length = sorted(sides)
            heading = math.radians(degrees) + math.pi / 2 * (sides[0] < sides[1])
            is_upright = direction_of(heading) in UPRIGHT
            least_length = max(_SLENDER * width, least_share * grey.shape[not is_upright])
            if length > least_length and width > max(least_px / step, 1):
                middle = step * complex(*centre) + corner
                jets.append(Reading(has_jet=True, place=middle.real if is_upright else middle.imag))
    return sorted(jets, key=lambda jet: jet.place)
