"""The patch memory finds what is large or subtle, and unlike every good frame.

Its graph describes each patch of the shrunken frame with pretrained features, and gives the cosine
distance to the nearest patch of a good frame, as in PatchCore (Roth et al., 2022).
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.errors import SpecksError
from specks.runtime.card import PatchMemorySettings
from specks.runtime.regions import Regions, regions_in

_MOST_HALVINGS = 2


def network_input(prepared: NDArray, white: int, settings: PatchMemorySettings) -> NDArray:
    """Returns the frame as (1, H, W, 3) shares of `white`.

    A very large frame is sampled before it is averaged, so the cost does not grow with the camera.
    """
    input_wh = settings.input_wh(*prepared.shape[1::-1])
    ratio = max(np.divide(prepared.shape[1::-1], input_wh))
    factor = 2 ** int(np.log2(ratio).round().clip(0, _MOST_HALVINGS))
    sampled = cv2.resize(prepared, (input_wh[0] * factor, input_wh[1] * factor))
    return images.with_channels(images.rescaled(sampled, 1 / factor), 3)[None] / np.float32(white)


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
        return regions_in(self.distances(prepared, white), width, height, region)
