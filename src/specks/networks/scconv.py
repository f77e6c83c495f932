"""SCConv: spatial and channel reconstruction convolution (Li, Wen and He, 2023)."""

import torch
from torch import Tensor, nn

from specks.networks.blocks import Residual


class SpatialReconstruction(nn.Module):
    """Parts informative from redundant values by GroupNorm's scales, then crosses the halves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.half_width = width // 2
        self.norm = nn.GroupNorm(4, width)

    def forward(self, x: Tensor) -> Tensor:
        importance = (self.norm.weight / self.norm.weight.sum())[:, None, None]
        logit = self.norm(x) * importance
        redundant = x * logit.sigmoid() * (logit <= 0)
        informative = x * (logit > 0) + redundant
        half = self.half_width
        return informative + torch.cat([redundant[:, half:], redundant[:, :half]], 1)


class ChannelReconstruction(nn.Module):
    """Splits the channels, transforms one part richly and one cheaply, and fuses them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.half_width = half = width // 2
        squeezed = half // 2
        self.squeeze_rich = nn.Conv2d(half, squeezed, 1, bias=False)
        self.squeeze_cheap = nn.Conv2d(half, squeezed, 1, bias=False)
        self.groupwise = nn.Conv2d(squeezed, width, 3, padding=1, groups=2)
        self.pointwise = nn.Conv2d(squeezed, width, 1, bias=False)
        self.extend = nn.Conv2d(squeezed, width - squeezed, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        rich = self.squeeze_rich(x[:, : self.half_width])
        rich = self.groupwise(rich) + self.pointwise(rich)
        cheap = self.squeeze_cheap(x[:, self.half_width :])
        cheap = torch.cat([self.extend(cheap), cheap], 1)
        # A softmax over two pooled values is the sigmoid of their difference.
        difference = rich - cheap
        return cheap + difference * difference.mean((2, 3), keepdim=True).sigmoid()


def scconv(width: int) -> nn.Module:
    """With the shortcut of the bottleneck that it replaces."""
    return Residual(SpatialReconstruction(width), ChannelReconstruction(width))
