"""speck's loss."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from specks.networks.base import Network
from specks.settings import StrictModel
from specks.training.losses.assignment import Grid, Targets, assign_by_centre
from specks.training.losses.base import Loss
from specks.training.losses.box_losses import Overlap


class FocalLossSettings(StrictModel):
    background_weight: PositiveFloat = 4.0  # Crops show far less background than frames do.
    plain_side_px: PositiveFloat = 20  # A smaller box's IoU is mostly noise, and counts for less.
    least_focus: NonNegativeFloat = 0.25  # Without it, confidences stop well short of their target.


class SpeckLoss(Loss):
    """Quality focal loss (Li et al., 2020), and GIoU with an L1 term for boxes that miss."""

    def __init__(
        self, network: Network, settings: FocalLossSettings, painted_class: int | None = None
    ) -> None:
        super().__init__(network)
        self._settings, self._painted_class = settings, painted_class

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
        counts *= self._settings.background_weight
        wanted = torch.zeros_like(logits)
        certainty = targets.certainty[box]
        class_id, quality = targets.class_id[box], 0.3 + 0.7 * overlap.iou.detach()
        if self._painted_class is not None:  # A defect is no less sure for having vague bounds.
            quality[class_id == self._painted_class] = 1
        wanted[image, cell, class_id] = quality * certainty
        # Every object weighs about the same, however many cells it has.
        weight = torch.bincount(box)[box].float() ** -0.5
        counts[image, cell] = weight / weight.mean()
        focal = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        focus = (logits.sigmoid() - wanted).square() + self._settings.least_focus * (wanted > 0)
        focal = focal * focus * counts[..., None]
        errors = (distances - grid.distances(cell, true)).abs().mean(1)
        trust = (overlap.true_wh.mean(1) / self._settings.plain_side_px).clamp(0.5, 2) * certainty
        located = ((overlap.giou_loss() + 0.25 * errors) * counts[image, cell] * trust).sum()
        return (focal.sum() + located) / max(len(box), len(logits))
