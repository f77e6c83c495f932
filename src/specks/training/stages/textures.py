"""Learns which patches are typical of the training frames."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans

from specks.datasets.dataset import spread_over
from specks.runtime.textures import Patches, Textures

_FRAMES, _SAMPLED, _TYPICAL, _FOLDS = 100, 2000, 128, 4
# The limit lies this far beyond nine in ten held-out frames. The second number lets light and
# focus vary from day to day, even if all training frames are from one sitting.
_FACTOR, _MARGIN = 1.2, 0.3


def _typical(frames: Sequence[Patches]) -> NDArray:
    """Patches with contrast are favoured, but the background must be known too."""
    chances = np.concatenate([1 + own.contrast / own.contrast.mean() for own in frames])
    features, rng = np.concatenate([own.features for own in frames]), np.random.default_rng(0)
    sampled = rng.choice(features, _SAMPLED, p=chances / chances.sum(dtype=float))
    return kmeans(sampled, sampled[:_TYPICAL], thresh=0.01)[0]


def learn_textures(prepared: list[NDArray], white: int, earlier: Textures | None) -> Textures:
    """Whatever an `earlier` model knew stays known."""
    frames = [Patches.of(frame, white) for frame in spread_over(prepared, _FRAMES)]
    if earlier and all(map(earlier.knows, frames)):
        return earlier
    distances = []
    for fold in range(min(len(frames), _FOLDS)):
        others = _typical([own for n, own in enumerate(frames) if n % _FOLDS != fold] or frames)
        distances += [own.distance(others) for own in frames[fold::_FOLDS]]
    limit = round(_FACTOR * np.percentile(distances, 90) + _MARGIN, 2)
    typical = _typical(frames).astype(float).round(2).tolist()
    if earlier:
        typical, limit = [*earlier.typical, *typical], max(limit, earlier.limit)
    return Textures(typical=typical, limit=limit)
