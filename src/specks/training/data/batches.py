"""What a sampler hands to a training step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from specks.training.data.pool import FramePool
from specks.training.losses.assignment import Targets
from specks.training.losses.base import Predictions
from specks.training.plan import Plan


class Places(NamedTuple):
    """Where a batch's crops were cut."""

    rows: NDArray  # each crop's frame
    levels: NDArray  # and the level of its pyramid
    matrices: NDArray  # (n, 2, 3), from the frame to the crop


class Batch(NamedTuple):
    pixels: Tensor  # (B, H, W, C), as shares of white
    targets: Targets
    places: Places | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> Batch:
        targets = Targets._make(own if own is None else change(own) for own in self.targets)
        return Batch(change(self.pixels), targets, self.places)

    def own_maps(self, maps: list[Tensor], heads: int) -> list[Tensor]:
        """Of a network's maps for all pyramid levels, returns those of each picture's own level."""
        if self.places is None or len(maps) == heads:
            return maps
        own = torch.from_numpy(self.places.levels), torch.arange(len(self.pixels))
        return [torch.stack(maps[head::heads])[own] for head in range(heads)]


def targets_of(
    image: NDArray, xyxy: NDArray, class_id: NDArray, ignored: NDArray, certainty: NDArray
) -> Targets:
    columns = (
        image.astype(np.int64),
        xyxy.astype(np.float32),
        class_id.astype(np.int64),
        ignored,
        certainty.astype(np.float32),
    )
    return Targets(*map(torch.from_numpy, columns))


def with_painted(targets: Targets, more: Targets) -> Targets:
    """Appends painted defects, which have points and no outlines."""
    outline = targets.outline
    if outline is not None:
        outline = torch.cat([outline, outline.new_full((len(more.xyxy), outline.shape[1]), np.nan)])
    columns = (torch.cat(pair) for pair in zip(targets[:-2], more[:-2], strict=True))
    return Targets(*columns)._replace(outline=outline, points=more.points)


def for_opencv(matrices: NDArray) -> NDArray:
    """Turns (..., 2, 3) maps between corner coordinates into maps between pixel centres."""
    shifted = matrices.copy()
    shifted[..., 2] += (matrices[..., :2].sum(-1) - 1) / 2
    return shifted


class Sampler(ABC):
    """A step's batch depends only on the seed, the step, the process's rank and `memory`."""

    steps_per_epoch: int

    def __init__(self, plan: Plan, pool: FramePool, rank: int, ranks: int) -> None:
        self.plan, self.pool, self._rank = plan, pool, rank
        self.size = -(-plan.batch // ranks)
        self.memory = np.empty((0, 4))
        samples, how = pool.samples, plan.spec.preparation
        scales = np.array([how.scale_for(sample.width, sample.height) for sample in samples])
        self.frames_wh = np.array([(s.width, s.height) for s in samples]) * scales[:, None]
        # The boxes of all frames at working scale: frame i has rows first[i] to first[i + 1].
        self.counts = np.array([len(sample.xyxy) for sample in samples])
        self.first = np.r_[0, self.counts.cumsum()]
        self.xyxy = np.concatenate([s.xyxy for s in samples]) * scales.repeat(self.counts)[:, None]
        self.class_id = np.concatenate([sample.class_id for sample in samples])
        self.is_object = np.concatenate([sample.is_object for sample in samples])
        self.certainty = np.concatenate([sample.certainties for sample in samples])
        # Frames come in as fast as their pixels are used, which costs a tenth of a step or so.
        self._frames_per_step = (
            plan.batch * np.prod(plan.input_wh) / (self.frames_wh.prod(1) / scales**2).mean()
        )

    def load_frames(self, step: int) -> None:
        self.pool.advance(int(step * self._frames_per_step))

    def batch(self, step: int, progress: float, memory: NDArray | None = None) -> Batch:
        """`memory` is an earlier value of the sampler's own, which may change meanwhile."""
        self.load_frames(step)
        rng = np.random.default_rng([self.plan.seed, step, self._rank])
        return self._draw(rng, step, progress, self.memory if memory is None else memory)

    def anywhere(self, rows: NDArray, rng: np.random.Generator) -> NDArray:
        """Returns a random point in the labelled part of each of these frames."""
        shares = rng.random((len(rows), 2))
        for at, row in enumerate(rows.tolist()):
            if (finished := (sample := self.pool.samples[row]).finished) is not None:
                x1, y1, x2, y2 = finished[rng.integers(len(finished))]
                point = (x1, y1) + shares[at] * (x2 - x1, y2 - y1)
                shares[at] = point / (sample.width, sample.height)
        return shares * self.frames_wh[rows]

    def _targets(self, image: NDArray, xyxy: NDArray, box: NDArray, ignored: NDArray) -> Targets:
        """`box` gives each box's row in the sampler's table."""
        return targets_of(image, xyxy, self.class_id[box], ignored, self.certainty[box])

    def warp(self, pixels: NDArray, matrix: NDArray, wh: tuple[int, int]) -> NDArray:
        return cv2.warpAffine(pixels, matrix, wh, borderValue=self.plan.spec.fill)

    def regularization(self, step: int) -> float:
        """Returns how much to do against overfitting, from 0 to 1."""
        return 0

    def observe(self, predictions: Predictions, batch: Batch) -> None:  # noqa: B027
        """Receives what the network made of a batch."""

    @abstractmethod
    def _draw(
        self, rng: np.random.Generator, step: int, progress: float, memory: NDArray
    ) -> Batch: ...
