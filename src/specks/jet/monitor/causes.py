"""Says in words what is wrong in a frame's record."""

from typing import Any

from specks.jet.monitor.good import GoodState
from specks.jet.monitor.status import DRIFT, LOW_CONTRAST, NO_PICTURE

_OF_THE_VIEW = NO_PICTURE, LOW_CONTRAST


def standing(record: dict[str, Any]) -> dict[str, list[int]]:
    """Returns the alarms, the gravest first, each with the numbers of the nozzles that have it."""
    jets = list(enumerate(record["jets"], 1))
    return {name: [n for n, jet in jets if name in jet["alarms"]] for name in record["alarms"]}


def nozzles_in_words(numbers: list[int]) -> str:
    return f"nozzle{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def cause_of(alarm: str, nozzles: list[int], record: dict[str, Any], good: GoodState | None) -> str:
    """Names the nozzles of a row, and for drift what has drifted and how far."""
    if alarm in _OF_THE_VIEW:
        return ""
    if len(record["jets"]) > 1:
        drifted = (name for number in nozzles for name in record["jets"][number - 1]["drifted"])
        names = ", ".join(dict.fromkeys(drifted))
        return nozzles_in_words(nozzles) + (f" ({names})" if names else "")
    return ", ".join(good.drift_in_words(record)) if good and alarm == DRIFT else ""
