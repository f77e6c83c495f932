"""How a model is trained: everything that is settled before the first step."""

from pydantic import SerializeAsAny

from specks.settings import StrictModel
from specks.training.model import ModelSpec
from specks.training.recipes.base import Recipe


class Plan(StrictModel):
    spec: ModelSpec
    recipe_name: str
    recipe: SerializeAsAny[Recipe]
    input_wh: tuple[int, int]  # of a training picture
    batch: int
    transposes: bool
    large_px: float  # the long side of large objects, at working scale
    seed: int
    minutes: float | None
    epochs: int | None
    int8: bool  # whether the model may end in INT8
    false_stops: float | None = None  # the budget, if good frames are held back to keep one
    finds_unknown: bool = False
    painted_class: int | None = None  # the class that painted defects teach, if any are painted
