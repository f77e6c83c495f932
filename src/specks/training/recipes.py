"""How to train: the fast default, and each paper's own way."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from specks.settings import StrictModel

Share = Annotated[float, Field(ge=0, le=1)]


class Recipe(StrictModel):
    optimizer: Literal["muon", "sgd", "adamw"]
    learning_rate: PositiveFloat
    final_share: Share  # of the learning rate, at the end of the budget
    schedule: Literal["linear", "cosine"] = "linear"
    momentum: Share
    weight_decay: NonNegativeFloat
    patience: PositiveInt  # validations without a gain before training stops
    nms_iou: float = Field(gt=0, le=1)


class CropRecipe(Recipe):
    """Small crops cut straight from the frames, most of them near an object."""

    kind: Literal["crops"] = "crops"
    optimizer: Literal["muon", "sgd", "adamw"] = "muon"
    learning_rate: PositiveFloat = 0.02
    final_share: Share = 0.02
    momentum: Share = 0.9
    weight_decay: NonNegativeFloat = 0.05
    patience: PositiveInt = 8
    nms_iou: float = Field(default=0.5, gt=0, le=1)
    batch: PositiveInt | None = None  # these three follow from the labels unless given
    crop: PositiveInt | None = None
    scale: PositiveFloat | None = None
    near_objects: Share = 0.55
    near_mistakes: Share = 0.2
    zoom: Share = 0.2
    lighting: Share = 0.25
    blur: Share = 1.0
    flips: bool = True


class FrameRecipe(Recipe):
    """Whole frames at one size, as YOLOv8 is trained. The defaults are its published ones."""

    kind: Literal["frames"] = "frames"
    optimizer: Literal["muon", "sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    final_share: Share = 0.01
    momentum: Share = 0.937
    weight_decay: NonNegativeFloat = 0.0005
    patience: PositiveInt = 100
    nms_iou: float = Field(default=0.7, gt=0, le=1)
    size: int = Field(default=640, ge=64, le=4096)  # of the longer side
    batch: PositiveInt = 16
    epochs: PositiveInt = 100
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


RECIPES: dict[str, CropRecipe | FrameRecipe] = {
    "fast": CropRecipe(),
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
