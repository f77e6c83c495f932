"""Decides which circles of a frame are droplets, and which droplet holds each crystal."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.crystals.fields import NO_DROPLET
from specks.crystals.wells import Drop, are_bubbles, find_drop
from specks.measurement.circles import bounding_boxes, find_circles, radial_profiles

_SAME_THING_IOU = 0.55
_RIM = np.linspace(0.75, 1, 6)  # in radii
_MANY = 7  # This many droplets are an emulsion, even if a well holds them.


def _pairs(circles: NDArray, xyxy: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Returns the rows of circles and boxes that overlap, and the IoU of each pair."""
    both = np.concatenate([bounding_boxes(circles), xyxy])
    first, second, iou = boxes.overlapping_pairs(both, 1e-9)
    mixed = (first < len(circles)) & (second >= len(circles))
    return first[mixed], second[mixed] - len(circles), iou[mixed]


def _holders(circles: NDArray, xyxy: NDArray) -> NDArray:
    """Returns, for each box, the row of the circle in which its centre lies deepest."""
    circle, box, _ = _pairs(circles, xyxy)
    out = np.hypot(*(boxes.centres(xyxy[box]) - circles[circle, :2]).T) / circles[circle, 2]
    order = np.flatnonzero(out <= 1)[out[out <= 1].argsort(kind="stable")]
    held, deepest = np.unique(box[order], return_index=True)
    found = np.full(len(xyxy), NO_DROPLET)
    found[held] = circle[order[deepest]]
    return found


def _have_dark_rims(grey: NDArray, circles: NDArray) -> bool:
    """In bright-field a droplet is a lens: its rim is darker than its middle and its outside."""
    profiles = radial_profiles(grey, circles, np.r_[0.2, 0.4, _RIM, 1.2])
    middle, rim, outside = profiles[:, :2].mean(1), profiles[:, 2:-1].min(1), profiles[:, -1]
    return bool(np.mean((outside > rim) & (middle - rim > 0.3 * (outside - rim))) > 0.5)


def _are_opaque(grey: NDArray, circles: NDArray) -> bool:
    middle, outside = radial_profiles(grey, circles, np.array([0.4, 1.15])).T
    return bool(np.mean(middle < 0.6 * outside) > 0.5)


def _have_one_size(circles: NDArray) -> bool:
    low, high = np.percentile(circles[:, 2], [25, 75])
    return high < 1.08 * low


def _are_an_emulsion(circles: NDArray, loose: int) -> bool:
    """A chip makes droplets of one size, and nothing grows between them."""
    return len(circles) >= max(5, 4 * loose) and _have_one_size(circles)


def _without_crystals(grey: NDArray, circles: NDArray, xyxy: NDArray) -> NDArray:
    """Returns the circles that are droplets. `xyxy` are the crystals, which may be round too."""
    if not (len(circles) and len(xyxy)):
        return circles
    circle, _, iou = _pairs(circles, xyxy)
    is_crystal = np.isin(np.arange(len(circles)), circle[iou > _SAME_THING_IOU])
    holder = _holders(circles, xyxy)
    loose = int((holder == NO_DROPLET).sum())
    held = int((~is_crystal[holder[holder != NO_DROPLET]]).sum())
    # Many crystals outside all circles mean a slurry, since an emulsion has those only at its edge.
    # Circles that hold no crystal, and are too small to, are a particle's grain or lettering.
    if loose == len(xyxy) and 2 * circles[:, 2].max() < np.median(boxes.sides(xyxy).max(1)):
        return circles[:0]
    # Rough ground makes circles too, so others speak for an emulsion only if they look like one.
    others = circles[~is_crystal]
    are_alike = len(others) and (_have_one_size(others) or _have_dark_rims(grey, others))
    if loose > 2 + 1.5 * (are_alike * len(others) + held) + 0.2 * is_crystal.sum():
        return circles[:0]
    # Jelly that fills a droplet looks like a round crystal, but has a rim or alike neighbours.
    if (
        not is_crystal.any()
        or (_are_an_emulsion(circles, loose) and not _are_opaque(grey, circles))
        or _have_dark_rims(grey, circles[is_crystal])
    ):
        return circles
    if len(others) < max(2, 0.2 * len(circles)):
        return circles[:0]
    return circles[~is_crystal | (circles[:, 2] > 0.75 * np.median(others[:, 2]))]


class Droplets(NamedTuple):
    circles: NDArray  # rows of x, y and radius
    holder: NDArray  # For each crystal, this has the row of its droplet.
    is_well: bool = False

    @classmethod
    def of(cls, circles: NDArray, xyxy: NDArray) -> Self:
        return cls(circles, _holders(circles, xyxy))


def _are_air(grey: NDArray, circles: NDArray, ignored: NDArray) -> NDArray:
    """Marks the bubbles, and the circles that the model finds as a class that is ignored."""
    is_air = are_bubbles(grey, circles)
    if is_air.sum() > max((~is_air).sum(), 1) and _have_one_size(circles[is_air]):
        is_air[:] = False  # They are droplets in an oil that bends light strongly.
    circle, _, iou = _pairs(circles, ignored)
    is_air[circle[iou > _SAME_THING_IOU]] = True
    return is_air


def _stands_alone(grey: NDArray, drop: Drop, droplets: NDArray, is_held: NDArray) -> bool:
    """Tells a well's drop from one of several droplets, and from a slurry's largest particle."""
    circle = drop.contour.circle
    is_beside = np.hypot(*(droplets[:, :2] - circle[:2]).T) > np.maximum(droplets[:, 2], circle[2])
    if (is_beside & (droplets[:, 2] > 0.5 * circle[2])).any():
        return False
    middle, outside = radial_profiles(grey, circle[None], np.array([0.3, 1.2]))[0]
    is_clear = abs(middle - outside) < 0.25 * outside and circle[2] > 0.15 * min(grey.shape)
    return bool(drop.has_wall or is_clear or is_held.sum() >= (~is_held).sum())


def find_droplets(grey: NDArray, xyxy: NDArray, ignored: NDArray) -> Droplets:
    """Finds many round droplets, or one drop in a well. `xyxy` are the crystals' boxes."""
    circles = find_circles(grey)
    is_air = _are_air(grey, circles, ignored)
    droplets = _without_crystals(grey, circles[~is_air], xyxy)
    if len(droplets) < _MANY and (drop := find_drop(grey, np.r_[xyxy, ignored], circles[is_air])):
        is_held = drop.contour.holds(boxes.centres(xyxy))
        # One round droplet that lies in no well is a droplet like any other.
        is_plain = len(droplets) == 1 and drop.contour.is_round and not drop.has_wall
        is_plain = is_plain and droplets[0, 2] > 0.8 * drop.contour.circle[2]
        if not is_plain and _stands_alone(grey, drop, droplets, is_held):
            return Droplets(drop.contour.circle[None], np.where(is_held, 0, NO_DROPLET), True)
    return Droplets.of(droplets, xyxy)
