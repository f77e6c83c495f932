"""The patch memory finds what is large or subtle, and unlike every good frame.

Its graph describes each patch of the shrunken frame with pretrained features, and gives the cosine
distance to the nearest patch of a good frame, as in PatchCore (Roth et al., 2022).
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from specks import images
from specks.settings import StrictModel

_MOST_HALVINGS = 2
_MOST_REGIONS = 8


class PatchMemorySettings(StrictModel):
    patches: PositiveInt  # Every frame is resized to about this many, and keeps its shape.
    patch_px: PositiveInt

    def input_wh(self, width: int, height: int) -> tuple[int, int]:
        short = max(round(math.sqrt(self.patches * min(width, height) / max(width, height))), 1)
        sides = self.patches // short * self.patch_px, short * self.patch_px
        return sides if width > height else sides[::-1]


class Regions(NamedTuple):
    """The most unusual places in a frame, the worst first. There is always at least one."""

    xyxy: NDArray  # (n, 4), in pixels of the frame
    distance: NDArray  # (n,), from 0 for a patch that is in the memory, up to 2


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
        return self._network(network_input(prepared, white, self.settings))[0]

    def find(self, prepared: NDArray, white: int, width: int, height: int) -> Regions:
        """Searches a prepared frame, whose original was `width` by `height`."""
        distances = self.distances(prepared, white)
        xyxy, distance = regions_of(distances)
        rows, columns = distances.shape
        return Regions(
            xyxy * np.array([width, height] * 2, np.float32) / ([columns, rows] * 2), distance
        )
