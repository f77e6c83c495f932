"""Builds the patch memory from good frames."""

import math
import time
from collections.abc import Iterator
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from timm.models.vision_transformer import VisionTransformer

from specks.datasets.dataset import Sample
from specks.errors import SpecksError
from specks.networks.dinov2 import PatchFeatures
from specks.runtime.card import PatchMemorySettings, Preparation
from specks.runtime.patch_memory import network_input
from specks.runtime.prepare import prepare
from specks.runtime.session import Session
from specks.sources.reader import read_image
from specks.threads import map_ahead
from specks.training.export.memory_graph import features_graph, with_search, without_search
from specks.training.stages.coreset import farthest_points
from specks.training.stages.settings import PatchMemoryRecipe

_LEAST_VIEWS = 16  # These are taken however short the budget is.
_FEATURES_SHARE = 0.6  # The rest of the budget is left for picking the patches.


class BuiltMemory(NamedTuple):
    graph: bytes
    settings: PatchMemorySettings


def _views(
    samples: list[Sample], how: Preparation, settings: PatchMemorySettings, count: int, seed: int
) -> Iterator[NDArray]:
    """Yields inputs of the frames in random order, and then of slightly cropped copies."""

    def view(task: tuple[int, int]) -> NDArray:
        number, row = task
        prepared = prepare(read_image(samples[row].image), how)
        if number >= len(samples):
            size = np.array(prepared.shape[:2])
            cuts = np.random.default_rng([seed, number]).uniform(0, 0.04, (2, 2)) * size
            (top, left), (bottom, right) = cuts[0].astype(int), size - cuts[1].astype(int)
            prepared = prepared[top:bottom, left:right]
        return network_input(prepared, how.white, settings)

    order = np.random.default_rng(seed).permutation(len(samples))
    return map_ahead(view, enumerate(islice(cycle(order), count)))


def build_patch_memory(
    samples: list[Sample],
    how: Preparation,
    start: VisionTransformer | BuiltMemory,
    recipe: PatchMemoryRecipe,
    *,
    seed: int = 0,
    seconds: float = math.inf,
) -> BuiltMemory:
    """Remembers the samples that have no boxes. Without `seconds`, a seed's result repeats.

    `start` is a backbone from `load_dinov2`, or an earlier model's memory, which is then extended.
    """
    deadline = time.monotonic() + _FEATURES_SHARE * seconds
    good = [sample for sample in samples if not len(sample.xyxy)]
    if not good:
        raise SpecksError("the patch memory needs at least one good frame to learn from")
    if isinstance(start, BuiltMemory):
        (features, known), settings = without_search(start.graph), start.settings
    else:
        patch_px = start.patch_embed.patch_size[0]
        settings = PatchMemorySettings(patches=recipe.patches, patch_px=patch_px)
        features = features_graph(PatchFeatures(start), patch_px)
        known = np.empty((0, start.embed_dim), np.float32)
    session, described = Session(features, "the patch features"), []
    for pixels in _views(good, how, settings, recipe.views, seed):
        described.append(session(pixels)[0].reshape(-1, known.shape[1]))
        if len(described) >= _LEAST_VIEWS and time.monotonic() > deadline:
            break
    vectors = np.concatenate(described)
    picked = vectors[farthest_points(vectors, recipe.capacity, known)]
    return BuiltMemory(with_search(features, np.concatenate([known, picked])), settings)
