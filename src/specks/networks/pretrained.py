"""speck's neck and heads on a pretrained timm backbone."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from specks.errors import FileError, SpecksError, wrap_file_errors
from specks.files import read_text
from specks.networks.backbones import TimmBackbone
from specks.networks.blocks import Conv
from specks.networks.speck import Speck, SpeckOptions

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_PROBE_PX = 1024  # A backbone that sees this far counts as seeing everything.
_MOST_RADIUS = 512  # Pixels further away hardly count, and tiles could not overlap by so much.


class PretrainedOptions(SpeckOptions):
    pretrained: str = "resnet18.a1_in1k"  # a timm name or a folder, as the user gave it
    backbone: str = ""  # Its timm name is stored, so that a trained model needs no folder.
    width: int = Field(default=2, ge=1, le=4)
    # The backbone replaces the layers that these three shape.
    stem: Literal["wide"] = "wide"
    detail: Literal[False] = False
    depth: Literal[2] = 2

    @property
    def timm_name(self) -> str:
        return self.backbone or _published(self.pretrained)[0]


def _published(pretrained: str) -> tuple[str, dict[str, Any]]:
    """Returns timm's name for the backbone and, for a folder, what timm needs to load it."""
    import timm

    folder = Path(pretrained)
    if not folder.exists():
        name = pretrained.removeprefix("timm/")
        if name not in (*timm.list_models(), *timm.list_pretrained()):
            raise SpecksError(
                f"{pretrained} is neither a folder nor the name of a timm model, such as "
                "resnet18.a1_in1k; https://huggingface.co/timm lists them"
            )
        return name, {}
    wanted = f"a folder with the {_CONFIG} and {_WEIGHTS} of a timm model"
    if not ((folder / _CONFIG).is_file() and (folder / _WEIGHTS).is_file()):
        raise FileError(folder, f"is not {wanted}")
    with wrap_file_errors(folder, f"is not {wanted}", ValueError, KeyError, TypeError):
        config = json.loads(read_text(folder / _CONFIG, 10))
        name, own = str(config["architecture"]), config.get("pretrained_cfg", config)
        if not timm.is_model(name):
            raise ValueError(f"timm has no {name}")
        return name, {"file": str(folder / _WEIGHTS), "mean": own["mean"], "std": own["std"]}


class Layout(NamedTuple):
    """What a backbone gives, up to some stride."""

    indices: dict[int, int]  # of timm's feature maps, by their stride
    receptive_radius: int | None
    unused: frozenset[str]  # These parameters come after the last map.


@cache
def layout_of(name: str, top_stride: int) -> Layout:
    """Tries the backbone on a strip, and refuses one that cannot serve a detector."""
    try:
        # Whether this is cached must not change the random weights of a seeded run.
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            strides = TimmBackbone(name, 3, indices=None).strides
            indices = {s: index for index, s in enumerate(strides) if 4 <= s <= top_stride}
            if not {8, 16} <= indices.keys():
                raise ValueError(f"its maps are at strides {', '.join(map(str, strides))}")
            backbone = TimmBackbone(name, 3, indices=tuple(indices.values())).eval()
            # NaN spreads to every cell that sees the first columns, whatever the weights are.
            strip = torch.zeros(1, 3, top_stride, _PROBE_PX)
            strip[..., :top_stride] = torch.nan
            maps = backbone(strip)
            for stride, width, own in zip(indices, backbone.widths, maps, strict=True):
                if own.shape != (1, width, top_stride // stride, _PROBE_PX // stride):
                    raise ValueError(f"its map at stride {stride} has another shape")
            torch.stack([own.sum() for own in maps]).sum().backward()
    except Exception as error:  # Each of timm's models fails in its own way.
        raise SpecksError(
            f"{name} cannot serve as a backbone ({error}). It must take any size of image and give "
            "maps at strides 8 and 16, as ResNet, ConvNeXt and EfficientNet do"
        ) from error
    reached = maps[-1].isnan().flatten(0, 2).any(0)
    radius = None if reached.all() else int(reached.sum()) * max(indices)
    unused = frozenset(key for key, own in backbone.named_parameters() if own.grad is None)
    return Layout(indices, radius, unused)


class PretrainedSpeck(Speck):
    mean: Tensor  # This pair is the backbone's own normalisation.
    std: Tensor

    def __init__(self, options: PretrainedOptions, *, classes: int, channels: int) -> None:
        super().__init__(options, classes=classes, channels=channels)
        self._options, self._layout = options, layout_of(options.timm_name, options.multiple)
        finest = min(*self.strides, max(self._layout.indices))
        if finest not in self._layout.indices:
            raise SpecksError(f"{options.timm_name} has no map at stride {finest} for a head")
        self.backbone = TimmBackbone(options.timm_name, 3, indices=self._indices)
        for name in self._layout.unused:
            self.backbone.get_parameter(name).requires_grad_(False)
        # speck's own stages stay only at the strides that the backbone does not reach.
        given = dict(zip(self.backbone.strides, self.backbone.widths, strict=True))
        for key in list(self.stages):
            if int(key) < finest:
                del self.stages[key]
            elif int(key) in given:
                self.stages[key] = Conv(
                    given[int(key)], self.widths[int(key)], 1, activation=nn.ReLU
                )
        radius, own_reach = self._layout.receptive_radius, 2 * options.multiple
        own_reach += sum(3 * int(key) for key in self.stages if int(key) not in given)
        self.receptive_radius = None if radius is None else min(radius + own_reach, _MOST_RADIUS)
        self.register_buffer("mean", torch.zeros(3, 1, 1))
        self.register_buffer("std", torch.ones(3, 1, 1))
        self.set_input_levels([0.0], 1.0)

    @property
    def _indices(self) -> tuple[int, ...]:
        return tuple(self._layout.indices.values())

    def set_input_levels(self, mean: Sequence[float], spread: float) -> None:
        self._input_spread = spread
        self.register_buffer("input_mean", torch.tensor(mean)[:, None, None], persistent=False)

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return list(self.backbone.parameters())

    def fetch_pretrained(self) -> None:
        name, local = _published(self._options.pretrained)
        fetched = TimmBackbone(name, 3, indices=self._indices, imagenet=True, local=local)
        self.backbone.load_state_dict(fetched.state_dict())
        for key in ("mean", "std"):
            self.get_buffer(key)[:, 0, 0] = torch.tensor(fetched.model.pretrained_cfg[key])

    def features(self, x: Tensor) -> dict[str, Tensor]:
        # This also spreads a grey frame over the three channels that the backbone knows.
        shift = (self.get_buffer("input_mean") - self.mean) / self.std
        maps = self.backbone(x * (self._input_spread / self.std) + shift)
        given = dict(zip(map(str, self.backbone.strides), maps, strict=True))
        return {stride: (x := stage(given.get(stride, x))) for stride, stage in self.stages.items()}
