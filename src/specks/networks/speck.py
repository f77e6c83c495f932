"""speck: the default detector, shaped for CPU time.

Only plain convolutions with ReLU, which run near a CPU's peak, and nothing at a stride under 4,
where time goes into moving memory. Heads and depth follow the sizes of the labelled objects.
"""

import math
from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from specks.networks.base import Network
from specks.networks.blocks import Conv, Residual, upsample
from specks.settings import StrictModel

Stride = Literal[4, 8, 16, 32, 64]
Stem = Literal["narrow", "wide", "patches"]
# Channels, kernel and padding. In INT8 a kernel costs by the groups of four columns it touches.
_STEMS = {"narrow": (16, 6, 1), "wide": (32, 6, 2), "patches": (32, 4, 0)}
_WIDTHS = {8: 32, 16: 64, 32: 96, 64: 128}
_DEPTHS = {8: 1, 32: 2, 64: 2}
_PRIOR = 0.01  # the confidence that an untrained cell gives


class SpeckOptions(StrictModel):
    strides: tuple[Stride, ...] = Field(default=(8,), min_length=1)  # of the heads
    stem: Stem = "wide"  # the first convolution, to stride 4
    detail: bool = False  # one more convolution at stride 4
    depth: int = Field(default=2, ge=1, le=6)  # convolutions within stride 16
    width: int = Field(default=1, ge=1, le=4)  # times the channels, as for a teacher

    @property
    def multiple(self) -> int:
        return max(16, *self.strides)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> Conv:
    return Conv(inputs, outputs, kernel, stride, activation=nn.ReLU)


class Speck(Network):
    def __init__(self, options: SpeckOptions, *, classes: int, channels: int) -> None:
        super().__init__()
        self.classes, self.strides = classes, tuple(sorted(set(options.strides)))
        first, kernel, padding = _STEMS[options.stem]
        width = {stride: options.width * own for stride, own in ({4: first} | _WIDTHS).items()}
        levels = [stride for stride in width if stride <= options.multiple]
        depth = _DEPTHS | {4: int(options.detail), 16: options.depth}
        # Keyed by stride, so that fine-tuning finds a layer's weights under any choice of heads.
        self.stages, self.laterals, self.heads = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        for stride in levels:
            own = width[stride]
            if stride == 4:
                down = Conv(channels, own, kernel, 4, padding=padding, activation=nn.ReLU)
            else:
                down = _conv(width[stride // 2], own, 3, 2)
            blocks = (Residual(_conv(own, own, 3)) for _ in range(depth[stride]))
            self.stages[str(stride)] = nn.Sequential(down, *blocks)
        for stride, above in pairwise(levels):
            if stride >= self.strides[0]:
                self.laterals[str(stride)] = _conv(width[above], width[stride], 1)
        for stride in self.strides:
            last = nn.Conv2d(width[stride], classes + 4, 1)
            with torch.no_grad():
                last.weight.normal_(0, 0.01)
                last.get_parameter("bias").fill_(1.5)[:classes] = math.log(_PRIOR / (1 - _PRIOR))
            self.heads[str(stride)] = nn.Sequential(_conv(width[stride], width[stride], 3), last)
        self.receptive_radius = (
            sum(stride * (depth[stride] + 1) for stride in levels) + options.multiple
        )

    def class_layers(self) -> list[nn.Conv2d]:
        return [head[-1] for head in self.heads.values()]  # type: ignore[index]

    def forward(self, x: Tensor) -> list[Tensor]:
        features = {stride: (x := stage(x)) for stride, stage in self.stages.items()}
        for stride, lateral in reversed(list(self.laterals.items())):
            features[stride] = x = features[stride] + upsample(lateral(x))
        return [head(features[stride]) for stride, head in self.heads.items()]
