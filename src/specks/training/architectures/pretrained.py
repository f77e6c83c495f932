"""A larger model than speck, on a pretrained timm backbone."""

from typing import Literal

import numpy as np
import torch

from specks.errors import SpecksError
from specks.networks.backbones import TimmBackbone
from specks.networks.base import Network
from specks.networks.pretrained import PretrainedOptions, PretrainedSpeck, layout_of
from specks.runtime.session import Session
from specks.training.architectures.speck import SpeckArchitecture
from specks.training.data.object_stats import ObjectStats
from specks.training.export.onnx_graph import traced


def _require_exportable(name: str, multiple: int) -> None:
    """Some backbones export for one size only, which must not first show after the training."""
    indices = layout_of(name, multiple).indices
    outputs, axes = [f"stride{stride}" for stride in indices], {0: "tiles", 2: "rows", 3: "columns"}
    other_size = torch.linspace(-1, 1, 90 * multiple**2).view(2, 3, 3 * multiple, 5 * multiple)
    try:
        backbone = TimmBackbone(name, 3, indices=tuple(indices.values())).eval()
        example = torch.zeros(1, 3, 2 * multiple, 2 * multiple)
        session = Session(traced(backbone, example, outputs, {"pixels": axes}), name)
        for own, expected in zip(session(other_size.numpy()), backbone(other_size), strict=True):
            np.testing.assert_allclose(own, expected.detach(), 0.01, 0.01)
    except Exception as error:  # The exporter and the runtime have many kinds of error.
        raise SpecksError(
            f"{name} cannot serve as a backbone, as it does not export to ONNX for every size of "
            "image; ResNet, ConvNeXt and EfficientNet do"
        ) from error


class PretrainedArchitecture(PretrainedOptions, SpeckArchitecture):
    kind: Literal["pretrained"] = "pretrained"  # type: ignore[assignment]

    largest_tile_wh = 2048, 2048
    int8_by_default = can_be_pruned = is_light = False

    def network(self, *, classes: int, channels: int) -> Network:
        return PretrainedSpeck(self, classes=classes, channels=channels)

    def options_for(
        self, objects: ObjectStats, scale: float, *, trained: bool, pruned: bool, pyramid: bool
    ) -> dict[str, object]:
        suited = super().options_for(
            objects, scale, trained=trained, pruned=pruned, pyramid=pyramid
        )
        own = {key: value for key, value in suited.items() if key not in ("detail", "depth")}
        if not trained:
            _require_exportable(self.timm_name, self.model_copy(update=own).multiple)
        return own | {"backbone": self.timm_name}

    def crop_side(self, large_px: float) -> float:
        if layout_of(self.timm_name, self.multiple).receptive_radius is None:
            # It will detect on tiles of this size, which must overlap.
            return min(max(3 * large_px, 192), 640)
        return super().crop_side(large_px)


MODELS = {"pretrained": PretrainedArchitecture()}
