"""COCO's run-length code for masks: runs of off and on pixels in turn, down each column."""

import numpy as np

from specks.datasets.shapes import Mask
from specks.images import MAX_PIXELS


def _uncompressed(text: str) -> list[int]:
    """Each character holds five bits of a signed number, and a sixth that says if more follow."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32:
            value -= 1 << shift if bits & 16 else 0
            # From the fourth on, a run is stored as its difference from the last but one.
            counts.append(value + counts[-2] if len(counts) > 2 else value)
            value = shift = 0
    return counts


def decode(counts: list[int] | str, width: int, height: int) -> Mask:
    """Decode only the columns that hold the object. Runs that do not fit raise ValueError."""
    runs = _uncompressed(counts) if isinstance(counts, str) else counts
    if min(runs, default=-1) < 0 or not 0 < sum(runs) == width * height <= MAX_PIXELS:
        raise ValueError(f"has a mask whose runs do not add up to its {width}×{height} pixels")
    runs = runs[: len(runs) // 2 * 2] or [0]
    first_column, lead = divmod(runs[0], height)
    strip = (np.arange(len(runs)) % 2 == 1).repeat([lead, *runs[1:]])
    return Mask.of(np.pad(strip, (0, -len(strip) % height)).reshape(-1, height).T, first_column)


def encode(mask: Mask, width: int, height: int) -> list[int]:
    left, right = (min(max(x, 0), width) for x in mask.bounds[::2])
    strip = mask.draw(right - left, height, left).T.ravel()
    changes = np.flatnonzero(np.diff(strip, prepend=False, append=False)) + left * height
    runs = np.diff(changes, prepend=0, append=width * height).tolist()
    return runs if runs[-1] else runs[:-1]
