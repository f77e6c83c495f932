"""What a sampler hands to a training step."""

from abc import ABC, abstractmethod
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


class Batch(NamedTuple):
    pixels: Tensor  # (B, H, W, C), as shares of white
    targets: Targets

    def to(self, device: torch.device) -> "Batch":
        return Batch(
            self.pixels.to(device), Targets(*(column.to(device) for column in self.targets))
        )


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
        self.memory = np.empty((0, 3))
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

    def batch(self, step: int, progress: float) -> Batch:
        self.load_frames(step)
        return self._draw(np.random.default_rng([self.plan.seed, step, self._rank]), step, progress)

    def _batch_of(
        self, pixels: NDArray, image: NDArray, xyxy: NDArray, box: NDArray, ignored: NDArray
    ) -> Batch:
        """`box` gives each box's row in the sampler's table."""
        columns = (
            image.astype(np.int64),
            xyxy.astype(np.float32),
            self.class_id[box].astype(np.int64),
            ignored,
            self.certainty[box].astype(np.float32),
        )
        return Batch(torch.from_numpy(pixels), Targets(*map(torch.from_numpy, columns)))

    def warp(self, pixels: NDArray, matrix: NDArray, wh: tuple[int, int]) -> NDArray:
        return cv2.warpAffine(pixels, matrix, wh, borderValue=self.plan.spec.fill)

    def regularization(self, step: int) -> float:
        """Returns how much to do against overfitting, from 0 to 1."""
        return 0

    def observe(self, predictions: Predictions, targets: Targets) -> None:  # noqa: B027
        """Receives what the network made of the last batch."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator, step: int, progress: float) -> Batch: ...
