"""A network with the steps around it that go into the model file."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from specks.networks.catalogue import build
from specks.runtime.card import ModelCard, Tiling
from specks.runtime.tiles import round_up
from specks.training.plan import Plan
from specks.training.recipes import CropRecipe

_TILE_SIDE = 2048
_SPECK_TILE_WH = 4096, 3072  # it is light enough to take a 12 MP frame whole


class _Dequantize(torch.autograd.Function):
    """(pixels − zero) · gain by channel, which ONNX does in one pass over the frame, not three."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, gain: Tensor, zero: Tensor) -> Tensor:
        return (pixels.float() - zero[:, None, None]) * gain[:, None, None]

    @staticmethod
    def symbolic(graph: Any, pixels: Any, gain: Any, zero: Any) -> Any:
        return graph.op("DequantizeLinear", pixels, gain, zero, axis_i=1)


class Model(nn.Module):
    def __init__(self, plan: Plan, *, fresh: bool = False) -> None:
        """Only a `fresh` model fetches ImageNet weights: any other is about to get its own."""
        super().__init__()
        self.plan = plan
        options = plan.options if fresh else plan.options.model_copy(update={"imagenet": False})
        self.network = build(
            options, classes=len(plan.class_names), channels=plan.preparation.channels
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor, white: int = 1) -> list[Tensor]:
        """(B, H, W, C) pixels to the network's raw maps."""
        plan, x = self.plan, pixels.permute(0, 3, 1, 2)
        gamma, spread = plan.preparation.gamma, plan.levels.spread
        if x.dtype == torch.uint8 and gamma == 1:
            gain = torch.full((len(plan.fill),), 1 / (white * spread), device=x.device)
            return self.network(_Dequantize.apply(x, gain, x.new_tensor(plan.fill)))
        # A row at a time: PyTorch is slow over an innermost axis of three.
        x, mean = pixels.float(), pixels.new_tensor(plan.fill).float() / plan.preparation.white
        if gamma != 1:
            x, mean, white = (x / white).clamp(min=0) ** gamma, mean**gamma, 1
        rows = torch.add(
            (-mean / spread).repeat(x.shape[2]), x.flatten(2), alpha=1 / (white * spread)
        )
        return self.network(rows.view(x.shape).permute(0, 3, 1, 2))

    def tiling(self) -> Tiling:
        network, plan = self.network, self.plan
        tile_wh, exact = (_TILE_SIDE, _TILE_SIDE), False
        if network.reach is not None:
            margin = round_up(network.reach, network.multiple)
            tile_wh = _SPECK_TILE_WH if plan.options.kind == "speck" else tile_wh
        elif isinstance(plan.recipe, CropRecipe):
            # Each tile must look as a training crop did, and hold its core's objects whole.
            most = min(plan.input_wh) // 3 // network.multiple * network.multiple
            margin = min(round_up(plan.large_px / 2, network.multiple), most)
            tile_wh, exact = plan.input_wh, True
        else:  # it trained on whole frames, scaled as these will be
            margin, tile_wh = 0, (round_up(plan.recipe.size + 1, network.multiple),) * 2
        return Tiling(
            strides=network.strides,
            multiple=network.multiple,
            fill=plan.fill,
            tile_wh=tile_wh,
            margin=margin,
            exact=exact,
        )

    def card(self) -> ModelCard:
        """Its thresholds are still to be picked."""
        plan = self.plan
        return ModelCard(
            architecture=plan.architecture,
            class_names=plan.class_names,
            thresholds=(1.0,) * len(plan.class_names),
            stop_threshold=1.0,
            nms_iou=plan.recipe.nms_iou,
            preparation=plan.preparation,
            tiling=self.tiling(),
            appearance=plan.appearance,
        )


class Deployed(nn.Module):
    """What the model file computes: pixels in; class logits and box distances out."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, pixels: Tensor) -> list[Tensor]:
        network = self.model.network
        return [
            network.readout(level)
            for level in self.model(pixels, self.model.plan.preparation.white)
        ]

    @torch.inference_mode()
    def run(self, tiles: NDArray) -> Sequence[NDArray]:
        """The same as the exported graph, for a Detector."""
        device = next(self.parameters()).device
        return [
            level.contiguous().cpu().numpy() for level in self(torch.tensor(tiles, device=device))
        ]
