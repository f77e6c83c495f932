"""The fast recipe's batches: small crops, cut straight from the frames."""

import math

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.training.batches import Batch, Sampler, for_opencv
from specks.training.optics import relit, soften
from specks.training.plan import Plan
from specks.training.pool import FramePool
from specks.training.recipes import CropRecipe

_MIN_VISIBLE = 0.7  # an object with less of it in the crop is ignored
_UNZOOMED_SHARE = 0.25  # resampling softens a crop, and frames at detection are not softened
_OVERHANG = 8  # px past the frame's edge, as the padding at detection is
_MOST_BLUR_PX = 1.5  # a sigma
_TEXTURED_PX = 64  # larger objects are often known by their grain, which blur would take
_MISTAKES_KEPT = 1024
# Small crops show more objects for their time. Whole ones teach long objects, and the context.
_SMALL_UNTIL, _WHOLE_EVERY = 0.75, 4
_SMALL_SIDE_PX, _SMALL_SIDE_OBJECTS = 48, 1.75


class CropSampler(Sampler):
    """`memory` holds the frame, x and y of recent mistakes, which are visited again."""

    def __init__(self, plan: Plan, pool: FramePool, *, rank: int = 0, ranks: int = 1) -> None:
        super().__init__(plan, pool, rank=rank, ranks=ranks)
        assert isinstance(plan.recipe, CropRecipe)
        self._recipe = plan.recipe
        rarity = np.bincount(self.class_id)[self.class_id] ** -0.5
        self._weight_before = np.r_[0, (rarity * self.is_object * self.certainty).cumsum()]
        self._frame_weight = np.diff(self._weight_before[self.first])

        rng, rows = np.random.default_rng(plan.seed), np.arange(len(pool.samples))
        trials = [self._boxes(*self._place(rng, rows, plan.batch))[3] for _ in range(8)]
        objects_per_step = max(np.mean([(~ignored).sum() for ignored in trials]), 1)
        self.steps_per_epoch = math.ceil(self.is_object.sum() / objects_per_step)
        thin = np.percentile(boxes.sides(self.xyxy).min(1), 20)
        most_blur = float(min(thin / 8, _MOST_BLUR_PX)) if thin < _TEXTURED_PX else 0
        self._most_blur = self._recipe.blur * most_blur
        self._whole = self._small = self.input_wh, self.size
        if plan.options.kind == "speck" and not self._recipe.crop:
            typical, multiple = np.median(boxes.sides(self.xyxy).max(1)), plan.options.multiple
            wanted = max(_SMALL_SIDE_OBJECTS * typical, _SMALL_SIDE_PX) / multiple
            width, height = (min(side, round(wanted) * multiple) for side in self.input_wh)
            self._small = (width, height), self.size * math.prod(self.input_wh) // (width * height)

    def _anchors(
        self, rng: np.random.Generator, held: NDArray, count: int
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Each crop's frame, a point in it, and the size of the object there."""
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
            xyxy = self.xyxy[np.minimum(chosen, len(self.xyxy)) - 1]
            points[near], extents[near] = boxes.centres(xyxy), boxes.sides(xyxy)
        if len(self.memory):
            for crop in np.flatnonzero(kind > 1 - self._recipe.near_mistakes):
                row, *point = self.memory[rng.integers(len(self.memory))]
                if int(row) in self.pool.frames:
                    rows[crop], points[crop], extents[crop] = row, point, self.plan.large_px
        return rows, points, extents

    def _place(
        self, rng: np.random.Generator, held: NDArray, count: int
    ) -> tuple[NDArray, NDArray]:
        """Each crop's frame, and the (2, 3) map from that frame to the crop."""
        recipe, crop_wh = self._recipe, np.array(self.input_wh)
        rows, points, extents = self._anchors(rng, held, count)
        stretch = rng.uniform(-1, 1, (count, 1)) + rng.uniform(-0.3, 0.3, (count, 2))
        zoom = np.where(rng.random((count, 1)) < _UNZOOMED_SHARE, 1, (1 + recipe.zoom) ** stretch)
        swapped = (rng.random(count) < 0.5) & self.plan.transposes
        window = np.where(swapped[:, None], crop_wh[::-1], crop_wh) / zoom
        room = np.maximum(window - extents, 0.25 * window)
        corner = points - window / 2 + rng.uniform(-0.5, 0.5, (count, 2)) * room
        slack = self.frames_wh[rows] - window
        corner = corner.clip(
            np.minimum(slack, 0) - _OVERHANG, np.maximum(slack, 0) + _OVERHANG
        ).round()

        flipped = (rng.random((count, 2)) < 0.5) & recipe.flips
        matrices = np.zeros((count, 2, 3))
        matrices[:, [0, 1], [0, 1]] = np.where(flipped, -zoom, zoom)
        matrices[:, :, 2] = np.where(flipped, corner + window, -corner) * zoom
        matrices[swapped] = matrices[swapped, ::-1]
        return rows, matrices

    def _boxes(self, rows: NDArray, matrices: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        counts = self.counts[rows]
        image = np.arange(len(rows)).repeat(counts)
        box = np.arange(len(image)) + (self.first[rows] - counts.cumsum() + counts).repeat(counts)
        corners, maps = self.xyxy[box].reshape(-1, 2, 2), matrices[image]
        moved = (
            corners[..., :1] * maps[:, None, :, 0]
            + corners[..., 1:] * maps[:, None, :, 1]
            + maps[:, None, :, 2]
        )
        xyxy = np.c_[np.minimum(moved[:, 0], moved[:, 1]), np.maximum(moved[:, 0], moved[:, 1])]
        cut = boxes.clip(xyxy, *self.input_wh)
        # An object longer than a whole crop counts as far as it could be seen.
        visible = boxes.area(cut) / np.minimum(boxes.sides(xyxy), self.plan.input_wh).prod(1)
        ignored = (visible < _MIN_VISIBLE) | ~self.is_object[box]
        seen = visible > 0
        return image[seen], cut[seen], box[seen], ignored[seen]

    def _draw(self, rng: np.random.Generator, step: int, progress: float) -> Batch:
        is_small = progress < _SMALL_UNTIL and step % _WHOLE_EVERY
        self.input_wh, self.size = self._small if is_small else self._whole
        self._rows, self._matrices = self._place(rng, self.pool.rows, self.size)
        placed = zip(self._rows.tolist(), for_opencv(self._matrices), strict=True)
        crops = np.stack([self.warp(self.pool.frames[row], matrix) for row, matrix in placed])
        soften(crops, self._most_blur, rng)
        pixels = relit(crops, self.plan, self._recipe.lighting, rng)
        return self._batch_of(pixels, *self._boxes(self._rows, self._matrices))

    def note_mistakes(self, image: NDArray, points: NDArray) -> None:
        matrices = self._matrices[image]
        in_frame = np.linalg.solve(matrices[..., :2], (points - matrices[..., 2])[..., None])[
            ..., 0
        ]
        self.memory = np.r_[self.memory, np.c_[self._rows[image], in_frame]][-_MISTAKES_KEPT:]
