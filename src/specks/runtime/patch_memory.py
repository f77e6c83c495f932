"""The patch memory finds what is large or subtle, and unlike every good frame.

Its graph describes each patch of the shrunken frame with pretrained features, and gives the cosine
distance to the nearest patch of a good frame, as in PatchCore (Roth et al., 2022).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.errors import SpecksError
from specks.runtime.card import PatchMemorySettings

_MOST_HALVINGS = 2
_MOST_REGIONS = 8


class Regions(NamedTuple):
    """The most unusual places in a frame, the worst first. There is always at least one."""

    xyxy: NDArray  # (n, 4), in pixels of the frame
    distance: NDArray  # (n,), from 0 for a patch that is in the memory, up to 2
    patch_px: float = 1  # This is the side of a patch, which is how exact the boxes are.


def network_input(prepared: NDArray, white: int, settings: PatchMemorySettings) -> NDArray:
    """Returns the frame as (1, H, W, 3) shares of `white`.

    A very large frame is sampled before it is averaged, so the cost does not grow with the camera.
    """
    input_wh = settings.input_wh(*prepared.shape[1::-1])
    ratio = max(np.divide(prepared.shape[1::-1], input_wh))
    factor = 2 ** int(np.log2(ratio).round().clip(0, _MOST_HALVINGS))
    sampled = cv2.resize(prepared, (input_wh[0] * factor, input_wh[1] * factor))
    return images.with_channels(images.rescaled(sampled, 1 / factor), 3)[None] / np.float32(white)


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


class PatchMemory:
    """It gives raw distances, and leaves the threshold to its caller."""

    def __init__(
        self, settings: PatchMemorySettings, network: Callable[[NDArray], Sequence[NDArray]]
    ) -> None:
        self.settings, self._network = settings, network

    def distances(self, prepared: NDArray, white: int) -> NDArray:
        """Returns each patch's distance to the nearest good one, as (rows, columns)."""
        distances = self._network(network_input(prepared, white, self.settings))[0]
        if np.isnan(distances).any():  # No peak would be found, and the frame would pass.
            raise SpecksError("the patch memory's output is not a number")
        return distances

    def find(
        self, prepared: NDArray, white: int, width: int, height: int, region: NDArray | None = None
    ) -> Regions:
        """Searches a prepared frame, or its `region`. The original was `width` by `height`."""
        distances = self.distances(prepared, white)
        patch_wh = np.array([width, height]) / distances.shape[::-1]
        if region is not None:
            left, top = (region[:2] // patch_wh).astype(int)
            right, bottom = np.ceil(region[2:] / patch_wh).astype(int)
            inside = distances[top:bottom, left:right]
            distances = np.full_like(distances, inside.min())
            distances[top:bottom, left:right] = inside
        xyxy, distance, _ = regions_of(distances)
        return Regions(xyxy * np.tile(patch_wh, 2), distance, float(patch_wh.max()))
