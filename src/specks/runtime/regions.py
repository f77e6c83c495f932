"""From a map of distances to the boxes of its most unusual places."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_MOST_REGIONS = 8


class Regions(NamedTuple):
    """The most unusual places in a frame, the worst first. There is always at least one."""

    xyxy: NDArray  # (n, 4), in pixels of the frame
    distance: NDArray  # (n,)
    patch_px: float = 1  # This is the side of a patch, which is how exact the boxes are.


def regions_of(distances: NDArray) -> Regions:
    """Grows a region around each peak of a map of distances. The boxes are in patches.

    A region ends halfway down to the background, which is found even if a rag hides most of it.
    """
    # Averaging with its neighbours ranks a wide anomaly above one odd patch.
    smooth = cv2.GaussianBlur(distances, (3, 3), 0.5)
    is_peak = smooth == cv2.dilate(smooth, np.ones((3, 3), np.uint8))
    rows, columns = is_peak.nonzero()
    taken, background = np.zeros(smooth.shape, bool), np.quantile(smooth, 0.25)
    found = []
    for peak in np.argsort(-smooth[is_peak], kind="stable")[:_MOST_REGIONS]:
        at = rows[peak], columns[peak]
        is_high = smooth >= (min(background, smooth[at]) + smooth[at]) / 2
        _, labels, stats, _ = cv2.connectedComponentsWithStats(is_high.view(np.uint8))
        region = labels == labels[at]
        if not taken[region].any():  # Otherwise this peak is a shoulder of a higher one.
            x, y, width, height, _ = stats[labels[at]]
            found.append((x, y, x + width, y + height, max(smooth[at], 0)))
            taken |= region
    table = np.array(found, np.float32)
    return Regions(table[:, :4], table[:, 4])


def regions_in(
    distances: NDArray, width: int, height: int, region: NDArray | None = None
) -> Regions:
    """Returns the regions in pixels of a frame of this size. Only `region` of it counts."""
    patch_wh = np.array([width, height]) / distances.shape[::-1]
    if region is not None:
        left, top = (region[:2] // patch_wh).astype(int)
        right, bottom = np.ceil(region[2:] / patch_wh).astype(int)
        inside = distances[top:bottom, left:right]
        distances = np.full_like(distances, inside.min())
        distances[top:bottom, left:right] = inside
    xyxy, distance, _ = regions_of(distances)
    return Regions(xyxy * np.tile(patch_wh, 2), distance, float(patch_wh.max()))
