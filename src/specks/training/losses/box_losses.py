"""Losses between predicted and true boxes, each (n, 4) as x1, y1, x2, y2."""

import math
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor, nn

BoxLoss = Literal["ciou", "eiou", "mpdiou", "shape-iou", "wiou-v1", "wiou-v2", "wiou-v3"]

_EPSILON = 1e-7
_WISE_ALPHA, _WISE_DELTA, _WISE_GAMMA = 1.9, 3.0, 0.5
_WISE_MOMENTUM = 0.01


class Overlap:
    """The terms that the IoU losses share. Each pair is x and y."""

    def __init__(self, found: Tensor, true: Tensor) -> None:
        found_low, found_high, true_low, true_high = *found.chunk(2, 1), *true.chunk(2, 1)
        self.found_wh, self.true_wh = (found_high - found_low).clamp(min=0), true_high - true_low
        shared_wh = (
            torch.minimum(found_high, true_high) - torch.maximum(found_low, true_low)
        ).clamp(min=0)
        shared = _area(shared_wh)
        self.union = _area(self.found_wh) + _area(self.true_wh) - shared + _EPSILON
        self.iou = shared / self.union
        self._found, self._true = found, true

    @cached_property
    def hull_wh(self) -> Tensor:
        found, true = self._found, self._true
        return found[:, 2:].maximum(true[:, 2:]) - found[:, :2].minimum(true[:, :2])

    @cached_property
    def _corner_errors(self) -> Tensor:
        return self._found - self._true

    @property
    def centre_errors(self) -> Tensor:
        """Squared."""
        return ((self._corner_errors[:, :2] + self._corner_errors[:, 2:]) / 2).square()

    @property
    def hull_diagonal(self) -> Tensor:
        """Squared."""
        return self.hull_wh.square().sum(1) + _EPSILON

    def giou_loss(self) -> Tensor:
        return 2 - self.iou - self.union / (_area(self.hull_wh) + _EPSILON)

    def diou_loss(self) -> Tensor:
        return 1 - self.iou + self.centre_errors.sum(1) / self.hull_diagonal

    def ciou_loss(self) -> Tensor:
        true, found = (
            torch.atan(wh[:, 0] / (wh[:, 1] + _EPSILON)) for wh in (self.true_wh, self.found_wh)
        )
        aspect = 4 / math.pi**2 * (true - found).square()
        return self.diou_loss() + aspect * (aspect / (1 - self.iou + aspect + _EPSILON)).detach()

    def eiou_loss(self) -> Tensor:
        side_errors = ((self.found_wh - self.true_wh) / (self.hull_wh + _EPSILON)).square()
        return self.diou_loss() + side_errors.sum(1)

    def mpdiou_loss(self, image_wh: tuple[int, int]) -> Tensor:
        return 1 - self.iou + self._corner_errors.square().sum(1) / math.hypot(*image_wh) ** 2

    def shape_iou_loss(self, scale: float = 1.0) -> Tensor:
        weights = self.true_wh**scale
        weights = (2 * weights / weights.sum(1, keepdim=True)).flip(1)  # x by height, y by width
        distance = (weights * self.centre_errors).sum(1) / self.hull_diagonal
        mismatch = (
            weights
            * (self.found_wh - self.true_wh).abs()
            / torch.maximum(self.found_wh, self.true_wh)
        )
        return 1 - self.iou + distance + 0.5 * (1 - torch.exp(-mismatch)).pow(4).sum(1)

    def wiou_loss(self) -> Tensor:
        return torch.exp(self.centre_errors.sum(1) / self.hull_diagonal.detach()) * (1 - self.iou)


def _area(wh: Tensor) -> Tensor:
    return wh[:, 0] * wh[:, 1]


class BoxCriterion(nn.Module):
    """One of the papers' box losses, for each box. Wise-IoU keeps a running mean."""

    mean_iou_loss: Tensor

    def __init__(self, kind: BoxLoss, image_wh: tuple[int, int]) -> None:
        super().__init__()
        self.kind, self.image_wh = kind, image_wh
        self.register_buffer("mean_iou_loss", torch.ones(()))

    def forward(self, found: Tensor, true: Tensor, counts: Tensor) -> Tensor:
        """`counts` is 1 for the boxes that have a part in the running mean, and 0 for the rest."""
        overlap = Overlap(found, true)
        match self.kind:
            case "ciou":
                return overlap.ciou_loss()
            case "eiou":
                return overlap.eiou_loss()
            case "mpdiou":
                return overlap.mpdiou_loss(self.image_wh)
            case "shape-iou":
                return overlap.shape_iou_loss()
            case "wiou-v1":
                return overlap.wiou_loss()
        iou_loss = 1 - overlap.iou.detach()
        outlier = iou_loss / self.mean_iou_loss
        change = ((iou_loss - self.mean_iou_loss) * counts).sum() / counts.sum().clamp(min=1)
        self.mean_iou_loss += _WISE_MOMENTUM * change
        if self.kind == "wiou-v2":
            return outlier**_WISE_GAMMA * overlap.wiou_loss()
        return (
            outlier / (_WISE_DELTA * _WISE_ALPHA ** (outlier - _WISE_DELTA)) * overlap.wiou_loss()
        )
