"""Whether a frame is of the kind that a model was trained on, wherever its objects lie.

The view check compares a fixed camera's frames place by place. Lab images have no steady places,
so here each patch is compared with the most alike of the patches that were typical in training.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from specks.runtime.view_cells import cell_patches
from specks.settings import StrictModel

FEATURES = 12
# Stored textures have these units, so a change here is a change of the file format.
_LIGHT, _DETAIL, _COLOUR = 0.7, 1.5, 5
_Texture = Annotated[tuple[float, ...], Field(min_length=FEATURES, max_length=FEATURES)]


def _halved(patches: NDArray) -> NDArray:
    top, bottom = patches[:, :-1:2], patches[:, 1::2]
    return (top[..., :-1:2] + top[..., 1::2] + bottom[..., :-1:2] + bottom[..., 1::2]) / 4


def _curvatures(patches: NDArray) -> NDArray:
    around = patches[:, 2:, 1:-1] + patches[:, :-2, 1:-1]
    around += patches[:, 1:-1, 2:] + patches[:, 1:-1, :-2]
    return abs(patches[:, 1:-1, 1:-1] - around / 4).reshape(len(patches), -1)


class Patches(NamedTuple):
    """The light, colour and detail of patches across a frame. No feature has a direction."""

    features: NDArray  # (patches, FEATURES)
    contrast: NDArray

    @classmethod
    def of(cls, prepared: NDArray, white: int) -> Self:
        channels = cell_patches(prepared)
        channels = np.moveaxis(channels, 3, 0) if channels.ndim == 4 else channels[None]
        channels = channels.astype(np.float32, order="C") / white
        levels = [channels.mean(0)]
        while len(levels) < 4:
            levels.append(_halved(levels[-1]))
        dark, middle, light = np.percentile(levels[1].reshape(len(levels[1]), -1), [3, 50, 97], 1)
        bands = [_curvatures(level) for level in levels]
        # The mean square tells how sharp the edges are, and the median how grainy the rest is.
        detail = [np.sqrt((band**2).mean(1)) for band in bands]
        detail += [np.median(band, 1) for band in bands[:2]]
        contrast = np.log((light - dark) / (light + 0.05) + 0.02)
        colour = np.log(np.broadcast_to(channels.mean((2, 3)), (3, len(dark))) + 0.1)
        features = [
            *_LIGHT * np.log([dark + 0.1, light + 0.1]),
            *_DETAIL * (np.log(detail / (light + 0.05) + 0.003) - contrast),
            contrast,
            # This tells dark objects from bright ones.
            (2 * middle - dark - light) / (light - dark + 0.05),
            *_COLOUR * (colour[[0, 2]] - colour[1]),
        ]
        return cls(np.transpose(features), light - dark + 0.01)

    def distance(self, typical: NDArray) -> float:
        """The median distance to the nearest typical patch. Blank patches have little say."""
        nearest = np.linalg.norm(self.features[:, None] - typical, axis=2).min(1)
        return float(np.quantile(nearest, 0.5, weights=self.contrast**2, method="inverted_cdf"))


class Textures(StrictModel):
    typical: Annotated[tuple[_Texture, ...], Field(min_length=1)]
    limit: PositiveFloat

    def knows(self, patches: Patches) -> bool:
        return patches.distance(np.array(self.typical)) <= self.limit
