"""Fits long names into a plot, so that different names still read differently."""

import os
import re
import textwrap
from collections.abc import Sequence


def _without_shared_ends(names: Sequence[str]) -> list[str]:
    words = [re.findall(r"[^\W_]+|.", name, re.S) for name in names]
    start = len(os.path.commonprefix(words))
    end = len(os.path.commonprefix([own[start:][::-1] for own in words]))
    middles = ("".join(own[start : len(own) - end]) for own in words)
    return ["…" * bool(start) + middle + "…" * bool(end) for middle in middles]


def short_labels(names: Sequence[str], width: int, lines: int = 2) -> list[str]:
    """Wraps the names. If they are too long for that, what they share goes first."""
    room, labels = width * lines, list(names)
    if len(set(names)) > 1 and max(map(len, names)) > room:
        labels = _without_shared_ends(names)
    half = max((room - 1) // 2, 1)
    labels = [own if len(own) <= room else f"{own[:half]}…{own[-half:]}" for own in labels]
    labels = [textwrap.fill(own, width) for own in labels]
    if len(set(labels)) < len(set(names)):
        return [f"{number}: {own}" for number, own in enumerate(labels, 1)]
    return labels
