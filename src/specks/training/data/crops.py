"""The fast recipe's batches: small crops, cut straight from the frames."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from specks import boxes
from specks.datasets import rings
from specks.runtime import outline_codes
from specks.training.data.batches import (
    Batch,
    Places,
    Sampler,
    for_opencv,
    targets_of,
    with_painted,
)
from specks.training.data.mining import find_mistakes
from specks.training.data.object_stats import ObjectStats
from specks.training.data.optics import relit, soften
from specks.training.data.outlines import OutlineTable, crop_weights, encode
from specks.training.data.painting import TYPICAL_SIDES, paint
from specks.training.data.pool import FramePool
from specks.training.losses.assignment import Targets
from specks.training.losses.base import Predictions
from specks.training.plan import Plan

if TYPE_CHECKING:
    from specks.training.recipes.crops import CropRecipe

_NEARLY_WHOLE = 0.95


class _Cut(NamedTuple):
    """How many crops a step takes, and their size."""

    crops: int
    wh: tuple[int, int]


class _Anchors(NamedTuple):
    """What each crop is laid around. Lengths are at working scale."""

    rows: NDArray  # its frame
    levels: NDArray  # and the level of that frame's pyramid
    points: NDArray  # (n, 2)
    extents: NDArray  # (n, 2): the size of what lies there
    is_object: NDArray


class _Shown(NamedTuple):
    """The labelled objects that a batch's crops show."""

    image: NDArray
    xyxy: NDArray
    box: NDArray  # its row in the sampler's table
    ignored: NDArray
    outline: NDArray | None  # the code of what is in view, and NaN for a plain box


def _in_frames(matrices: NDArray, points: NDArray) -> NDArray:
    """Maps (n, 2, k) points of n crops back to their frames."""
    return np.linalg.solve(matrices[..., :2], points - matrices[..., 2:])


