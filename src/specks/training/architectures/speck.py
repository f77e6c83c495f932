"""speck, the default detector. Its heads and depth follow from the labels."""

from typing import Literal, get_args

import numpy as np

from specks.networks.base import Network
from specks.networks.speck import Speck, SpeckOptions, Stride
from specks.training.architectures.base import Architecture
from specks.training.data.object_stats import LARGE_FRAME_PX, ObjectStats
from specks.training.losses.base import Loss
from specks.training.losses.speck import SpeckLoss
from specks.training.plan import Plan

_LONGEST_PX = 80, 128, 256  # for the heads at strides 8, 16 and 32
_NEEDS_CONTEXT_PX = 48


def head_strides(objects: ObjectStats, scale: float) -> tuple[int, ...]:
    """Gives a head to each range of sizes that is common, overall or within a class."""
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


class SpeckArchitecture(SpeckOptions, Architecture):
    kind: Literal["speck"] = "speck"

    largest_tile_wh = 4096, 3072  # It is light enough to take a 12 MP frame whole.
    default_threshold = 0.4
    int8_by_default = can_be_pruned = suits_cpu_bfloat16 = is_light = True

    def network(self, *, classes: int, channels: int) -> Network:
        return Speck(self, classes=classes, channels=channels)

    def loss(self, network: Network, plan: Plan) -> Loss:
        return SpeckLoss(network, plan.recipe.focal_loss)

    def options_for(
        self, objects: ObjectStats, scale: float, *, trained: bool, pruned: bool
    ) -> dict[str, object]:
        if pruned:  # A new head would not fit the narrowed layers.
            return {}
        strides = head_strides(objects, scale)
        if trained:  # It may gain heads, but any other change would undo what was learned.
            both = *strides, *self.strides
            return {"strides": tuple(s for s in get_args(Stride) if min(both) <= s <= max(both))}
        # In a large frame that could not be halved, time is best spent on the finest level.
        detail = bool(objects.frame_px > LARGE_FRAME_PX and scale == 1)
        depth = 2 if objects.large * scale > _NEEDS_CONTEXT_PX and not detail else 1
        return {"strides": strides, "detail": detail, "depth": depth}

    def crop_side(self, large_px: float) -> float:
        return min(max(1.12 * large_px, 96), 640)


MODELS = {"speck": SpeckArchitecture()}
