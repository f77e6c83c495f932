"""YOLOv8's recipe, and each paper's variant of it."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from specks.runtime.card import Preparation
from specks.runtime.tiles import round_up
from specks.training.architectures.base import Architecture, Window
from specks.training.data.mosaics import MosaicSampler
from specks.training.data.object_stats import ObjectStats
from specks.training.data.pool import FramePool
from specks.training.plan import Plan
from specks.training.recipes.base import Batching, Budget, OptimizerName, Recipe, Share, Warmup


class FrameRecipe(Recipe):
    """It trains on whole frames at one size. The defaults are YOLOv8's published ones."""

    kind: Literal["frames"] = "frames"
    optimizer: OptimizerName = "sgd"
    learning_rate: PositiveFloat = 0.01
    final_share: Share = 0.01
    momentum: Share = 0.937
    weight_decay: NonNegativeFloat = 0.0005
    patience: PositiveInt = 100
    nms_iou: float = Field(default=0.7, gt=0, le=1)
    size: int = Field(default=640, ge=64, le=4096)  # of the longer side
    batch: PositiveInt = 16
    epochs: PositiveInt = 100
    validations: PositiveInt | None = None  # By default there is one after each epoch.
    warmup_epochs: NonNegativeFloat = 3
    warmup_momentum: Share = 0.8
    warmup_bias_rate: NonNegativeFloat = 0.1
    gamma: PositiveFloat = 1.0
    mosaic: Share = 1.0
    mosaic_off_epochs: int = Field(default=10, ge=0)
    mixup: Share = 0.0
    hue: Share = 0.015
    saturation: Share = 0.7
    value: Share = 0.4
    flip_horizontal: Share = 0.5
    flip_vertical: Share = 0.0
    degrees: float = Field(default=0.0, ge=0, le=180)
    translate: Share = 0.1
    zoom: float = Field(default=0.5, ge=0, lt=1)
    auto_augment: bool = False
    erasing: Share = 0.0
    max_gradient_norm: PositiveFloat | None = 10.0
    min_visible: Share = 0.1  # An object with less of it in the picture is dropped.

    def budget(self, minutes: float | None, epochs: int | None) -> Budget:
        return Budget(minutes, epochs or (None if minutes else self.epochs))

    def scaling(self, objects: ObjectStats, earlier: Preparation | None) -> dict[str, Any]:
        return {"long_side": self.size, "gamma": self.gamma}

    def batching(
        self, objects: ObjectStats, architecture: Architecture, how: Preparation, budget: Budget
    ) -> Batching:
        sides = (objects.frames_wh * objects.scales(how)[:, None]).max(0).round()
        width, height = (round_up(side, architecture.multiple) for side in sides)
        return Batching((width, height), self.batch)

    def window(self, input_wh: tuple[int, int], large_px: float, multiple: int) -> Window:
        side = round_up(max(self.size + 1, *input_wh), multiple)
        return Window(tile_wh=(side, side))

    def sampler(self, plan: Plan, pool: FramePool, rank: int = 0, ranks: int = 1) -> MosaicSampler:
        return MosaicSampler(self, plan, pool, rank, ranks)

    def warmup(self, steps_per_epoch: int) -> Warmup:
        steps = max(self.warmup_epochs * steps_per_epoch, 1)
        return Warmup(steps, self.warmup_momentum, self.warmup_bias_rate)

    def validation_count(self, epochs: int | None) -> int:
        return self.validations or epochs or self.epochs

    def loss_gain(self, batch: int) -> float:
        return batch  # YOLOv8's learning rates are for a loss that is summed over the batch.


RECIPES = {
    "yolov8": FrameRecipe(),
    "mbsim": FrameRecipe(
        size=1020,
        epochs=200,
        patience=20,
        schedule="cosine",
        gamma=2.2,
        auto_augment=True,
        erasing=0.4,
    ),
    "mey": FrameRecipe(size=800, mixup=0.1, degrees=10, flip_vertical=0.5),
    "pbesw": FrameRecipe(epochs=300, batch=12, patience=50),
}
