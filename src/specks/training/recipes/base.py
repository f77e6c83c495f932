"""What training asks of a recipe, and the settings that all recipes have."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from specks.runtime.card import Preparation
from specks.settings import StrictModel
from specks.training.architectures.base import Architecture, Window
from specks.training.data.object_stats import ObjectStats
from specks.training.losses.speck import FocalLossSettings
from specks.training.stages.settings import (
    CalibrationSettings,
    PaletteRecipe,
    PatchMemoryRecipe,
    SecondLookRecipe,
)
from specks.training.stages.view_check import ViewSettings

if TYPE_CHECKING:
    from specks.training.data.batches import Sampler
    from specks.training.data.pool import FramePool
    from specks.training.plan import Plan

Share = Annotated[float, Field(ge=0, le=1)]
OptimizerName = Literal["muon", "sgd", "adamw"]


class Budget(NamedTuple):
    minutes: float | None
    epochs: int | None
    on_gpu: bool = False


class Batching(NamedTuple):
    input_wh: tuple[int, int]
    batch: int
    transposes: bool = False


class Warmup(NamedTuple):
    """How long the warm-up is, and the momentum and the biases' rate that it starts from."""

    steps: float
    momentum: float
    bias_rate: float = 0.0


class RehearsalSettings(StrictModel):
    """How fine-tuning rehearses the earlier classes that the new images lack."""

    below_objects: PositiveInt = 30  # A class with fewer training boxes counts as lacking.
    weight: PositiveFloat = 2.0
    rate_share: float = Field(default=0.2, gt=0, le=1)  # of the learning rate, while rehearsing
    pull: Share = 0.025  # of the way back to the earlier weights, in a step at the full rate
    batch_share: PositiveFloat = 0.25  # the pixels of a step's probes, against those of its batch
    probes_per_class: int = Field(default=96, ge=2)
    probe_pixels: PositiveInt = 2_000_000  # in all
    inversion_steps: PositiveInt = 50


class Recipe(StrictModel):
    """A way to train. Its fields are stored with a run, so a resumed run keeps them."""

    kind: str  # names the subclass in stored files
    optimizer: OptimizerName
    learning_rate: PositiveFloat
    final_share: Share  # of the learning rate, at the end of the budget
    schedule: Literal["linear", "cosine"] = "linear"
    momentum: Share
    weight_decay: NonNegativeFloat
    patience: PositiveInt  # validations without a gain before training stops
    nms_iou: float = Field(gt=0, le=1)
    apart_nms_iou: float | None = Field(default=None, gt=0, le=1)  # if objects lie apart
    pretrained_share: Share = 1.0  # of the learning rate, for weights that came pretrained
    max_gradient_norm: PositiveFloat | None = None
    most_warmup: float = Field(default=0.2, gt=0, le=1)  # as a share of the budget
    averaged_share: Share = 0.05  # of the steps so far, which the weight average looks back over
    least_gain: Share = 0.001  # in the mean of mAP50 and mAP50-95
    checkpoint_margin: Share = 0.015  # by which an earlier checkpoint must beat the last one
    focal_loss: FocalLossSettings = FocalLossSettings()

    teaches_outlines: ClassVar[bool] = False
    cuts_crops: ClassVar[bool] = False
    teaches_pyramids: ClassVar[bool] = False
    can_paint: ClassVar[bool] = False  # whether its sampler paints defects
    forget: bool = False  # whether fine-tuning takes only the weights from the earlier run
    rehearsal: RehearsalSettings = RehearsalSettings()
    view: ViewSettings = ViewSettings()
    second_look: SecondLookRecipe = SecondLookRecipe()
    patch_memory: PatchMemoryRecipe = PatchMemoryRecipe()
    palette: PaletteRecipe = PaletteRecipe()
    calibration: CalibrationSettings = CalibrationSettings()

    @abstractmethod
    def budget(self, minutes: float | None, epochs: int | None) -> Budget:
        """Returns the budget that was asked for, or else the recipe's own."""

    @abstractmethod
    def scaling(self, objects: ObjectStats, earlier: Preparation | None) -> dict[str, Any]:
        """Returns the recipe's fields of `Preparation`. `earlier` is that of a run to fine-tune."""

    @abstractmethod
    def batching(
        self, objects: ObjectStats, architecture: Architecture, how: Preparation, budget: Budget
    ) -> Batching: ...

    @abstractmethod
    def window(self, input_wh: tuple[int, int], large_px: float, multiple: int) -> Window:
        """Returns the window in which a frame looks as the training pictures did."""

    @abstractmethod
    def sampler(self, plan: Plan, pool: FramePool, rank: int = 0, ranks: int = 1) -> Sampler:
        """Returns the source of batches for one of `ranks` processes."""

    @abstractmethod
    def warmup(self, steps_per_epoch: int) -> Warmup: ...

    @abstractmethod
    def validation_count(self, epochs: int | None) -> int:
        """Returns how often a training validates, at even shares of its budget."""

    def loss_gain(self, batch: int) -> float:
        """Returns what the mean loss of a batch is multiplied by."""
        return 1

    def muon_decay(self, regularization: float) -> float:
        return self.weight_decay