class CropSampler(Sampler):
    """`memory` holds the frame, x, y and pyramid level of recent mistakes, to visit again."""

    def __init__(
        self, recipe: CropRecipe, plan: Plan, pool: FramePool, rank: int, ranks: int
    ) -> None:
        super().__init__(plan, pool, rank, ranks)
        self._recipe, sides = recipe, boxes.sides(self.xyxy)
        self._centres, self._sides = boxes.centres(self.xyxy), sides
        rarity = np.bincount(self.class_id)[self.class_id] ** -0.5
        if plan.spec.outlined:
            rarity *= np.concatenate([crop_weights(sample) for sample in pool.samples])
        self._weight_before = np.r_[0, (rarity * self.is_object * self.certainty).cumsum()]
        self._frame_weight = np.diff(self._weight_before[self.first])
        # With the frames in one long row, a search finds the few boxes that a crop may show.
        self._widest, rows = sides[:, 0].max(initial=0), np.arange(len(pool.samples))
        coarsest_crop = max(plan.input_wh) * 2**plan.spec.architecture.pyramid.levels
        self._frame_x = rows * 4 * (self.frames_wh.max() + self._widest + coarsest_crop)
        lefts = self.xyxy[:, 0] + self._frame_x.repeat(self.counts)
        self._from_left = lefts.argsort(kind="stable")
        self._lefts = lefts[self._from_left]

        outlined = [plan.spec.class_names.index(name) for name in plan.spec.outlined]
        self._outlines = (
            OutlineTable(pool.samples, plan.spec.preparation, outlined) if outlined else None
        )

        # By class, a cut object counts from the first share on, and is background to the second.
        self._min_visible = np.full(len(plan.spec.class_names), recipe.min_visible)
        self._most_unlabelled = np.zeros(len(plan.spec.class_names))
        if has_objects := self.is_object.any():
            objects = ObjectStats.of(pool.samples)
            # Labels for counting often leave out what the frame cuts. Crops must not teach those.
            for own in outlined:
                least = min(objects.least_visible(own, recipe.min_visible), _NEARLY_WHOLE)
                self._min_visible[own] = max(least, recipe.min_visible)
                self._most_unlabelled[own] = max(2 * least - 1, 0)
            objects = objects if outlined else objects.as_boxes()
            self._scarcity, self._turn = objects.scarcity, plan.transposes * objects.most_turn
            sides = sides[self.is_object]
        else:  # Painted defects never repeat, so they cannot be learned by heart.
            self._scarcity, self._turn, sides = 0, 0, TYPICAL_SIDES

        # Background crops go half by each level's area, and half by its share of the objects.
        self._pyramid = pyramid = plan.spec.architecture.pyramid
        own_level, areas = pyramid.level_for(sides.max(1)), 0.25 ** np.arange(pyramid.levels)
        objects_at = np.bincount(own_level, minlength=pyramid.levels)
        self._level_shares = (areas / areas.sum() + objects_at / objects_at.sum()) / 2
        sides = sides / 2 ** own_level[:, None]

        rng, cut = np.random.default_rng(plan.seed), _Cut(plan.batch, plan.input_wh)
        trials = [self._shown(self._place(rng, rows, cut, self.memory), cut) for _ in range(8)]
        objects_per_step = max(np.mean([(~shown.ignored).sum() for shown in trials]), 1)
        steps_for_frames = self.frames_wh.prod(1).sum() / (plan.batch * math.prod(plan.input_wh))
        steps_for_objects = self.is_object.sum() / objects_per_step
        self.steps_per_epoch = math.ceil(steps_for_objects if has_objects else steps_for_frames)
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
        self, rng: np.random.Generator, held: NDArray, zoom: NDArray, memory: NDArray
    ) -> _Anchors:
        count = len(zoom)
        rows = held[rng.integers(len(held), size=count)]
        levels = rng.choice(self._pyramid.levels, count, p=self._level_shares)
        points, extents = self.anywhere(rows, rng), np.zeros((count, 2))
        kind, frame_weight = rng.random(count), self._frame_weight[held].cumsum()
        near = (kind < self._recipe.near_objects) & (frame_weight[-1] > 0)
        if near.any():
            rows[near] = held[
                frame_weight.searchsorted(rng.random(near.sum()) * frame_weight[-1], "right")
            ]
            within = rng.random(near.sum()) * self._frame_weight[rows[near]]
            chosen = self._weight_before.searchsorted(
                self._weight_before[self.first[rows[near]]] + within, "right"
            )
            box = np.minimum(chosen, len(self.xyxy)) - 1
            points[near], extents[near] = self._centres[box], self._sides[box]
            levels[near] = self._pyramid.level_for((extents * zoom)[near].max(1), rng)
        if len(memory):
            mistakes = memory[rng.integers(len(memory), size=count)]
            is_held = np.isin(mistakes[:, 0].astype(int), held)
            again = is_held & (kind > 1 - self._recipe.near_mistakes)
            rows[again], levels[again] = mistakes[again, 0], mistakes[again, 3]
            points[again] = mistakes[again, 1:3]
            extents[again] = self.plan.large_px * 2 ** levels[again, None]
        return _Anchors(rows, levels, points, extents, near)

    def _corners(self, rng: np.random.Generator, anchors: _Anchors, window: NDArray) -> NDArray:
        """Returns the top left corner of each `window`, in pixels of its pyramid level."""
        recipe, count, shrink = self._recipe, len(window), 2 ** anchors.levels[:, None]
        extents = anchors.extents / shrink
        offsets = rng.uniform(-0.5, 0.5, (count, 2)) * np.maximum(window - extents, window / 4)
        is_cut = anchors.is_object & (rng.random(count) < recipe.cut_share)
        across = is_cut[:, None] & (rng.integers(2, size=(count, 1)) == (0, 1))
        at_edge = window / 2 - extents * rng.uniform(-0.1, 0.4, (count, 1))
        offsets = np.where(across, np.sign(offsets) * at_edge, offsets)
        overhang = rng.integers(self.plan.spec.architecture.multiple, size=(count, 1))
        overhang *= rng.random((count, 1)) < recipe.overhang_share
        slack = np.floor(self.frames_wh[anchors.rows] / shrink) - window
        corners = anchors.points / shrink - window / 2 + offsets
        return corners.clip(
            np.minimum(slack, 0) - overhang, np.maximum(slack, 0) + overhang
        ).round()

    def _place(
        self,
        rng: np.random.Generator,
        held: NDArray,
        cut: _Cut,
        memory: NDArray,
        regularization: float = 0,
    ) -> Places:
        recipe, count, crop_wh = self._recipe, cut.crops, np.array(cut.wh)
        stretch = rng.uniform(-1, 1, (count, 1)) + rng.uniform(-0.3, 0.3, (count, 2))
        is_resampled = rng.random((count, 1)) >= recipe.unzoomed_share
        zoom = np.where(
            is_resampled, (1 + recipe.zoom * (1 + recipe.more_zoom * regularization)) ** stretch, 1
        )
        anchors = self._anchors(rng, held, zoom, memory)
        swapped = (rng.random(count) < 0.5) & self.plan.transposes
        window = np.where(swapped[:, None], crop_wh[::-1], crop_wh) / zoom
        centre = (self._corners(rng, anchors, window) + window / 2)[..., None]

        flipped = (rng.random((count, 2)) < 0.5) & recipe.flips
        linear = np.where(flipped, -zoom, zoom)[:, None] * np.eye(2)
        linear[swapped] = linear[swapped, ::-1]
        # A turned box is a guess, but a turned outline is exact.
        turn = self._turn * (1 if self._outlines else regularization)
        angle = turn * rng.uniform(-1, 1, count) * is_resampled[:, 0]
        cos, sin = np.cos(angle), np.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1) @ linear
        shift = crop_wh[:, None] / 2 - linear @ centre
        matrices = np.concatenate([linear / 2 ** anchors.levels[:, None, None], shift], 2)
        return Places(anchors.rows, anchors.levels, matrices)

    def _shown(self, places: Places, cut: _Cut) -> _Shown:
        """Moves the labels into the crops.

        A box that is far too large or too small for its crop's level is background there.
        """
        corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1]]) * np.array(cut.wh)[:, None]
        views = _in_frames(places.matrices, corners)
        x = views[:, 0]
        span = self._frame_x[places.rows, None] + np.c_[x.min(1) - self._widest, x.max(1)]
        image, place = boxes.expand_ranges(*self._lefts.searchsorted(span).T)
        box, level = self._from_left[place], places.levels[image]
        linear, shift = places.matrices[image, :, :2], places.matrices[image, :, 2]
        centres = np.einsum("nij,nj->ni", linear, self._centres[box]) + shift
        # A box turns as the ellipse within it does, since turning its corners would inflate it.
        sides = np.einsum("nij,nj->ni", linear**2, self._sides[box] ** 2) ** 0.5
        # A crowd may be far larger than a crop, and must hide all that it covers there.
        if len(crowd := np.flatnonzero(~self.is_object[box])):
            view = views[image[crowd]]
            ends = self.xyxy[box[crowd]].reshape(-1, 2, 2)
            ends = ends.clip(view.min(2)[:, None], view.max(2)[:, None])
            extent = ends[:, 1] - ends[:, 0]
            centres[crowd] = np.einsum("nij,nj->ni", linear[crowd], ends.mean(1)) + shift[crowd]
            sides[crowd] = np.einsum("nij,nj->ni", abs(linear[crowd]), extent)
            sides[crowd] *= extent.all(1)[:, None]
        shown = boxes.clip(np.c_[centres - sides / 2, centres + sides / 2], *cut.wh)
        visible = boxes.area(shown)
        if self._outlines:  # An outline says exactly what is in view, however it is turned.
            is_near = abs(centres - np.divide(cut.wh, 2)) < (sides.max(1)[:, None] + cut.wh) / 2
            own = np.flatnonzero(is_near.all(1) & self._outlines.has_outline[box])
            whole = self._outlines.placed(box[own], places.matrices[image[own]])
            parts = rings.clip(whole, *cut.wh)
            sides[own], shown[own] = boxes.sides(rings.bounds(whole)), rings.bounds(parts)
            share = rings.area(parts) / rings.area(whole).clip(1e-6)
            visible[own] = share * (share > 1e-3) * sides[own].prod(1)
        # An object longer than a whole crop counts as far as it could be seen.
        visible = visible / np.minimum(sides, self.plan.input_wh).prod(1).clip(1e-6)
        takes, length, in_view = self._pyramid.takes, sides.max(1), boxes.sides(shown).max(1)
        counts = (visible >= self._min_visible[self.class_id[box]]) & self.is_object[box]
        counts &= takes(length, level) & takes(in_view, level, nearly=True)
        if cut.wh != self.plan.input_wh:  # A small crop does not say how far an object goes on.
            counts &= (boxes.sides(shown) < cut.wh).all(1)
        # The end of a long object looks like a short one that the frame cuts.
        is_an_end = takes(in_view, level) & (in_view < min(cut.wh) - 1)
        kept = (visible > self._most_unlabelled[self.class_id[box]] * self.is_object[box]) & (
            takes(length, level, nearly=True) | is_an_end | ~self.is_object[box]
        )
        codes = None
        if self._outlines:
            codes = np.full((len(box), outline_codes.SIZE), np.nan, np.float32)
            wanted, is_cut = counts[own], share < 0.999
            parts[wanted & is_cut] = rings.evenly(parts[wanted & is_cut])
            codes[own[wanted]] = encode(parts[wanted])
            codes = codes[kept]
        return _Shown(image[kept], shown[kept], box[kept], ~counts[kept], codes)

    def _draw(self, rng: np.random.Generator, step: int, progress: float, memory: NDArray) -> Batch:
        is_small = progress < self._recipe.small_until and step % self._recipe.whole_every
        cut = self._small if is_small else self._whole
        places = self._place(rng, self.pool.rows, cut, memory, self.regularization(step))
        from_levels = places.matrices.copy()
        from_levels[..., :2] *= 2 ** places.levels[:, None, None]
        sources = map(self.pool.at_level, places.rows.tolist(), places.levels.tolist(), strict=True)
        placed = zip(sources, for_opencv(from_levels), strict=True)
        crops = np.stack([self.warp(pixels, matrix, cut.wh) for pixels, matrix in placed])
        shown = self._shown(places, cut)
        targets = self._targets(*shown[:-1])
        if shown.outline is not None:
            targets = targets._replace(outline=torch.from_numpy(shown.outline))
        if self.plan.painted_class is not None:
            free = np.setdiff1d(range(len(crops)), targets.image)
            targets = with_painted(targets, self._paint(crops, free, places.levels, rng))
        soften(crops, self._recipe.blurred_share, self._most_blur, rng)
        pixels = relit(crops, self.plan.spec, self._recipe, rng)
        return Batch(torch.from_numpy(pixels), targets, places)

    def _paint(
        self, crops: NDArray, free: NDArray, levels: NDArray, rng: np.random.Generator
    ) -> Targets:
        white = self.plan.spec.preparation.white
        image, xyxy, severity, points = paint(crops, free, white, self._recipe.painting, rng)
        # A large defect is seen in part at any level, but a small one belongs to a finer level.
        lengths = np.minimum(boxes.sides(xyxy).max(1), self._pyramid.longest_px)
        ignored = ~self._pyramid.takes(lengths, levels[image])
        class_id = np.full(len(image), self.plan.painted_class)
        targets = targets_of(image, xyxy, class_id, ignored, severity)
        return targets._replace(points=torch.from_numpy(points).float())

    def observe(self, predictions: Predictions, batch: Batch) -> None:
        assert batch.places
        targets = batch.targets
        if self.plan.painted_class is not None:  # A missed defect will not be there next time.
            is_painted = targets.class_id == self.plan.painted_class
            targets = targets._replace(ignored=targets.ignored | is_painted)
        mistakes = find_mistakes(predictions, targets, self._recipe)
        image, points = (part.cpu().numpy() for part in mistakes)
        rows, levels, matrices = (column[image] for column in batch.places)
        latest = np.c_[rows, _in_frames(matrices, points[..., None])[..., 0], levels]
        self.memory = np.r_[self.memory, latest][-self._recipe.mistakes_kept :]
