"""The moving average of a model's weights, which is what a training ships."""

import copy

import torch
from torch import nn

from specks.training.model import Model


class WeightAverage(nn.Module):
    """It looks back over `share` of the steps so far.

    PyTorch's `AveragedModel` copies its count to the device, and so waits for a GPU at each step.
    """

    n_averaged: torch.Tensor

    def __init__(self, model: Model, share: float) -> None:
        super().__init__()
        self.module, self._share = copy.deepcopy(model).requires_grad_(False).eval(), share
        self.register_buffer("n_averaged", torch.tensor(0))
        self._means, self._current = (
            [value for value in own.state_dict().values() if value.is_floating_point()]
            for own in (self.module, model)
        )

    def update(self) -> None:
        torch._foreach_lerp_(
            self._means, self._current, 1 / (1 + self._share * int(self.n_averaged))
        )
        self.n_averaged += 1
