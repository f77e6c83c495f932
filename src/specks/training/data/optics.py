"""The fast recipe's changes of focus and light, as they drift on a line."""

from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.training.model import ModelSpec

if TYPE_CHECKING:
    from specks.training.recipes.crops import CropRecipe


def soften(crops: NDArray, share: float, most_sigma: float, rng: np.random.Generator) -> None:
    """Blurs some crops in place, each by another amount along x and y."""
    for row in np.flatnonzero(rng.random(len(crops)) < share * (most_sigma > 0)):
        across, down = most_sigma * rng.uniform(0.3, 1, 2)
        crops[row] = cv2.GaussianBlur(crops[row], (7, 7), across, sigmaY=down)


def relit(crops: NDArray, spec: ModelSpec, recipe: CropRecipe, rng: np.random.Generator) -> NDArray:
    """Returns (B, H, W, C) shares of white, with other contrast, tint and exposure, and clipped."""
    (count, _, width), channels = crops.shape[:3], spec.preparation.channels
    amount = recipe.lighting

    def factor(most: float, each: int = 1) -> NDArray:
        return (1 + most) ** rng.uniform(-1, 1, (count, 1, each))

    # Brightness moves by a few spreads at most, or it would drown a low-contrast scene.
    mean = float(np.mean(spec.levels.mean))
    room = min(4 * spec.levels.spread / max(mean, 1e-6), 1)
    is_exposed = rng.random((count, 1, 1)) < recipe.exposed_share
    exposure = np.where(is_exposed, factor(recipe.exposure * amount * room), 1)
    contrast = np.where(is_exposed, factor(amount / 2), factor(amount))
    shift = np.where(is_exposed, 0, rng.uniform(-1, 1, (count, 1, 1)) * amount * room)
    tint = exposure * factor(amount / 4, channels)
    # A row at a time: NumPy is slow over an innermost axis of three.
    gain, offset = (
        np.tile(part * tint, width).astype(np.float32)
        for part in (contrast / spec.preparation.white, mean * (1 - contrast + shift))
    )
    pixels = crops.reshape(count, -1, width * channels) * gain
    pixels += offset
    return pixels.clip(0, 1, out=pixels).reshape(count, -1, width, channels)
