"""Finds the one large drop that a well of a crystallisation plate holds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.measurement.circles import bounding_boxes, radial_profiles
from specks.measurement.contours import Contour, closed_contours

_LEAST_SIDE_PX, _MOST_ASPECT = 64, 3  # A smaller or longer picture shows no well.
_LARGEST_BUBBLE = 0.18  # Its radius is at most this share of the picture's shorter side.
_LEAST_WALL = 0.3  # The radius of a well is at least this share.
# These are shares of a well's radius. A smaller contour is content, and a larger one is the wall.
_LEAST_DROP, _MOST_DROP = 0.28, 0.83


class Drop(NamedTuple):
    contour: Contour
    has_wall: bool  # A larger contour surrounds it.


def are_bubbles(grey: NDArray, circles: NDArray) -> NDArray:
    """Air bends light far more than oil does, so a bubble has a wide dark ring."""
    profiles = radial_profiles(grey, circles, np.array([0.05, 0.25, 0.78, 0.88, 1.2]))
    middle, ring, outside = profiles[:, :2].max(1), profiles[:, 2:4].max(1), profiles[:, 4]
    return (ring < 0.5 * outside) & (middle - ring > 0.25 * outside)


def find_drop(grey: NDArray, xyxy: NDArray, bubbles: NDArray) -> Drop | None:
    """The drop is the innermost large contour that is in neither a finding's box nor a bubble.

    If the drop's own edge does not show, that is the well's wall, which holds the same crystals.
    """
    short, long = sorted(grey.shape)
    if short < _LEAST_SIDE_PX or long > _MOST_ASPECT * short:
        return None
    if not (contours := closed_contours(grey)):
        return None
    circles = np.array([own.circle for own in contours])
    is_bubble = are_bubbles(grey, circles) & [own.is_round for own in contours]
    bubbles = np.r_[bubbles, circles[is_bubble]]
    bubbles = bubbles[bubbles[:, 2] < _LARGEST_BUBBLE * short]
    is_other = (np.linalg.norm(circles[:, None] - bubbles, axis=2) < 0.8 * bubbles[:, 2]).any(1)
    bounds = bounding_boxes(circles)[:, None]
    is_other |= (boxes.intersection(bounds, xyxy) > 0.6 * boxes.area(bounds)).any(1)
    if is_other.all():
        return None
    rows = np.flatnonzero(~is_other)
    # The clearest contour is the drop or the wall. What lies beside it is neither.
    best, has_wall = rows[0], False
    for row in rows[1:]:
        small, large = sorted([best, row], key=lambda own: circles[own, 2])
        is_nested = contours[large].holds(circles[[small], :2])[0]
        inner, outer = circles[[small, large], 2]
        if is_nested and outer > _LEAST_WALL * short and _LEAST_DROP < inner / outer < _MOST_DROP:
            best, has_wall = small, True
    return Drop(contours[best], has_wall)
