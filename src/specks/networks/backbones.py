"""Backbones. Each maps images to features at strides 4, 8, 16 and 32, and has their `widths`."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn

from specks.errors import SpecksError
from specks.networks.blocks import C2f, Conv
from specks.progress import log

TIMM_NAMES = {"mobilenetv3": "mobilenetv3_small_050", "ghostnetv2": "ghostnetv2_100"}


class Backbone(nn.Module):
    def __init__(self, stages: list[nn.Module], widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stages, self.widths = nn.ModuleList(stages), widths

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.stages]


def csp(
    channels: int, *, down: Callable[..., nn.Module], unit: Callable[[int], nn.Module]
) -> Backbone:
    """YOLOv8n's backbone, with a choice of downsampling convolution and C2f unit."""
    widths = 16, 32, 64, 128, 256
    stages = [
        nn.Sequential(down(inputs, outputs, 3, 2), C2f(outputs, outputs, depth, unit))
        for (inputs, outputs), depth in zip(pairwise(widths), (1, 2, 2, 1), strict=True)
    ]
    stages[0].insert(0, Conv(channels, widths[0], 3, 2))
    return Backbone(list(stages), widths[1:])


def shufflenetv2(channels: int) -> Backbone:
    from torchvision.models import shufflenet_v2_x1_0

    model = shufflenet_v2_x1_0()
    stem = nn.Sequential(Conv(channels, 24, 3, 2, activation=nn.ReLU), model.maxpool)
    return Backbone([stem, model.stage2, model.stage3, model.stage4], (24, 116, 232, 464))


class TimmBackbone(nn.Module):
    def __init__(self, name: str, channels: int, *, imagenet: bool = False) -> None:
        import timm

        super().__init__()
        if imagenet:
            log.info("fetching timm/%s from Hugging Face, unless it is cached", TIMM_NAMES[name])
        try:
            self.model = timm.create_model(
                TIMM_NAMES[name],
                imagenet,
                in_chans=channels,
                features_only=True,
                out_indices=(1, 2, 3, 4),
            )
        except Exception as error:  # the hub's client has many kinds of error
            raise SpecksError(
                f"cannot get timm's weights for {TIMM_NAMES[name]}: {error}"
            ) from error
        self.widths = tuple(self.model.feature_info.channels())  # type: ignore[operator, union-attr]

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.model(x)
