"""Everything that is settled before the first step, most of it from the labels alone."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from specks import boxes
from specks.datasets.dataset import Sample
from specks.networks.catalogue import Options
from specks.networks.speck import SpeckOptions
from specks.runtime.card import Appearance, Preparation
from specks.runtime.tiles import round_up
from specks.settings import StrictModel
from specks.training.recipes import CropRecipe, FrameRecipe

_LONGEST_PX = 80, 128, 256  # for the heads at strides 8, 16 and 32
_NEEDS_CONTEXT_PX = 48
_BATCH_PIXELS, _SHORT_MINUTES = 300_000, 0.75
_FEW_OBJECTS, _MANY_OBJECTS = 200, 2000
_ROUNDISH, _ROD = 2.4, 3.4  # a box's long side over its short one
_LARGE_FRAME_PX = 2_500_000
_SMALL_FRAME_PX = 320**2


class Levels(StrictModel):
    """The training frames' mean in each channel and their spread, as shares of white."""

    mean: tuple[float, ...]
    spread: float


class Plan(StrictModel):
    architecture: str
    options: Options = Field(discriminator="kind")
    recipe: CropRecipe | FrameRecipe = Field(discriminator="kind")
    class_names: tuple[str, ...]
    preparation: Preparation
    levels: Levels
    appearance: Appearance
    input_wh: tuple[int, int]  # of a training picture
    batch: int
    large_px: float  # the long side of large objects, at working scale
    transposes: bool
    seed: int
    minutes: float | None
    epochs: int | None
    int8: bool = False  # the model may end in INT8
    pruned: bool = False  # its layers are narrower than `options` say

    @property
    def fill(self) -> tuple[int, ...]:
        """What pads a frame: the mean, which the network sees as 0, like its own padding."""
        return tuple(round(mean * self.preparation.white) for mean in self.levels.mean)


@dataclass(frozen=True, eq=False)
class Objects:
    """The labelled objects of a set, in pixels of the original frames."""

    sides: NDArray  # (n, 2)
    class_id: NDArray
    places: NDArray  # (n, 3): image, and the centre's x and y
    frames_wh: NDArray

    @classmethod
    def of(cls, samples: list[Sample]) -> "Objects":
        xyxy = np.concatenate([sample.xyxy for sample in samples])
        image = np.arange(len(samples)).repeat([len(sample.xyxy) for sample in samples])
        real = np.concatenate([s.is_object & (s.certainties >= 0.5) for s in samples])
        return cls(
            boxes.sides(xyxy)[real],
            np.concatenate([sample.class_id for sample in samples])[real],
            np.c_[image, boxes.centres(xyxy)][real],
            np.array([(sample.width, sample.height) for sample in samples]),
        )

    def by_class(self, values: NDArray, percentile: float) -> NDArray:
        """A rare class counts as much as a common one."""
        return np.array(
            [
                np.percentile(values[self.class_id == c], percentile)
                for c in np.unique(self.class_id)
            ]
        )

    @property
    def small(self) -> float:
        return float(self.by_class(np.sqrt(self.sides.prod(1)), 20).min())

    @property
    def large(self) -> float:
        longest = self.sides.max(1)
        return float(max(np.percentile(longest, 97), self.by_class(longest, 70).max()))


def working_scale(objects: Objects) -> float:
    """Halve the frames while the smallest class stays easy to see.

    Large frames give up more detail for speed. Small frames are cheap, and keep their texture.
    """
    thin = objects.by_class(objects.sides.min(1), 20).min()
    frame = np.median(objects.frames_wh.prod(1))
    scale = 1.0
    while frame * scale**2 > _SMALL_FRAME_PX and thin * scale / 2 >= 6:
        is_costly = frame * scale**2 > _LARGE_FRAME_PX or objects.large * scale > 400
        if objects.small * scale / 2 < (8 if is_costly else 16):
            break
        scale /= 2
    return scale


def head_strides(objects: Objects, scale: float) -> tuple[int, ...]:
    """A head for each range of sizes that is common, overall or within a class."""
    longest = objects.sides.max(1) * scale
    typical = [
        *np.percentile(longest, [5, 95]),
        *objects.by_class(longest, 30),
        *objects.by_class(longest, 70),
    ]
    levels = 3 + np.searchsorted(_LONGEST_PX, typical)
    strides = [2**level for level in range(levels.min(), levels.max() + 1)]
    # A cell finds one object, so crowded specks need smaller cells.
    cells = np.c_[objects.places[:, 0], objects.places[:, 1:] * scale // 8]
    is_crowded = len(np.unique(cells, axis=0)) < 0.98 * len(cells)
    return (4, *strides) if is_crowded and strides[0] == 8 else tuple(strides)


def speck_body(objects: Objects, scale: float) -> dict[str, object]:
    """Where the time goes: into a wider view, or into telling specks from their look-alikes."""
    is_large = np.median(objects.frames_wh.prod(1)) > _LARGE_FRAME_PX
    detail = bool(is_large and scale == 1)  # its objects were too small for any halving
    return {
        "stem": "wide",
        "detail": detail,
        "depth": 2 if objects.large * scale > _NEEDS_CONTEXT_PX and not detail else 1,
    }


def crop_size(
    objects: Objects, scale: float, options: Options, wanted: int | None
) -> tuple[int, int]:
    """Room for a large object and some context, but no larger than the frames."""
    large = objects.large * scale
    if isinstance(options, SpeckOptions):
        side = np.clip(1.12 * large, 96, 640)
    elif options.pools_globally:  # it will detect on tiles of this size, which must overlap
        side = np.clip(3 * large, 192, 640)
    else:
        side = np.clip(1.5 * large, 128, 640)
    width, height = np.minimum(wanted or side, objects.frames_wh.max(0) * scale)
    return round_up(width, options.multiple), round_up(height, options.multiple)


def batch_size(input_wh: tuple[int, int], options: Options, minutes: float | None) -> int:
    """Large batches waste less time between steps, and pay where the steps will be many."""
    growth = (minutes or 0) / _SHORT_MINUTES if isinstance(options, SpeckOptions) else 0
    return round(np.clip(growth**0.5, 1, 4) * np.clip(_BATCH_PIXELS // math.prod(input_wh), 4, 48))


def allows_transposes(objects: Objects) -> bool:
    """Not if a class is mostly tall or mostly wide: its direction may be what defines it."""
    leaning = objects.by_class(np.log(objects.sides[:, 0] / objects.sides[:, 1]), 50)
    return bool(np.abs(leaning).max() < np.log(1.4))


def scarcity(objects: Objects) -> float:
    """From 0 to 1: how easily the objects could be learned by heart."""
    bounds = np.log([_FEW_OBJECTS, _MANY_OBJECTS])
    return float(np.interp(np.log(len(objects.sides)), bounds, [1, 0]))


def most_turn(objects: Objects) -> float:
    """In radians. Rods are not turned: a rod's box does not say which way it lies."""
    proportions = objects.by_class(objects.sides.max(1) / objects.sides.min(1), 90).max()
    return float(np.interp(proportions, [_ROUNDISH, _ROD], [math.pi / 4, 0]))
