"""Farthest-point sampling, which picks a few vectors that cover all the others."""

import numpy as np
from numpy.typing import NDArray

_SHORTLIST = 1024
_PICKED = 2  # This is above any cosine, so that no row is picked twice.


def farthest_points(vectors: NDArray, count: int, known: NDArray) -> NDArray:
    """Returns the rows of up to `count` unit vectors, each the farthest from all before it.

    `known` vectors count as picked already. Picks are made within a shortlist for as long as no
    vector outside it could win, so one matrix product serves many picks, and the result is exact.
    """
    nearest = np.full(len(vectors), -1, np.float32)  # the cosine to the nearest pick

    def cover(picks: NDArray) -> None:
        for start in range(0, len(picks), 128):  # This bounds the product's memory.
            np.maximum(nearest, (picks[start : start + 128] @ vectors.T).max(0), out=nearest)

    cover(known)
    count, picked = min(count, len(vectors)), list[int]()
    while len(picked) < count:
        shortlist = nearest.argsort(kind="stable")[:_SHORTLIST]
        listed, cosines, before = vectors[shortlist], nearest[shortlist], len(picked)
        limit = cosines[cosines < _PICKED].max()
        while len(picked) < count and cosines[best := cosines.argmin()] <= limit:
            picked.append(int(shortlist[best]))
            np.maximum(cosines, listed @ listed[best], out=cosines)
            cosines[best] = _PICKED
        cover(vectors[picked[before:]])
        nearest[picked[before:]] = _PICKED
    return np.array(picked, int)
