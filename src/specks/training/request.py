"""What the user asked of a training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from specks.errors import SpecksError
from specks.files import StrPath

_MOST_PRUNED = 0.75
_LEAST_FALSE_STOPS = 0.0001


@dataclass(frozen=True)
class TrainingRequest:
    """These are the arguments of `train`. None means that one was not given."""

    model: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    recipe: str | None = None
    recipe_options: Mapping[str, object] = field(default_factory=dict)
    minutes: float | None = None
    epochs: int | None = None
    seed: int | None = None
    gamma: float | None = None
    int8: bool | None = None
    prune: float | None = None
    start_from: StrPath | None = None
    teacher: StrPath | None = None
    unlabelled: StrPath | None = None
    good: tuple[StrPath, ...] = ()
    false_stops: float | None = None
    good_weights: StrPath | None = None

    def __post_init__(self) -> None:
        if self.minutes is not None and self.epochs is not None:
            raise SpecksError("give a budget in minutes or in epochs, not both")
        for name in ("minutes", "epochs", "gamma"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise SpecksError(f"{name} must be above 0, got {value}")
        if self.prune is not None and not 0 < self.prune <= _MOST_PRUNED:
            raise SpecksError(f"prune takes a share up to {_MOST_PRUNED}, got {self.prune}")
        if self.prune and not self.start_from:
            raise SpecksError("pruning needs a trained run: give it with --from")
        if self.unlabelled and not self.teacher:
            raise SpecksError("unlabelled frames need a model to label them: give --teacher")
        if self.false_stops is not None and not _LEAST_FALSE_STOPS <= self.false_stops <= 0.5:
            allowed = f"a share from {_LEAST_FALSE_STOPS:g} to 0.5, such as 0.01 for 1%"
            raise SpecksError(f"false_stops takes {allowed}, got {self.false_stops}")
        if self.good_weights and not self.good:
            raise SpecksError("--good-weights is for training on good frames: give --good")
        if (self.seed or 0) < 0:
            raise SpecksError(f"seed must be 0 or more, got {self.seed}")
