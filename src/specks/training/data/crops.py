"""The fast recipe's batches: small crops, cut straight from the frames."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.training.data.batches import Batch, Sampler, for_opencv
from specks.training.data.mining import find_mistakes
from specks.training.data.object_stats import ObjectStats
from specks.training.data.optics import relit, soften
from specks.training.data.pool import FramePool
from specks.training.losses.assignment import Targets
from specks.training.losses.base import Predictions
from specks.training.plan import Plan

if TYPE_CHECKING:
    from specks.training.recipes.crops import CropRecipe


class _Cut(NamedTuple):
    """How many crops a step takes, and their size."""

    crops: int
    wh: tuple[int, int]


class _Places(NamedTuple):
    rows: NDArray  # each crop's frame
    matrices: NDArray  # (n, 2, 3), from that frame to the crop
    columns: NDArray  # (n, 2): the x in the frame between which the crop lies


class CropSampler(Sampler):
    """`memory` holds the frame, x and y of recent mistakes, which are visited again."""

    def __init__(
        self, recipe: "CropRecipe", plan: Plan, pool: FramePool, rank: int, ranks: int
    ) -> None:
        super().__init__(plan, pool, rank, ranks)
        self._recipe, sides = recipe, boxes.sides(self.xyxy)
        self._centres, self._sides = boxes.centres(self.xyxy), sides
        rarity = np.bincount(self.class_id)[self.class_id] ** -0.5
        self._weight_before = np.r_[0, (rarity * self.is_object * self.certainty).cumsum()]
        self._frame_weight = np.diff(self._weight_before[self.first])
        # With the frames in one long row, a search finds the few boxes that a crop may show.
        self._widest, rows = sides[:, 0].max(), np.arange(len(pool.samples))
        self._frame_x = rows * 4 * (self.frames_wh.max() + self._widest + max(plan.input_wh))
        lefts = self.xyxy[:, 0] + self._frame_x.repeat(self.counts)
        self._from_left = lefts.argsort(kind="stable")
        self._lefts = lefts[self._from_left]

        objects = ObjectStats.of(pool.samples)
        self._scarcity, self._turn = objects.scarcity, plan.transposes * objects.most_turn

        rng, cut = np.random.default_rng(plan.seed), _Cut(plan.batch, plan.input_wh)
        trials = [self._boxes(self._place(rng, rows, cut), cut)[3] for _ in range(8)]
        objects_per_step = max(np.mean([(~ignored).sum() for ignored in trials]), 1)
        self.steps_per_epoch = math.ceil(self.is_object.sum() / objects_per_step)
        thin = np.percentile(sides.min(1), 20)
        most_blur = float(min(thin / 12, recipe.most_blur_px)) if thin < recipe.textured_px else 0
        self._most_blur = recipe.blur * most_blur
        self._whole = self._small = _Cut(self.size, plan.input_wh)
        if plan.spec.architecture.is_light and not recipe.crop:
            typical, multiple = np.median(sides.max(1)), plan.spec.architecture.multiple
            wanted = max(recipe.small_side_objects * typical, recipe.small_side_px) / multiple
            width, height = (min(side, round(wanted) * multiple) for side in plan.input_wh)
            crops = self.size * math.prod(plan.input_wh) // (width * height)
            self._small = _Cut(crops, (width, height))

    def regularization(self, step: int) -> float:
        return self._scarcity * min(
            step / self.steps_per_epoch / self._recipe.regularization_epochs, 1
        )

    def _anchors(
        self, rng: np.random.Generator, held: NDArray, count: int
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Returns each crop's frame, a point in it, and the size of the object there."""
        rows = held[rng.integers(len(held), size=count)]
        points, extents = rng.random((count, 2)) * self.frames_wh[rows], np.zeros((count, 2))
        kind = rng.random(count)
        frame_weight = self._frame_weight[held].cumsum()
        if frame_weight[-1] > 0:
            near = kind < self._recipe.near_objects
            rows[near] = held[
                frame_weight.searchsorted(rng.random(near.sum()) * frame_weight[-1], "right")
            ]
            within = rng.random(near.sum()) * self._frame_weight[rows[near]]
            chosen = self._weight_before.searchsorted(
                self._weight_before[self.first[rows[near]]] + within, "right"
            )
            box = np.minimum(chosen, len(self.xyxy)) - 1
            points[near], extents[near] = self._centres[box], self._sides[box]
        if len(self.memory):
            mistakes = self.memory[rng.integers(len(self.memory), size=count)]
            is_held = np.isin(mistakes[:, 0].astype(int), held)
            again = is_held & (kind > 1 - self._recipe.near_mistakes)
            rows[again], points[again] = mistakes[again, 0], mistakes[again, 1:]
            extents[again] = self.plan.large_px
        return rows, points, extents

    def _place(
        self, rng: np.random.Generator, held: NDArray, cut: _Cut, regularization: float = 0
    ) -> _Places:
        recipe, count, crop_wh = self._recipe, cut.crops, np.array(cut.wh)
        rows, points, extents = self._anchors(rng, held, count)
        stretch = rng.uniform(-1, 1, (count, 1)) + rng.uniform(-0.3, 0.3, (count, 2))
        is_resampled = rng.random((count, 1)) >= recipe.unzoomed_share
        zoom = np.where(
            is_resampled, (1 + recipe.zoom * (1 + recipe.more_zoom * regularization)) ** stretch, 1
        )
        swapped = (rng.random(count) < 0.5) & self.plan.transposes
        window = np.where(swapped[:, None], crop_wh[::-1], crop_wh) / zoom
        room = np.maximum(window - extents, 0.25 * window)
        corner = points - window / 2 + rng.uniform(-0.5, 0.5, (count, 2)) * room
        slack = self.frames_wh[rows] - window
        corner = corner.clip(
            np.minimum(slack, 0) - recipe.overhang_px, np.maximum(slack, 0) + recipe.overhang_px
        ).round()

        flipped = (rng.random((count, 2)) < 0.5) & recipe.flips
        linear = np.where(flipped, -zoom, zoom)[:, None] * np.eye(2)
        linear[swapped] = linear[swapped, ::-1]
        angle = self._turn * regularization * rng.uniform(-1, 1, count) * is_resampled[:, 0]
        cos, sin = np.cos(angle), np.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1) @ linear
        centre = (corner + window / 2)[..., None]
        matrices = np.concatenate([linear, crop_wh[:, None] / 2 - linear @ centre], 2)
        radius = np.hypot(*window.T)[:, None] / 2
        return _Places(rows, matrices, centre[:, 0] + radius * (-1, 1))

    def _boxes(self, places: _Places, cut: _Cut) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Returns each visible box's crop, corners there and row, and whether it is ignored."""
        span = self._frame_x[places.rows, None] + places.columns - (self._widest, 0)
        image, place = boxes.expand_ranges(*self._lefts.searchsorted(span).T)
        box = self._from_left[place]
        linear, shift = places.matrices[image, :, :2], places.matrices[image, :, 2]
        centres = np.einsum("nij,nj->ni", linear, self._centres[box]) + shift
        # A box turns as the ellipse within it does, since turning its corners would inflate it.
        half = np.einsum("nij,nj->ni", linear**2, self._sides[box] ** 2) ** 0.5 / 2
        xyxy = np.c_[centres - half, centres + half]
        shown = boxes.clip(xyxy, *cut.wh)
        # An object longer than a whole crop counts as far as it could be seen.
        visible = boxes.area(shown) / np.minimum(boxes.sides(xyxy), self.plan.input_wh).prod(1)
        ignored = (visible < self._recipe.min_visible) | ~self.is_object[box]
        seen = visible > 0
        return image[seen], shown[seen], box[seen], ignored[seen]

    def _draw(self, rng: np.random.Generator, step: int, progress: float) -> Batch:
        is_small = progress < self._recipe.small_until and step % self._recipe.whole_every
        cut, frames = self._small if is_small else self._whole, self.pool.frames
        self._last = places = self._place(rng, self.pool.rows, cut, self.regularization(step))
        placed = zip(places.rows.tolist(), for_opencv(places.matrices), strict=True)
        crops = np.stack([self.warp(frames[row], matrix, cut.wh) for row, matrix in placed])
        soften(crops, self._recipe.blurred_share, self._most_blur, rng)
        pixels = relit(crops, self.plan.spec, self._recipe, rng)
        return self._batch_of(pixels, *self._boxes(places, cut))

    def observe(self, predictions: Predictions, targets: Targets) -> None:
        mistakes = find_mistakes(predictions, targets, self._recipe)
        image, points = (part.cpu().numpy() for part in mistakes)
        rows, matrices = self._last.rows[image], self._last.matrices[image]
        in_frame = np.linalg.solve(matrices[..., :2], points[..., None] - matrices[..., 2:])
        self.memory = np.r_[self.memory, np.c_[rows, in_frame[..., 0]]][
            -self._recipe.mistakes_kept :
        ]
