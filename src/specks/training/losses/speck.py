"""speck's loss."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from specks.networks.base import Network
from specks.runtime.outline_codes import LENGTHS, LOG_RADIUS, RIPPLES, SQUARENESS
from specks.settings import StrictModel
from specks.training.losses.assignment import Grid, Targets, assign_by_centre
from specks.training.losses.base import Loss
from specks.training.losses.box_losses import Overlap


class FocalLossSettings(StrictModel):
    background_weight: PositiveFloat = 4.0  # Crops show far less background than frames do.
    plain_side_px: PositiveFloat = 20  # A smaller box's IoU is mostly noise, and counts for less.
    least_focus: NonNegativeFloat = 0.25  # Without it, confidences stop well short of their target.
    outline_weight: PositiveFloat = 2.0


def outline_errors(found: Tensor, true: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """Returns about how far each cell's outline lies from the true one, in the object's radii.

    `found` is in strides from the cell's centre, and `true` in pixels. A vector's error is its
    length, since errors that are summed over x and y would favour some directions.
    """
    lengths = found[:, :LENGTHS] * strides[:, None] - true[:, :LENGTHS]
    lengths = lengths + functional.pad(centres, (0, LENGTHS - 2))
    centre, *others = lengths.unflatten(1, (-1, 2)).norm(dim=2).T
    radius = true[:, LOG_RADIUS].exp().maximum(strides / 2)
    shape = found[:, LOG_RADIUS:] - true[:, LOG_RADIUS:]
    size, squareness = shape[:, 0] + strides.log(), shape[:, SQUARENESS - LOG_RADIUS]
    ripples = shape[:, RIPPLES - LOG_RADIUS :].norm(dim=1)
    return (centre + sum(others) / 2) / radius + size.abs() + 0.15 * squareness.abs() + ripples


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
        image, true = targets.image[box], targets.xyxy[box]
        distances, codes = box_values[image, cell].tensor_split([4], 1)
        overlap = Overlap(grid.boxes(cell, distances), true)
        counts *= self._settings.background_weight
        wanted = torch.zeros_like(logits)
        certainty = targets.certainty[box]
        fit, misshapen = overlap.iou.detach(), torch.zeros_like(certainty)
        if targets.outline is not None:
            own = targets.outline[box]
            misshapen = outline_errors(
                codes, own.nan_to_num(), grid.centres[cell], grid.strides[cell]
            )
            misshapen = misshapen * own[:, 0].isfinite()
            # Where wires cross, a cell may give a blend of both. It must then not be confident.
            fit = fit.minimum((-misshapen.detach() / 2).exp())
        class_id, quality = targets.class_id[box], 0.3 + 0.7 * fit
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
        # The logarithm keeps ragged shapes, which cannot be learned, from drowning out the rest.
        misshapen = self._settings.outline_weight * misshapen.log1p()
        errors = overlap.giou_loss() + 0.25 * errors + misshapen
        located = (errors * counts[image, cell] * trust).sum()
        return (focal.sum() + located) / max(len(box), len(logits))
