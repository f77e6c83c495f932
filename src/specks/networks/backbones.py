"""Backbones. Each maps images to features at strides 4, 8, 16 and 32, and has their `widths`."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, cast

from torch import Tensor, nn

from specks.errors import SpecksError
from specks.networks.blocks import C2f, Conv
from specks.networks.hub import limit_hub_timeout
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
    """Gives the timm model's maps that `indices` name, or its usual ones for None.

    With `imagenet` it has its published weights: from the hub, or from the `file` in `local`.
    """

    def __init__(
        self,
        name: str,
        channels: int,
        *,
        indices: tuple[int, ...] | None = (1, 2, 3, 4),
        imagenet: bool = False,
        local: dict[str, Any] | None = None,
    ) -> None:
        import timm

        super().__init__()
        name = TIMM_NAMES.get(name, name)
        if imagenet and not local:
            log.info("fetching timm/%s from Hugging Face, unless it is cached", name)
            limit_hub_timeout()
        try:
            self.model: Any = timm.create_model(
                name,
                imagenet,
                pretrained_cfg_overlay=local,
                in_chans=channels,
                features_only=True,
                out_indices=indices,
            )
        except Exception as error:  # The hub's client has many kinds of error.
            if not imagenet:
                raise
            source = local["file"] if local else "Hugging Face"
            raise SpecksError(f"cannot get the weights of {name} from {source}: {error}") from error
        info = cast("timm.models.FeatureInfo", self.model.feature_info)
        self.widths, self.strides = tuple(info.channels()), tuple(info.reduction())

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.model(x)
