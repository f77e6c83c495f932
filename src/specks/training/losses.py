"""The training loss of each kind of network."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from specks.networks.base import Network
from specks.networks.speck import SpeckOptions
from specks.networks.yolo import BINS, BoxLoss
from specks.training.assignment import Grid, assign_by_centre, assign_task_aligned, grid_for
from specks.training.batches import Targets
from specks.training.box_losses import BoxCriterion, Overlap
from specks.training.plan import Plan

_BACKGROUND_WEIGHT = 4.0  # crops show far less background for each object than frames do
_MISTAKE_LOGIT = -1.0  # a confidence of 0.27
_MISSED_LOGIT = -0.5  # 0.38
_MOST_MISSED = 0.05  # where more are missed, many are wrong labels, and revisiting them does harm
_PLAIN_SIDE_PX = 20  # a smaller box's IoU is mostly the labeller's noise, and counts for less
_LEAST_FOCUS = 0.25  # on objects, or their confidence would stop rising well short of its target


class Outcome(NamedTuple):
    loss: Tensor
    mistakes: tuple[Tensor, Tensor]  # image and point of each surest false alarm, and each miss


def _mistakes(
    grid: Grid, logits: Tensor, targets: Targets, box: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """`box` and `cell` pair each box with the cells inside it."""
    image, outside = targets.image[box], logits.amax(2)
    outside[image, cell] = -torch.inf
    surest, place = outside.max(1)
    alarmed = (surest > _MISTAKE_LOGIT).nonzero()[:, 0]
    own = torch.full_like(targets.certainty, -torch.inf)
    own.scatter_reduce_(0, box, logits[image, cell, targets.class_id[box]], "amax")
    is_sure = ~targets.ignored & (targets.certainty > 0.9)
    missed = is_sure & (own < _MISSED_LOGIT)
    missed &= missed.sum() <= _MOST_MISSED * is_sure.sum()
    xyxy = targets.xyxy[missed]
    points = torch.cat([grid.centres[place[alarmed]], (xyxy[:, :2] + xyxy[:, 2:]) / 2])
    return torch.cat([alarmed, targets.image[missed]]), points


class Loss(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.classes, self.strides = network.classes, network.strides
        self.distances = network.distances

    def forward(self, maps: list[Tensor], targets: Targets) -> Outcome:
        cells = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1).float()
        logits, box_values = cells[..., : self.classes], cells[..., self.classes :]
        height, width = (side * self.strides[0] for side in maps[0].shape[2:])
        grid = grid_for((width, height), self.strides, cells.device)
        box, cell = grid.inside(targets.xyxy).nonzero(as_tuple=True)
        counts, ignored = cells.new_ones(cells.shape[:2]), targets.ignored[box]
        counts[targets.image[box[ignored]], cell[ignored]] = 0
        loss = self.total(grid, logits, box_values, targets, counts)
        return Outcome(loss, _mistakes(grid, logits.detach(), targets, box, cell))

    def total(
        self, grid: Grid, logits: Tensor, box_values: Tensor, targets: Targets, counts: Tensor
    ) -> Tensor:
        """`logits` and `box_values` are (B, A, ...). `counts`, (B, A), is 0 for ignored cells."""
        raise NotImplementedError


class SpeckLoss(Loss):
    """Quality focal loss (Li et al., 2020), and GIoU with an L1 term for boxes that miss."""

    def total(
        self, grid: Grid, logits: Tensor, box_values: Tensor, targets: Targets, counts: Tensor
    ) -> Tensor:
        box, cell = assign_by_centre(grid, targets)
        image, true, distances = (
            targets.image[box],
            targets.xyxy[box],
            box_values[targets.image[box], cell],
        )
        overlap = Overlap(grid.boxes(cell, distances), true)
        counts *= _BACKGROUND_WEIGHT
        wanted = torch.zeros_like(logits)
        certainty = targets.certainty[box]
        wanted[image, cell, targets.class_id[box]] = (0.3 + 0.7 * overlap.iou.detach()) * certainty
        # Every object weighs about the same, however many cells it has.
        weight = torch.bincount(box)[box].float() ** -0.5
        counts[image, cell] = weight / weight.mean()
        focal = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        focus = (logits.sigmoid() - wanted).square() + _LEAST_FOCUS * (wanted > 0)
        focal = focal * focus * counts[..., None]
        errors = (distances - grid.distances(cell, true)).abs().mean(1)
        trust = (overlap.true_wh.mean(1) / _PLAIN_SIDE_PX).clamp(0.5, 2) * certainty
        located = ((overlap.giou_loss() + 0.25 * errors) * counts[image, cell] * trust).sum()
        return (focal.sum() + located) / max(len(box), len(logits))


class YoloLoss(Loss):
    """Cross-entropy on task-aligned targets, a box loss, and the distribution focal loss."""

    def __init__(self, network: Network, image_wh: tuple[int, int], box_loss: BoxLoss) -> None:
        super().__init__(network)
        self.criterion = BoxCriterion(box_loss, image_wh)

    def total(
        self, grid: Grid, logits: Tensor, box_values: Tensor, targets: Targets, counts: Tensor
    ) -> Tensor:
        with torch.no_grad():
            everywhere = self.distances(box_values.flatten(0, 1)).view(*logits.shape[:2], 4)
            box, cell, quality = assign_task_aligned(grid, targets, logits, everywhere)
        image, true = targets.image[box], targets.xyxy[box]
        quality = quality * targets.certainty[box]
        wanted = torch.zeros_like(logits)
        wanted[image, cell, targets.class_id[box]] = quality
        counts[image, cell] = 1
        classified = functional.binary_cross_entropy_with_logits(
            logits, wanted, counts[..., None], reduction="sum"
        )
        bins = box_values[image, cell]
        located = self.criterion(grid.boxes(cell, self.distances(bins)), true)
        spread = distribution_focal_loss(bins.view(-1, 4, BINS), grid.distances(cell, true))
        total = 0.5 * classified + ((7.5 * located + 1.5 * spread) * quality).sum()
        return total / quality.sum().clamp(min=1)


def distribution_focal_loss(bins: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy of (n, 4, BINS) logits against the two bins around each (n, 4) distance."""
    places = torch.arange(BINS, device=bins.device)
    wanted = (1 - (distances.clamp(0, BINS - 1)[..., None] - places).abs()).clamp(min=0)
    return -(wanted * bins.log_softmax(2)).sum(2).mean(1)


def loss_for(plan: Plan, network: Network) -> Loss:
    if isinstance(plan.options, SpeckOptions):
        return SpeckLoss(network)
    return YoloLoss(network, plan.input_wh, plan.options.box_loss)
