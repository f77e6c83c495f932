"""YOLOv8's assignment of cells to boxes (Feng et al., 2021).

No tensor's shape depends on the network's answers, so a GPU is never asked to wait.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from specks.training.losses.assignment import Grid, Targets
from specks.training.losses.box_losses import Overlap

_TOP_CELLS, _SCORE_POWER, _IOU_POWER = 10, 0.5, 6
_PAIRS_AT_ONCE = 4_000_000  # of a box and a cell


class Claims(NamedTuple):
    """Every box claims ten cells. A claim that fails has a quality of 0."""

    box: Tensor
    cell: Tensor
    quality: Tensor  # the confidence that the cell should give


def _best_cells(
    grid: Grid, found: Tensor, logits: Tensor, image: Tensor, xyxy: Tensor, class_id: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each box's best cells, their alignment and their IoU. Outside it, alignment is -1."""
    iou = Overlap(found[image], xyxy[..., None]).iou
    alignment = logits[image, :, class_id].sigmoid() ** _SCORE_POWER * iou**_IOU_POWER
    alignment, cell = alignment.masked_fill_(~grid.inside(xyxy, 2), -1).topk(_TOP_CELLS)
    return cell, alignment, iou.gather(1, cell)


def assign_task_aligned(grid: Grid, targets: Targets, logits: Tensor, distances: Tensor) -> Claims:
    """A box takes the ten cells in it that predict both its class and its extent best.

    `logits` is (B, A, classes) and `distances` is (B, 4, A).
    """
    centres, pixels, cells = grid.centres.T, distances * grid.strides, len(grid.strides)
    found = torch.cat([centres - pixels[:, :2], centres + pixels[:, 2:]], 1)
    columns = targets.image, targets.xyxy, targets.class_id
    parts = zip(*(own.split(max(_PAIRS_AT_ONCE // cells, 1)) for own in columns), strict=True)
    best = [_best_cells(grid, found, logits, *part) for part in parts]
    cell, alignment, iou = map(torch.cat, zip(*best, strict=True))

    # A cell goes to the box that it overlaps most. The claims' numbers break ties.
    is_open = (alignment >= 0) & ~targets.ignored[:, None]
    number = torch.arange(cell.numel(), device=cell.device).view_as(cell)
    rank = ((iou * 2**24).long() * cell.numel() + number).masked_fill_(~is_open, -1)
    place = targets.image[:, None] * cells + cell
    top = rank.new_zeros(len(logits) * cells)
    won = top.scatter_reduce_(0, place.flatten(), rank.flatten(), "amax")[place] == rank

    alignment, iou = alignment.clamp(min=0) * won, iou * won
    quality = alignment / alignment.amax(1, True).clamp(min=1e-35) * iou.amax(1, True)
    return Claims(number.flatten() // _TOP_CELLS, cell.flatten(), quality.flatten())
