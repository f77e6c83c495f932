"""Builds the palette from good frames."""

import math
import time

import numpy as np
from scipy.ndimage import distance_transform_edt

from specks.datasets.dataset import Sample
from specks.runtime.card import Preparation
from specks.runtime.palette import BINS, Palette, bins_of
from specks.runtime.prepare import prepare
from specks.sources.reader import read_image
from specks.threads import map_ahead
from specks.training.stages.settings import PaletteRecipe


def build_palette(
    good: list[Sample],
    how: Preparation,
    earlier: Palette | None,
    recipe: PaletteRecipe,
    seconds: float = math.inf,
) -> Palette:
    """Whatever an `earlier` palette holds stays usual. Without `seconds`, the result repeats."""
    deadline = time.monotonic() + seconds
    is_seen = earlier.table() == 0 if earlier else np.zeros(BINS, bool)
    order = np.random.default_rng(0).permutation(len(good))[: recipe.most_frames]
    frames = map_ahead(
        lambda row: bins_of(prepare(read_image(good[row].image), how), how.white), order
    )
    for done, bins in enumerate(frames, 1):
        is_seen.put(bins, True)
        if done >= recipe.least_frames and time.monotonic() > deadline:
            break
    return Palette.of(distance_transform_edt(~is_seen))
