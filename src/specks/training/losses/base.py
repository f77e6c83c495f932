"""What the losses of all detectors share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from specks.networks.base import Network
from specks.training.losses.assignment import Grid, Targets, grid_for


class Predictions(NamedTuple):
    """A batch's output maps, as one row of A cells for each picture."""

    grid: Grid
    logits: Tensor  # (B, A, classes)
    box_values: Tensor  # (B, A, ...)
    inside: Tensor  # (n, A): whether a cell lies inside a target


class Loss(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.classes, self.strides = network.classes, network.strides
        self.distances = network.distances

    def forward(self, maps: list[Tensor], targets: Targets) -> tuple[Tensor, Predictions]:
        cells = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1).float()
        logits, box_values = cells[..., : self.classes], cells[..., self.classes :]
        height, width = (side * self.strides[0] for side in maps[0].shape[2:])
        grid = grid_for((width, height), self.strides, cells.device)
        inside = grid.inside(targets.xyxy)
        is_spared = targets.ignored.clone()
        is_spared[targets.painted] = True  # No part of a painted defect is taught as background.
        ignored = (inside & is_spared[:, None]).float()
        counts = cells.new_ones(cells.shape[:2]).index_add_(0, targets.image, ignored, alpha=-1)
        loss = self.total(grid, logits, box_values, targets, counts.clamp_(min=0))
        return loss, Predictions(grid, logits, box_values, inside)

    def total(
        self, grid: Grid, logits: Tensor, box_values: Tensor, targets: Targets, counts: Tensor
    ) -> Tensor:
        """`logits` and `box_values` are (B, A, ...). `counts`, (B, A), is 0 for ignored cells."""
        raise NotImplementedError
