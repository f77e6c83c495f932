"""The fast recipe, which is the default."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from specks.runtime.card import Preparation
from specks.runtime.tiles import round_up
from specks.training.architectures.base import Architecture, Window
from specks.training.data.crops import CropSampler
from specks.training.data.object_stats import LARGE_FRAME_PX, ObjectStats
from specks.training.data.painting import PaintingSettings
from specks.training.data.pool import FramePool
from specks.training.plan import Plan
from specks.training.recipes.base import Batching, Budget, OptimizerName, Recipe, Share, Warmup

DEFAULT_MINUTES = 3.0
_SMALL_FRAME_PX = 320**2


def working_scale(objects: ObjectStats) -> float:
    """Halves the frames while the smallest class stays easy to see.

    Large frames give up more detail for speed. Small frames are cheap, and keep their texture.
    """
    thin = objects.by_class(objects.thickness, 20).min()
    frame = objects.frame_px
    scale = 1.0
    while frame * scale**2 > _SMALL_FRAME_PX and thin * scale / 2 >= 6:
        is_costly = frame * scale**2 > LARGE_FRAME_PX or objects.large * scale > 400
        if objects.small * scale / 2 < (8 if is_costly else 16):
            break
        scale /= 2
    return scale


class CropRecipe(Recipe):
    """It trains on small crops cut straight from the frames, most of them near an object."""

    kind: Literal["crops"] = "crops"
    optimizer: OptimizerName = "muon"
    learning_rate: PositiveFloat = 0.02
    final_share: Share = 0.02
    momentum: Share = 0.9
    weight_decay: NonNegativeFloat = 0.05
    patience: PositiveInt = 8
    nms_iou: float = Field(default=0.5, gt=0, le=1)
    apart_nms_iou: float | None = Field(default=0.3, gt=0, le=1)
    batch: PositiveInt | None = None  # these three follow from the labels unless given
    crop: PositiveInt | None = None
    scale: PositiveFloat | None = None
    near_objects: Share = 0.55
    near_mistakes: Share = 0.2
    zoom: Share = 0.2
    lighting: Share = 0.25
    blur: Share = 1.0
    flips: bool = True
    pretrained_share: Share = 0.02
    warmup_steps: PositiveInt = 40
    validations: PositiveInt = 16
    batch_pixels: PositiveInt = 300_000
    batch_grows_from_minutes: PositiveFloat = 0.75

    painting: PaintingSettings = PaintingSettings()

    cuts_crops = teaches_pyramids = teaches_outlines = can_paint = True

    # A crop's edge stands in for the frame's, so that an object which the frame cuts is found.
    min_visible: Share = 0.4  # An object with less of it in the crop is ignored.
    cut_share: Share = 0.12  # of the crops near an object, whose edge is laid across it
    unzoomed_share: Share = 0.25  # Resampling softens a crop, and detection sees sharp frames.
    overhang_share: Share = 0.4  # These may reach past the frame, as the padding at detection does.
    blurred_share: Share = 0.2
    most_blur_px: NonNegativeFloat = 1.5  # a sigma
    textured_px: PositiveFloat = 64  # Larger objects are known by their grain, so get no blur.
    exposed_share: Share = 0.5
    exposure: NonNegativeFloat = 1.8  # times `lighting`: by default from 1/1.45 to 1.45

    # Small crops show more objects for their time. Whole ones teach long objects, and the context.
    small_until: Share = 0.75
    whole_every: PositiveInt = 4
    small_side_px: PositiveInt = 48
    small_side_objects: PositiveFloat = 1.75

    # Few objects are soon learned by heart, so regularization rises over these epochs.
    regularization_epochs: PositiveInt = 100
    more_zoom: NonNegativeFloat = 0.6
    more_decay: NonNegativeFloat = 3

    mistakes_kept: PositiveInt = 1024
    false_alarm_logit: float = -1.0  # a confidence of 0.27
    missed_logit: float = -0.5  # 0.38
    most_missed: Share = 0.05  # More misses mean wrong labels, and revisiting those does harm.

    def budget(self, minutes: float | None, epochs: int | None) -> Budget:
        return Budget(minutes or (None if epochs else DEFAULT_MINUTES), epochs)

    def scaling(self, objects: ObjectStats, earlier: Preparation | None) -> dict[str, Any]:
        scale = working_scale(objects)
        if earlier and not earlier.long_side and 0.5 <= earlier.scale / scale <= 2:
            scale = earlier.scale
        return {"scale": self.scale or scale}

    def batching(
        self, objects: ObjectStats, architecture: Architecture, how: Preparation, budget: Budget
    ) -> Batching:
        scale = objects.typical_scale(how)
        side = self.crop or architecture.crop_side(
            architecture.pyramid.as_seen(objects.large * scale)
        )
        width, height = (
            round_up(min(side, most), architecture.multiple)
            for most in objects.frames_wh.max(0) * scale
        )
        # Large batches waste less time between steps, and pay where the steps will be many.
        growth = architecture.is_light * (budget.minutes or 0) / self.batch_grows_from_minutes
        if budget.on_gpu and budget.minutes:  # Small batches would leave a GPU idle.
            growth = np.inf
        crops = np.clip(self.batch_pixels // (width * height), 4, 48)
        batch = self.batch or round(np.clip(growth**0.5, 1, 4) * crops)
        return Batching((width, height), batch, self.flips and objects.allow_transposes)

    def window(self, input_wh: tuple[int, int], large_px: float, multiple: int) -> Window:
        # The margin lets a tile hold the objects of its core whole.
        margin = min(round_up(large_px / 2, multiple), min(input_wh) // 3 // multiple * multiple)
        return Window(tile_wh=input_wh, margin=margin, exact=True)

    def sampler(self, plan: Plan, pool: FramePool, rank: int = 0, ranks: int = 1) -> CropSampler:
        return CropSampler(self, plan, pool, rank, ranks)

    def warmup(self, steps_per_epoch: int) -> Warmup:
        return Warmup(self.warmup_steps, self.momentum)

    def validation_count(self, epochs: int | None) -> int:
        return self.validations

    def muon_decay(self, regularization: float) -> float:
        return self.weight_decay * (1 + self.more_decay * regularization)


RECIPES = {"fast": CropRecipe()}
