"""YOLOv8's loss."""

import torch
from torch import Tensor
from torch.nn import functional

from specks.networks.base import Network
from specks.networks.yolo import BINS
from specks.training.losses.assignment import Grid, Targets
from specks.training.losses.base import Loss
from specks.training.losses.box_losses import BoxCriterion, BoxLoss
from specks.training.losses.task_alignment import assign_task_aligned


class YoloLoss(Loss):
    """Cross-entropy on task-aligned targets, a box loss, and the distribution focal loss."""

    def __init__(self, network: Network, image_wh: tuple[int, int], box_loss: BoxLoss) -> None:
        super().__init__(network)
        self.criterion = BoxCriterion(box_loss, image_wh)

    def total(
        self, grid: Grid, logits: Tensor, box_values: Tensor, targets: Targets, counts: Tensor
    ) -> Tensor:
        with torch.no_grad():
            everywhere = self.distances(box_values.transpose(1, 2))
            box, cell, quality = assign_task_aligned(grid, targets, logits, everywhere)
        place, true = targets.image[box] * len(grid.strides) + cell, targets.xyxy[box]
        quality = quality * targets.certainty[box]
        wanted, is_positive = logits.new_zeros(logits.shape), (quality > 0).float()
        answer = place * self.classes + targets.class_id[box]
        wanted.view(-1).scatter_reduce_(0, answer, quality, "amax")
        counts.view(-1).scatter_reduce_(0, place, is_positive, "amax")
        classified = functional.binary_cross_entropy_with_logits(
            logits, wanted, counts[..., None], reduction="sum"
        )
        bins = box_values.flatten(0, 1).index_select(0, place)
        located = self.criterion(grid.boxes(cell, self.distances(bins)), true, is_positive)
        spread = distribution_focal_loss(bins.view(-1, 4, BINS), grid.distances(cell, true))
        total = 0.5 * classified + ((7.5 * located + 1.5 * spread) * quality).sum()
        return total / quality.sum().clamp(min=1)


def distribution_focal_loss(bins: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy of (n, 4, BINS) logits against the two bins around each (n, 4) distance."""
    places = torch.arange(BINS, device=bins.device)
    wanted = (1 - (distances.clamp(0, BINS - 1)[..., None] - places).abs()).clamp(min=0)
    return -(wanted * bins.log_softmax(2)).sum(2).mean(1)
