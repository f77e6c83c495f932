"""Attention blocks. Each takes its channel count and keeps the shape (B, C, H, W)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from specks.networks.blocks import Conv, Residual


def _mean(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)


def _mlp(width: int, hidden: int, *, bias: bool = True) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(width, hidden, 1, bias=bias), nn.ReLU(), nn.Conv2d(hidden, width, 1, bias=bias)
    )


class SimAM(nn.Module):
    """Weighs each value by how far it stands out in its channel (Yang et al., 2021)."""

    def __init__(self, width: int, regulariser: float = 1e-4) -> None:
        super().__init__()
        self.regulariser = regulariser

    def forward(self, x: Tensor) -> Tensor:
        deviation = (x - _mean(x)).square()
        return x * (deviation * (0.25 / (_mean(deviation) + self.regulariser)) + 0.5).sigmoid()


class GAM(nn.Module):
    """Global attention mechanism (Liu et al., 2021), with YOLOv8-MeY's 3×3 convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel = _mlp(width, width // 4)
        self.spatial = nn.Sequential(
            Conv(width, width // 4, 3, activation=nn.ReLU),
            Conv(width // 4, width, 3, activation=nn.Identity),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.channel(x).sigmoid()
        return x * self.spatial(x).sigmoid()


class EMA(nn.Module):
    """Efficient multi-scale attention (Ouyang et al., 2023)."""

    def __init__(self, width: int, groups: int = 8) -> None:
        super().__init__()
        self.width, self.group_width = width, width // groups
        self.along = nn.Conv2d(self.group_width, self.group_width, 1)
        self.local = nn.Conv2d(self.group_width, self.group_width, 3, padding=1)
        self.norm = nn.GroupNorm(self.group_width, self.group_width)

    def forward(self, x: Tensor) -> Tensor:
        size = x.shape[2:]
        x = x.reshape(-1, self.group_width, *size)
        rows, columns = (self.along(x.mean(axis, keepdim=True)).sigmoid() for axis in (3, 2))
        wide, local = self.norm(x * rows * columns), self.local(x)
        crossed = _mean(wide).softmax(1) * local + _mean(local).softmax(1) * wide
        return (x * crossed.sum(1, keepdim=True).sigmoid()).reshape(-1, self.width, *size)


class CoordinateAttention(nn.Module):
    """A gate for each row and each column (Hou et al., 2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(width // 32, 8)
        self.shared = Conv(width, hidden, activation=nn.Hardswish)
        self.rows, self.columns = nn.Conv2d(hidden, width, 1), nn.Conv2d(hidden, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        strips = [x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)]
        shared, height = self.shared(torch.cat(strips, 2)), x.shape[2]
        rows = self.rows(shared[:, :, :height]).sigmoid()
        return x * rows * self.columns(shared[:, :, height:]).sigmoid().transpose(2, 3)


class CBAM(nn.Module):
    """Channel gates, then a spatial gate, from means and maxima (Woo et al., 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel = _mlp(width, max(width // 16, 4), bias=False)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.channel(_mean(x)) + self.channel(x.amax((2, 3), keepdim=True))).sigmoid()
        pooled = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * self.spatial(pooled).sigmoid()


class SEAM(nn.Module):
    """Separated and enhancement attention (Yu et al., 2022): channel gains from 1 to e."""

    def __init__(self, width: int) -> None:
        super().__init__()
        depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.mix = nn.Sequential(
            Residual(depthwise, nn.GELU(), nn.BatchNorm2d(width)),
            nn.Conv2d(width, width, 1),
            nn.GELU(),
            nn.BatchNorm2d(width),
        )
        self.gate = _mlp(width, max(width // 16, 4), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(_mean(self.mix(x))).sigmoid().exp()


class ACmix(nn.Module):
    """Window self-attention and a convolution that share their projections (Pan et al., 2022)."""

    def __init__(self, width: int, heads: int = 4, window: int = 7) -> None:
        super().__init__()
        self.heads, self.depth, self.window = heads, width // heads, window
        self.project = nn.Conv2d(width, 3 * width, 1)
        self.offsets = nn.Parameter(torch.zeros(window**2, self.depth, 1, 1))  # relative positions
        self.taps = nn.Conv2d(3 * heads, 9, 1, bias=False)
        self.gather = nn.Conv2d(9 * self.depth, width, 3, padding=1, groups=self.depth, bias=False)
        with torch.no_grad():  # starts as the nine shifts of a 3×3 convolution
            self.gather.weight.copy_(torch.eye(9).view(9, 3, 3))
        self.rates = nn.Parameter(torch.full((2,), 0.5))

    def _shifted(self, x: Tensor) -> list[Tensor]:
        """Views, one for each place in the window. Unfolding would copy `x` 49 times."""
        padded, last = functional.pad(x, [self.window // 2] * 4), self.window - 1
        spans = [slice(start, start - last or None) for start in range(self.window)]
        return [padded[:, :, rows, columns] for rows in spans for columns in spans]

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        projected = self.project(x)
        query, key, value = (
            p.reshape(-1, self.depth, height, width) for p in projected.chunk(3, 1)
        )
        query = query * self.depth**-0.5
        logits = torch.stack([(query * shifted).sum(1) for shifted in self._shifted(key)], 1)
        weights = (logits + functional.conv2d(query, self.offsets)).softmax(1).split(1, 1)
        attended = sum(
            w * shifted for w, shifted in zip(weights, self._shifted(value), strict=True)
        )

        taps = self.taps(projected.reshape(-1, 3 * self.heads, self.depth, height * width))
        convolved = self.gather(taps.transpose(1, 2).reshape(-1, 9 * self.depth, height, width))
        return self.rates[0] * attended.reshape(x.shape) + self.rates[1] * convolved  # type: ignore[union-attr]


BLOCKS = {
    "simam": SimAM,
    "gam": GAM,
    "ema": EMA,
    "ca": CoordinateAttention,
    "cbam": CBAM,
    "seam": SEAM,
    "acmix": ACmix,
}
LOCAL = {"gam", "acmix"}  # the others pool over the whole input
