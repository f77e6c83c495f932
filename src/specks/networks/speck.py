"""speck: the default detector, shaped for CPU time.

Only plain convolutions with ReLU, which run near a CPU's peak, and nothing at a stride under 4,
where time goes into moving memory. Heads, depth and the levels of the image pyramid follow the
sizes of the labelled objects.
"""

import math
from itertools import cycle, pairwise
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from specks.networks.base import Network
from specks.networks.blocks import Conv, Residual, upsample
from specks.runtime import outline_codes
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
    pyramid_levels: int = Field(default=1, ge=1, le=8)
    stem: Stem = "wide"  # the first convolution, to stride 4
    detail: bool = False  # one more convolution at stride 4
    depth: int = Field(default=2, ge=1, le=6)  # convolutions within stride 16
    width: int = Field(default=1, ge=1, le=4)  # times the channels, as for a teacher
    outlines: bool = False  # whether each cell also gives the code of its object's outline

    @property
    def multiple(self) -> int:
        return max(16, *self.strides)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> Conv:
    return Conv(inputs, outputs, kernel, stride, activation=nn.ReLU)


def _last_layer(inputs: int, classes: int, outputs: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 1)
    with torch.no_grad():
        layer.weight.normal_(0, 0.01)
        bias = layer.get_parameter("bias").zero_()
        bias[:classes], bias[classes : classes + 4] = math.log(_PRIOR / (1 - _PRIOR)), 1.5
    return layer


def _corrected(last: Any, correction: Any, x: Tensor) -> Tensor:
    if torch.onnx.is_in_onnx_export():  # The sums fold into constants, and leave one layer.
        return functional.conv2d(x, last.weight + correction.weight, last.bias + correction.bias)
    return last(x) + correction(x)


class Speck(Network):
    def __init__(self, options: SpeckOptions, *, classes: int, channels: int) -> None:
        super().__init__()
        self.classes, self.strides = classes, tuple(sorted(set(options.strides)))
        first, kernel, padding = _STEMS[options.stem]
        width = {stride: options.width * own for stride, own in ({4: first} | _WIDTHS).items()}
        self.widths = width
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
        outputs = classes + 4 + options.outlines * outline_codes.SIZE
        for stride in self.strides:
            last = _last_layer(width[stride], classes, outputs)
            self.heads[str(stride)] = nn.Sequential(_conv(width[stride], width[stride], 3), last)
        # A class's look may depend on its size, so each coarser level corrects the shared head.
        self.pyramid_levels, self.corrections = options.pyramid_levels, nn.ModuleDict()
        for level, stride in self.outputs[len(self.strides) :]:
            self.corrections[f"{level}-{stride}"] = nn.Conv2d(width[stride], outputs, 1)
        for weights in self.corrections.parameters():
            nn.init.zeros_(weights)
        self.receptive_radius = (
            sum(stride * (depth[stride] + 1) for stride in levels) + options.multiple
        )

    def class_layers(self) -> list[nn.Conv2d]:
        return [*(head[-1] for head in self.heads.values()), *self.corrections.values()]  # type: ignore[index, list-item]

    def features(self, x: Tensor) -> dict[str, Tensor]:
        """Returns the body's maps by their stride, with the coarsest last."""
        return {stride: (x := stage(x)) for stride, stage in self.stages.items()}

    def forward(self, x: Tensor) -> list[Tensor]:
        *_, x = (features := self.features(x)).values()
        for stride, lateral in reversed(list(self.laterals.items())):
            features[stride] = x = features[stride] + upsample(lateral(x))
        heads = [(last, first(features[stride])) for stride, (first, last) in self.heads.items()]  # type: ignore[misc, has-type]
        coarser = zip(self.corrections.values(), cycle(heads))
        return [last(x) for last, x in heads] + [_corrected(h[0], own, h[1]) for own, h in coarser]
