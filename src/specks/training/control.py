"""How a caller follows a training, and stops it."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from typing import Self

from specks.errors import SpecksError


class TrainingCancelled(SpecksError):
    """The caller cancelled a training. Its checkpoint is saved, so it can be resumed."""

    @classmethod
    def at(cls, step: int) -> Self:
        return cls(f"cancelled at step {step}; it can be resumed")


@dataclass(frozen=True)
class TrainingProgress:
    step: int
    epoch: float
    share: float  # of the budget, from 0 to 1
    seconds: float
    seconds_left: float  # an estimate, which includes the export
    loss: float  # of this step
    map50: float | None  # at the latest validation


@dataclass(frozen=True)
class Control:
    started: float  # when the command began, on the monotonic clock
    on_progress: Callable[[TrainingProgress], object] | None = None
    cancel: Event | None = None

    @property
    def is_cancelled(self) -> bool:
        return self.cancel is not None and self.cancel.is_set()
