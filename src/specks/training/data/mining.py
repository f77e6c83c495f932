"""Finding a batch's mistakes, so that training can revisit them."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from specks.training.losses.assignment import Targets
from specks.training.losses.base import Predictions

if TYPE_CHECKING:
    from specks.training.recipes.crops import CropRecipe


@torch.no_grad()
def find_mistakes(
    predictions: Predictions, targets: Targets, recipe: CropRecipe
) -> tuple[Tensor, Tensor]:
    """Returns the picture and the point of each picture's surest false alarm, and of each miss."""
    grid, logits, _, inside = predictions
    box, cell = inside.nonzero(as_tuple=True)
    image, outside = targets.image[box], logits.amax(2)
    outside[image, cell] = -torch.inf
    surest, place = outside.max(1)
    alarmed = (surest > recipe.false_alarm_logit).nonzero()[:, 0]
    own = torch.full_like(targets.certainty, -torch.inf)
    own.scatter_reduce_(0, box, logits[image, cell, targets.class_id[box]], "amax")
    is_sure = ~targets.ignored & (targets.certainty > 0.9)
    missed = is_sure & (own < recipe.missed_logit)
    missed &= missed.sum() <= recipe.most_missed * is_sure.sum()
    xyxy = targets.xyxy[missed]
    points = torch.cat([grid.centres[place[alarmed]], (xyxy[:, :2] + xyxy[:, 2:]) / 2])
    return torch.cat([alarmed, targets.image[missed]]), points
