"""A volume or a velocity to aim for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from specks.jet.vision.record import SHOWN, in_words

Values = dict[str, float | None]


def measured_key(quantity: str, measured: Sequence[Values]) -> str:
    """Returns a quantity's key in physical units if any recording has it, and else in pixels."""
    keys = [key for key, _ in SHOWN[quantity]]
    return next((key for key in keys if any(values[key] for values in measured)), keys[-1])


@dataclass(frozen=True)
class Target:
    values: dict[str, float]  # by the keys of a record

    @classmethod
    def of(cls, wanted: dict[str, float], measured: Sequence[Values]) -> Self:
        """`wanted` goes by quantity, such as `volume`, in the units that the map shows."""
        return cls({measured_key(name, measured): value for name, value in wanted.items()})

    def _errors(self, values: Values) -> dict[str, float]:
        own = ((key, values[key]) for key in self.values)
        return {key: value / self.values[key] - 1 for key, value in own if value}

    def miss(self, values: Values) -> float | None:
        errors = self._errors(values)
        return math.hypot(*errors.values()) if len(errors) == len(self.values) else None

    def compared(self, values: Values) -> Iterator[str]:
        for key, error in self._errors(values).items():
            [(name, own)] = in_words({key: values[key]}).items()
            yield f"Its {name} is {own}, {error:+.1%} from {in_words(self.values)[name]}."
