"""Necks. Each maps a list of feature maps, finest first, to a list of the given widths."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from specks.networks.blocks import C2f, Conv, upsample


class PAN(nn.Module):
    """Top-down, then bottom-up, joining by concatenation."""

    def __init__(
        self, inputs: Sequence[int], widths: Sequence[int], *, down: Callable[..., nn.Module]
    ) -> None:
        super().__init__()
        middle = [*widths[:-1], inputs[-1]]
        self.top_down = nn.ModuleList(
            C2f(own + above, width)
            for own, (width, above) in zip(inputs, pairwise(middle), strict=False)
        )
        self.downs = nn.ModuleList(down(width, width, 3, 2) for width in widths[:-1])
        self.bottom_up = nn.ModuleList(
            C2f(below + own, width)
            for own, (below, width) in zip(middle[1:], pairwise(widths), strict=True)
        )

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        x = list(features)
        for level in reversed(range(len(x) - 1)):
            x[level] = self.top_down[level](torch.cat([upsample(x[level + 1]), x[level]], 1))
        for level, (down, node) in enumerate(zip(self.downs, self.bottom_up, strict=True), 1):
            x[level] = node(torch.cat([down(x[level - 1]), x[level]], 1))
        return x


class WeightedSum(nn.Module):
    """BiFPN's fast normalised fusion."""

    def __init__(self, count: int, epsilon: float = 1e-3) -> None:
        super().__init__()
        self.weights, self.epsilon = nn.Parameter(torch.ones(count)), epsilon

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = self.weights.relu()
        weights = weights / (weights.sum() + self.epsilon)
        total = weights[0] * inputs[0]
        for index in range(1, len(inputs)):
            total = total + weights[index] * inputs[index]
        return total


def _to_width(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else Conv(inputs, outputs)


class BiFPN(nn.Module):
    """Top-down, then bottom-up, by weighted sums. Middle levels also get their own input."""

    def __init__(
        self, inputs: Sequence[int], widths: Sequence[int], *, down: Callable[..., nn.Module]
    ) -> None:
        super().__init__()
        self.enter = nn.ModuleList(map(_to_width, inputs, widths, strict=False))
        self.ups = nn.ModuleList(map(_to_width, widths[1:], widths, strict=False))
        self.downs = nn.ModuleList(
            nn.Sequential(down(below, below, 3, 2), _to_width(below, own))
            for below, own in pairwise(widths)
        )
        self.top_down_sums = nn.ModuleList(WeightedSum(2) for _ in widths[:-1])
        self.bottom_up_sums = nn.ModuleList(
            [*(WeightedSum(3) for _ in widths[1:-1]), WeightedSum(2)]
        )
        self.top_down = nn.ModuleList(C2f(width, width) for width in widths[:-1])
        self.bottom_up = nn.ModuleList(C2f(width, width) for width in widths[1:])

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        entered = [enter(feature) for enter, feature in zip(self.enter, features, strict=True)]
        x, top = list(entered), len(features) - 1
        for level in reversed(range(top)):
            above = upsample(self.ups[level](x[level + 1]))
            x[level] = self.top_down[level](self.top_down_sums[level](entered[level], above))
        for below in range(top):
            own = [entered[below + 1], x[below + 1]] if below + 1 < top else [entered[top]]
            fused = self.bottom_up_sums[below](*own, self.downs[below](x[below]))
            x[below + 1] = self.bottom_up[below](fused)
        return x
