"""The papers' batches: whole frames, four to a mosaic."""

import math
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from specks import boxes
from specks.training.data import colour
from specks.training.data.batches import Batch, Sampler, for_opencv
from specks.training.data.pool import FramePool
from specks.training.plan import Plan

if TYPE_CHECKING:
    from specks.training.recipes.frames import FrameRecipe


class _Picture(NamedTuple):
    pixels: NDArray
    xyxy: NDArray
    rows: NDArray  # of its boxes in the sampler's table


class MosaicSampler(Sampler):
    def __init__(
        self, recipe: FrameRecipe, plan: Plan, pool: FramePool, rank: int, ranks: int
    ) -> None:
        super().__init__(plan, pool, rank, ranks)
        self._recipe = recipe
        self.steps_per_epoch = math.ceil(len(pool.samples) / plan.batch)

    def _frame(self, row: int) -> _Picture:
        rows = np.arange(self.first[row], self.first[row + 1])
        return _Picture(self.pool.frames[row], self.xyxy[rows], rows)

    def _mosaic(self, first: int, rng: np.random.Generator) -> _Picture:
        """Joins four frames at a random point of a canvas twice the input's size."""
        parts = [
            self._frame(row) for row in rng.permutation([first, *rng.choice(self.pool.rows, 3)])
        ]
        size = 2 * np.array(self.plan.input_wh)
        # A row at a time: NumPy is slow over an innermost axis of three.
        line = np.full(
            (size[0], *parts[0].pixels.shape[2:]), self.plan.spec.fill, parts[0].pixels.dtype
        )
        canvas = line[None].repeat(size[1], 0)
        meeting, placed = (rng.uniform(0.25, 0.75, 2) * size).astype(int), []
        for part, before in zip(parts, [(1, 1), (0, 1), (1, 0), (0, 0)], strict=True):
            part_wh = np.array(part.pixels.shape[1::-1])
            corner = meeting - part_wh * before
            low, high = np.maximum(corner, 0), np.minimum(corner + part_wh, size)
            (x1, y1), (x2, y2) = low - corner, high - corner
            canvas[low[1] : high[1], low[0] : high[0]] = part.pixels[y1:y2, x1:x2]
            placed.append(part.xyxy + np.tile(corner, 2))
        return _Picture(
            canvas, np.concatenate(placed), np.concatenate([part.rows for part in parts])
        )

    def _moved(self, picture: _Picture, rng: np.random.Generator) -> _Picture:
        """Turns, zooms, shifts and flips a picture onto the input's size."""
        recipe, size = self._recipe, np.array(self.plan.input_wh)
        height, width = picture.pixels.shape[:2]
        angle, zoom = rng.uniform(-1, 1) * recipe.degrees, 1 + rng.uniform(-1, 1) * recipe.zoom
        flips = np.where(rng.random(2) < (recipe.flip_horizontal, recipe.flip_vertical), -1, 1)
        linear = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2] * flips[:, None]
        shift = size * (0.5 + rng.uniform(-1, 1, 2) * recipe.translate) - linear @ (
            width / 2,
            height / 2,
        )
        corners = boxes.clip(picture.xyxy, width, height)[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(
            -1, 4, 2
        )
        corners = corners @ linear.T + shift
        xyxy = boxes.clip(np.c_[corners.min(1), corners.max(1)], *size)
        seen = boxes.area(xyxy) > recipe.min_visible * boxes.area(picture.xyxy) * zoom**2
        seen |= (boxes.area(xyxy) > 0) & ~self.is_object[picture.rows]
        pixels = self.warp(picture.pixels, for_opencv(np.c_[linear, shift]), self.plan.input_wh)
        shares = pixels.reshape(size[1], size[0], -1) * np.float32(
            1 / self.plan.spec.preparation.white
        )
        return _Picture(shares, xyxy[seen], picture.rows[seen])

    def _picture(self, row: int, rng: np.random.Generator, with_mosaic: bool) -> _Picture:
        recipe = self._recipe
        is_mosaic = with_mosaic and rng.random() < recipe.mosaic
        pixels, xyxy, rows = self._moved(
            self._mosaic(row, rng) if is_mosaic else self._frame(row), rng
        )
        if is_mosaic and rng.random() < recipe.mixup:
            other, share = (
                self._moved(self._mosaic(rng.choice(self.pool.rows), rng), rng),
                rng.beta(32, 32),
            )
            pixels = share * pixels + (1 - share) * other.pixels
            xyxy, rows = np.r_[xyxy, other.xyxy], np.r_[rows, other.rows]
        pixels = colour.jitter_hsv(pixels, rng, recipe.hue, recipe.saturation, recipe.value)
        if recipe.auto_augment:
            pixels = colour.auto_augment(pixels, rng)
        if rng.random() < recipe.erasing:
            shown = boxes.intersection(xyxy, colour.erase(pixels, rng)) < 0.5 * boxes.area(xyxy)
            shown |= ~self.is_object[rows]
            xyxy, rows = xyxy[shown], rows[shown]
        return _Picture(pixels, xyxy, rows)

    def _draw(self, rng: np.random.Generator, step: int, progress: float, memory: NDArray) -> Batch:
        epoch, position = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([self.plan.seed, epoch]).permutation(self.pool.rows)
        start = position * self.plan.batch + self._rank * self.size
        with_mosaic = progress < 1 - self._recipe.mosaic_off_epochs / self._recipe.epochs
        frames = order.take(np.arange(start, start + self.size), mode="wrap").tolist()
        pixels, xyxy, rows = zip(
            *(self._picture(row, rng, with_mosaic) for row in frames), strict=True
        )
        image, box = np.arange(self.size).repeat([len(part) for part in rows]), np.concatenate(rows)
        targets = self._targets(image, np.concatenate(xyxy), box, ~self.is_object[box])
        return Batch(torch.from_numpy(np.stack(pixels)), targets)
