"""The second look's batches: objects and false alarms, with the hard ones drawn more often."""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.training.data.batches import for_opencv
from specks.training.data.optics import relit, soften
from specks.training.data.painting import PaintingSettings, paint
from specks.training.model import ModelSpec
from specks.training.recipes.crops import CropRecipe
from specks.training.stages.candidates import MARGIN, NO_CLASS, Candidates, Examples
from specks.training.stages.settings import SecondLookRecipe

_MOST_BLUR_PX = 1.0  # a sigma


class Urn:
    """Draws examples by their weight, and by how wrong the classifier has been about them."""

    def __init__(self, sources: list[Examples], mining: float) -> None:
        # A source's share grows only as the root of its size, or a few good frames would be lost.
        self._crops, self._weight, self._class_id = Examples.joined(
            [own._replace(weight=own.weight / own.weight.sum() ** 0.5) for own in sources]
        )
        self._mining, self._error = mining, np.full(len(self._weight), 0.5)
        self._drawn = np.empty(0, int)

    def _priority(self) -> NDArray:
        return self._weight * (1 + self._mining * self._error)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Returns crops and their classes."""
        before = self._priority().cumsum()
        self._drawn = before.searchsorted(rng.random(count) * before[-1])
        return self._crops[self._drawn], self._class_id[self._drawn]

    def observe(self, errors: NDArray) -> None:
        """Receives the error, from 0 to 1, on each example of the last draw."""
        self._error[self._drawn] = (self._error[self._drawn] + errors) / 2

    def exemplars(self, count: int, rng: np.random.Generator) -> NDArray:
        """Returns up to `count` different crops, picked as training would."""
        return self._crops[np.argsort(rng.exponential(1 / self._priority()))[:count]]


class CandidateSampler:
    """A batch holds objects, then painted defects, which count as objects, then false alarms."""

    def __init__(
        self,
        candidates: Candidates,
        spec: ModelSpec,
        recipe: SecondLookRecipe,
        optics: CropRecipe,
        rng: np.random.Generator,
    ) -> None:
        self.objects, self.false_alarms = (Urn(own, recipe.mining) for own in candidates)
        self._spec, self._recipe, self._optics, self._rng = spec, recipe, optics, rng

    def _moved(self, crops: NDArray) -> NDArray:
        """Flips, turns, zooms and shifts the crops, and cuts off their margin."""
        rng, recipe, (count, stored, _, channels) = self._rng, self._recipe, crops.shape
        side = stored - 2 * MARGIN
        # Resampling softens a crop, and a station sees sharp ones.
        is_resampled = rng.random(len(crops)) < recipe.resampled_share
        angle = np.pi / 2 * (rng.integers(4, size=count) + rng.random(count) * is_resampled)
        cos, sin = np.cos(angle), np.sin(angle)
        stretch = rng.uniform(-1, 1, (count, 1, 1)) + rng.uniform(-0.3, 0.3, (count, 1, 2))
        zoom = (1 + recipe.zoom) ** (stretch * is_resampled[:, None, None])
        flips = rng.choice([-1, 1], (count, 1, 2))
        linear = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1) * zoom * flips
        centres = stored / 2 + rng.integers(-recipe.shift_px, recipe.shift_px + 1, (count, 2, 1))
        matrices = for_opencv(np.concatenate([linear, side / 2 - linear @ centres], 2))
        moved = [
            cv2.warpAffine(crop, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
            for crop, matrix in zip(crops, matrices, strict=True)
        ]
        return np.stack(moved).reshape(count, side, side, channels)

    def _painted(self, crops: NDArray) -> NDArray:
        """Returns those of the crops in whose middle a visible defect could be painted."""
        edge = crops.shape[1] // 6
        middles = crops[:, edge:-edge, edge:-edge]
        every, white = np.arange(len(crops)), self._spec.preparation.white
        settings = PaintingSettings(share=1, smallest_px=middles.shape[1] / 4, oversized=0)
        return crops[paint(middles, every, white, settings, self._rng).image]

    def batch(self) -> tuple[NDArray, NDArray, NDArray]:
        """Returns (B, side, side, C) shares of white, which of them show objects, and classes."""
        rng, recipe = self._rng, self._recipe
        false = round(recipe.batch * recipe.false_share)
        painted = self._painted(self._moved(self.false_alarms.draw(recipe.painted, rng)[0]))
        self._true = recipe.batch - false - len(painted)
        objects, class_id = self.objects.draw(self._true, rng)
        drawn = np.r_[objects, self.false_alarms.draw(false, rng)[0]]
        class_id = np.r_[class_id, np.full(recipe.batch - self._true, NO_CLASS)]
        crops = np.insert(self._moved(drawn), self._true, painted, 0)
        soften(crops.squeeze(), self._optics.blurred_share, self._optics.blur * _MOST_BLUR_PX, rng)
        self._is_object = np.arange(recipe.batch) < recipe.batch - false
        return relit(crops, self._spec, self._optics, rng), self._is_object, class_id

    def observe(self, chances: NDArray) -> None:
        """Receives the chance that the classifier gave each crop of the last batch."""
        self.objects.observe(1 - chances[: self._true])
        self.false_alarms.observe(chances[~self._is_object])
