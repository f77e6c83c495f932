"""Convolution blocks. All map (B, C, H, W) to (B, C', H', W')."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[..., nn.Module]


class Conv(nn.Sequential):
    """Convolution, batch normalisation, activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        padding: int | None = None,
        activation: Activation = nn.SiLU,
    ) -> None:
        padding = (kernel - stride + 1) // 2 if padding is None else padding
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False),
            nn.BatchNorm2d(outputs),
            activation(inplace=True),
        )


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def upsample(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class GhostConv(nn.Module):
    """Half the channels from a convolution, and half from a cheap depthwise one on those."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.primary = Conv(inputs, half, kernel, stride)
        self.cheap = Conv(half, half, 3, groups=half)

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)
        return torch.cat([primary, self.cheap(primary)], 1)


def bottleneck(width: int) -> nn.Module:
    return nn.Sequential(Conv(width, width, 3), Conv(width, width, 3))


def residual_bottleneck(width: int) -> nn.Module:
    return Residual(bottleneck(width))


class C2f(nn.Module):
    """Splits the channels, runs one half through a chain of units, and joins every stage."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        depth: int = 1,
        unit: Callable[[int], nn.Module] = bottleneck,
    ) -> None:
        super().__init__()
        self.kept = outputs // 2
        self.enter = Conv(inputs, outputs)
        self.units = nn.ModuleList(unit(outputs // 2) for _ in range(depth))
        self.leave = Conv((2 + depth) * (outputs // 2), outputs)

    def forward(self, x: Tensor) -> Tensor:
        stages = [self.enter(x)]
        latest = stages[0][:, self.kept :]
        for unit in self.units:
            stages.append(latest := unit(latest))
        return self.leave(torch.cat(stages, 1))


class SPPF(nn.Module):
    """Max pooling over 5, 9 and 13 cells, as three poolings in a row. With ReLU it is SimSPPF."""

    def __init__(self, inputs: int, outputs: int, activation: Activation = nn.SiLU) -> None:
        super().__init__()
        self.enter = Conv(inputs, outputs // 2, activation=activation)
        self.leave = Conv(2 * outputs, outputs, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        stages = [self.enter(x)]
        for _ in range(3):
            stages.append(functional.max_pool2d(stages[-1], 5, 1, 2))
        return self.leave(torch.cat(stages, 1))
