"""speck, the default detector. Its heads, depth and pyramid follow from the labels.

The `patches` stem saves a tenth of the time, but costs small objects about three points of mAP50.
Dropping the convolution within stride 8 saves as much, and costs one or two.
"""

from typing import Literal, get_args

import numpy as np

from specks.networks.base import Network
from specks.networks.speck import Speck, SpeckOptions, Stride
from specks.training.architectures.base import Architecture
from specks.training.data.object_stats import LARGE_FRAME_PX, ObjectStats
from specks.training.data.pyramid import Pyramid
from specks.training.losses.base import Loss
from specks.training.losses.speck import SpeckLoss
from specks.training.plan import Plan

_LONGEST_PX = {4: 40, 8: 80, 16: 128, 32: 256, 64: 512}  # of the objects for each stride's head
_NEEDS_CONTEXT_PX = 48
_LEAST_SHRUNK_PX = 4


def _stride_for(length: float) -> int:
    return next((stride for stride in (8, 16, 32) if length <= _LONGEST_PX[stride]), 64)


def head_strides(objects: ObjectStats, scale: float, *, pyramid: bool) -> tuple[int, ...]:
    """Gives a head to each range of sizes that is common, overall or within a class.

    Heads for large objects need large crops, which starve a class of small ones. So where the two
    meet, the large objects are left to the pyramid. Without small ones, heads keep all the texture.
    One more head in a mixed set gains four points where texture counts, and loses four elsewhere.
    """
    longest = objects.sides.max(1) * scale
    typical = [
        *np.percentile(longest, [5, 95]),
        *objects.by_class(longest, 30),
        *objects.by_class(longest, 70),
    ]
    finest, top = _stride_for(min(typical)), _stride_for(max(typical))
    beside_small = _stride_for(3 * objects.by_class(longest, 50).min())
    top = beside_small if pyramid and top > 2 * beside_small else top
    # Outlines are learned best when all sizes teach one head, unless shrinking loses thin objects.
    shrunk = objects.thickness * scale * np.minimum(_LONGEST_PX[finest] / longest, 1)
    if pyramid and objects.outlined and objects.by_class(shrunk, 10).min() >= _LEAST_SHRUNK_PX:
        top = finest
    strides = [stride for stride in _LONGEST_PX if finest <= stride <= top]
    # A cell finds one object, so crowded specks need smaller cells.
    cells = np.c_[objects.places[:, 0], objects.places[:, 1:] * scale // 8]
    is_crowded = len(np.unique(cells, axis=0)) < 0.98 * len(cells)
    return (4, *strides) if is_crowded and strides[0] == 8 else tuple(strides)


def pyramid_levels(objects: ObjectStats, scale: float, top_stride: int) -> int:
    """Returns enough levels for the large objects. The last stretches further for rare ones."""
    longest = scale * max(objects.large / 1.15, np.percentile(objects.sides.max(1), 99.5) / 1.6)
    return int(np.clip(1 + np.ceil(np.log2(longest / _LONGEST_PX[top_stride])), 1, 8))


class SpeckArchitecture(SpeckOptions, Architecture):
    kind: Literal["speck"] = "speck"

    largest_tile_wh = 4096, 3072  # It is light enough to take a 12 MP frame whole.
    default_threshold = 0.4
    int8_by_default = can_be_pruned = suits_cpu_bfloat16 = is_light = can_learn_outlines = True

    @property
    def pyramid(self) -> Pyramid:
        levels = self.pyramid_levels
        return Pyramid(levels, _LONGEST_PX[max(self.strides)]) if levels > 1 else Pyramid()

    def network(self, *, classes: int, channels: int) -> Network:
        return Speck(self, classes=classes, channels=channels)

    def loss(self, network: Network, plan: Plan) -> Loss:
        return SpeckLoss(network, plan.recipe.focal_loss, plan.painted_class)

    def options_for(
        self, objects: ObjectStats, scale: float, *, trained: bool, pruned: bool, pyramid: bool
    ) -> dict[str, object]:
        if pruned:  # A new head would not fit the narrowed layers.
            return {}
        strides = head_strides(objects, scale, pyramid=pyramid)
        if trained:  # It may gain heads and levels, but any other change would undo its training.
            both = *strides, *self.strides
            top = max(self.strides if self.pyramid_levels > 1 else both)
            strides = tuple(s for s in get_args(Stride) if min(both) <= s <= top)
        levels = max(pyramid * pyramid_levels(objects, scale, strides[-1]), self.pyramid_levels)
        options: dict[str, object] = {"strides": strides, "pyramid_levels": levels}
        if not trained:
            # In a large frame that could not be halved, time is best spent on the finest level.
            detail = bool(objects.frame_px > LARGE_FRAME_PX and scale == 1)
            is_deep = objects.large * scale > _NEEDS_CONTEXT_PX and not detail
            options |= {"detail": detail, "depth": 2 if is_deep else 1}
        return options

    def crop_side(self, large_px: float) -> float:
        return min(max(1.12 * large_px, 96), 640)


MODELS = {"speck": SpeckArchitecture()}
