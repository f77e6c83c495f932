"""Decides which circles of a frame are droplets, and which droplet holds each crystal."""

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.crystals.fields import NO_DROPLET
from specks.measurement.circles import bounding_boxes, find_circles, radial_profiles

_SAME_THING_IOU = 0.55
_RIM = np.linspace(0.75, 1, 6)  # in radii


def _pairs(circles: NDArray, xyxy: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Returns the rows of circles and boxes that overlap, and the IoU of each pair."""
    both = np.concatenate([bounding_boxes(circles), xyxy])
    first, second, iou = boxes.overlapping_pairs(both, 1e-9)
    mixed = (first < len(circles)) & (second >= len(circles))
    return first[mixed], second[mixed] - len(circles), iou[mixed]


def holders(circles: NDArray, xyxy: NDArray) -> NDArray:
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


def _are_an_emulsion(circles: NDArray, loose: int) -> bool:
    """A chip makes droplets of one size, and nothing grows between them."""
    low, high = np.percentile(circles[:, 2], [25, 75])
    return len(circles) >= max(5, 4 * loose) and high < 1.08 * low


def find_droplets(grey: NDArray, xyxy: NDArray) -> NDArray:
    """Returns each droplet's x, y and radius. `xyxy` are the crystals, which may be round too."""
    circles = find_circles(grey)
    if not (len(circles) and len(xyxy)):
        return circles
    circle, _, iou = _pairs(circles, xyxy)
    is_crystal = np.isin(np.arange(len(circles)), circle[iou > _SAME_THING_IOU])
    holder = holders(circles, xyxy)
    loose = int((holder == NO_DROPLET).sum())
    held = int((~is_crystal[holder[holder != NO_DROPLET]]).sum())
    # Many crystals outside all circles mean a slurry, since an emulsion has those only at its edge.
    if loose > 2 + 1.5 * ((~is_crystal).sum() + held) + 0.2 * is_crystal.sum():
        return circles[:0]
    # Jelly that fills a droplet looks like a round crystal, but has a rim or alike neighbours.
    if (
        not is_crystal.any()
        or _are_an_emulsion(circles, loose)
        or _have_dark_rims(grey, circles[is_crystal])
    ):
        return circles
    others = circles[~is_crystal, 2]
    if len(others) < max(2, 0.2 * len(circles)):
        return circles[:0]
    return circles[~is_crystal | (circles[:, 2] > 0.75 * np.median(others))]
