"""YOLOv8n, and the parts that the three papers swap in."""

from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from specks.networks import attention, backbones
from specks.networks.base import Network
from specks.networks.blocks import SPPF, Conv, GhostConv, residual_bottleneck
from specks.networks.necks import PAN, BiFPN
from specks.networks.scconv import scconv
from specks.settings import StrictModel

BINS = 16  # each distance is a distribution over 0 to 15 strides
# Its true receptive radius is over 400 px, but what lies beyond this has next to no effect.
_PRACTICAL_RADIUS = 320


class YoloOptions(StrictModel):
    """The defaults are YOLOv8n."""

    backbone: Literal["csp", "mobilenetv3", "ghostnetv2", "shufflenetv2"] = "csp"
    imagenet: bool = False  # start the backbone from timm's weights, which are downloaded
    ghost_conv: bool = False  # for the strided convolutions of the CSP backbone and the neck
    scconv: bool = False  # for the bottlenecks of the CSP backbone
    pooling: Literal["sppf", "simsppf"] = "sppf"
    neck: Literal["pan", "bifpn"] = "pan"
    neck_width: int = Field(default=256, ge=32, le=256, multiple_of=32)  # the most at any level
    p2: bool = False
    attention: Literal["none", "simam", "gam", "ema", "ca", "cbam", "seam", "acmix"] = "none"
    attention_at: Literal["all", "finest", "coarsest"] = "all"  # before which heads

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.imagenet and self.backbone not in backbones.TIMM_NAMES:
            raise ValueError(f"only {' and '.join(backbones.TIMM_NAMES)} have ImageNet weights")
        if self.scconv and self.backbone != "csp":
            raise ValueError("scconv goes into the csp backbone only")
        return self

    @property
    def multiple(self) -> int:
        return 32

    @property
    def pools_globally(self) -> bool:
        has_squeeze_excite = self.backbone in backbones.TIMM_NAMES
        return has_squeeze_excite or self.scconv or self.attention not in ("none", *attention.LOCAL)


class DecoupledHead(nn.Module):
    def __init__(self, inputs: int, *, finest: int, classes: int, stride: int) -> None:
        super().__init__()

        def tower(width: int, outputs: int, bias: Tensor) -> nn.Sequential:
            last = nn.Conv2d(width, outputs, 1)
            last.get_parameter("bias").detach().copy_(bias)
            return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3), last)

        prior = torch.tensor(5 / classes / (640 / stride) ** 2)  # five objects in a 640 px frame
        self.classify = tower(max(finest, min(classes, 100)), classes, prior.log())
        # Boxes start three strides wide. Even bins would give fifteen, which small objects barely
        # overlap, and an object's weight in the loss is its IoU.
        self.locate = tower(4 * BINS, 4 * BINS, (1 - torch.arange(BINS) / 2).repeat(4))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.classify(x), self.locate(x)], 1)


class Yolo(Network):
    def __init__(self, options: YoloOptions, *, classes: int, channels: int) -> None:
        super().__init__()
        self.classes = classes
        self.strides = (4, 8, 16, 32) if options.p2 else (8, 16, 32)
        self.receptive_radius = None if options.pools_globally else _PRACTICAL_RADIUS
        self._options, self._channels = options, channels
        down = GhostConv if options.ghost_conv else Conv
        self.backbone: backbones.Backbone | backbones.TimmBackbone
        if options.backbone == "csp":
            unit = scconv if options.scconv else residual_bottleneck
            self.backbone = backbones.csp(channels, down=down, unit=unit)
        elif options.backbone == "shufflenetv2":
            self.backbone = backbones.shufflenetv2(channels)
        else:
            self.backbone = backbones.TimmBackbone(options.backbone, channels)
        widths = [min(8 * stride, options.neck_width) for stride in self.strides]
        *inputs, deepest = self.backbone.widths[-len(widths) :]
        self.pooling = SPPF(deepest, widths[-1], nn.SiLU if options.pooling == "sppf" else nn.ReLU)
        self.neck = (PAN if options.neck == "pan" else BiFPN)(
            [*inputs, widths[-1]], widths, down=down
        )
        attended = {"all": self.strides, "finest": self.strides[:1], "coarsest": self.strides[-1:]}
        block = attention.BLOCKS.get(options.attention, nn.Identity)
        self.attention = nn.ModuleList(
            block(width) if stride in attended[options.attention_at] else nn.Identity()
            for stride, width in zip(self.strides, widths, strict=True)
        )
        self.heads = nn.ModuleList(
            DecoupledHead(width, finest=widths[0], classes=classes, stride=stride)
            for stride, width in zip(self.strides, widths, strict=True)
        )

    def class_layers(self) -> list[nn.Conv2d]:
        return [head.classify[-1] for head in self.heads]  # type: ignore[index, misc]

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return list(self.backbone.parameters()) if self._options.imagenet else []

    def fetch_pretrained(self) -> None:
        if self._options.imagenet:
            fetched = backbones.TimmBackbone(self._options.backbone, self._channels, imagenet=True)
            self.backbone.load_state_dict(fetched.state_dict())

    def distances(self, box_values: Tensor) -> Tensor:
        shape = box_values.shape
        chances = box_values.reshape(shape[0], 4, BINS, *shape[2:]).softmax(2)
        places = torch.arange(BINS, device=chances.device).view(BINS, *[1] * (len(shape) - 2))
        return (chances * places.to(chances.dtype)).sum(2)

    def readout(self, level: Tensor) -> Tensor:
        return torch.cat([level[:, : self.classes], self.distances(level[:, self.classes :])], 1)

    def forward(self, x: Tensor) -> list[Tensor]:
        *features, deepest = self.backbone(x)[-len(self.strides) :]
        features = self.neck([*features, self.pooling(deepest)])
        levels = zip(self.heads, self.attention, features, strict=True)
        return [head(attend(feature)) for head, attend, feature in levels]
