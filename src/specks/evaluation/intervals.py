"""How sure a share is."""

import math
from typing import Any

_Z = 1.959964


def wilson(count: float, total: float) -> tuple[float, float]:
    """The 95% interval of a share."""
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return max(centre - reach, 0), min(centre + reach, 1)


def needed_for(share: float) -> int:
    """How many trials, all without the event, show that it is no more common than `share`."""
    return math.ceil(_Z**2 * (1 - share) / share)


def share_with_interval(count: int, total: int) -> dict[str, Any]:
    share, interval = (count / total, list(wilson(count, total))) if total else (None, None)
    return {"count": count, "of": total, "share": share, "interval": interval}


def as_text(share: dict[str, Any]) -> str:
    if not share["of"]:
        return "–"
    low, high = share["interval"]
    return f"{share['count']}/{share['of']} = {share['share']:.1%} ({low:.1%} to {high:.1%})"
