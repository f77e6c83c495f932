"""A network with the steps around it that go into the model file."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from pydantic import SerializeAsAny
from torch import Tensor, nn

from specks.runtime.card import ModelCard, Preparation, Tiling
from specks.runtime.detector import Detector
from specks.runtime.view_check import Appearance
from specks.settings import StrictModel
from specks.training.architectures.base import Architecture, Window


class Levels(StrictModel):
    """The training frames' mean in each channel and their spread, as shares of white."""

    mean: tuple[float, ...]
    spread: float


class ModelSpec(StrictModel):
    """What a model is, apart from its weights and from how they were trained."""

    name: str
    architecture: SerializeAsAny[Architecture]
    class_names: tuple[str, ...]
    preparation: Preparation
    levels: Levels
    appearance: Appearance
    training_window: Window
    nms_iou: float = 0.5
    outlined: tuple[str, ...] = ()  # the classes whose outlines it learns
    pruned: bool = False  # whether its layers are narrower than `architecture` says

    @property
    def fill(self) -> tuple[int, ...]:
        """Frames are padded with the mean, which the network sees as 0, like its own padding."""
        return tuple(round(mean * self.preparation.white) for mean in self.levels.mean)


class _Dequantize(torch.autograd.Function):
    """Computes (pixels − zero) · gain by channel, which ONNX does in one pass, not three."""

    @staticmethod
    def forward(ctx: Any, pixels: Tensor, gain: Tensor, zero: Tensor) -> Tensor:
        return (pixels.float() - zero[:, None, None]) * gain[:, None, None]

    @staticmethod
    def symbolic(graph: Any, pixels: Any, gain: Any, zero: Any) -> Any:
        return graph.op("DequantizeLinear", pixels, gain, zero, axis_i=1)


class Model(nn.Module):
    fill: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.network = spec.architecture.network(
            classes=len(spec.class_names), channels=spec.preparation.channels
        )
        # It moves to the device with the weights, since copying it there would stall each step.
        self.register_buffer("fill", torch.tensor(spec.fill).float(), persistent=False)
        self.to(memory_format=torch.channels_last)
        how = spec.preparation
        mean = [(own / how.white) ** how.gamma for own in spec.fill]
        self.network.set_input_levels(mean, spec.levels.spread)

    def forward(self, pixels: Tensor, white: int = 1) -> list[Tensor]:
        """Maps (B, H, W, C) pixels to the network's raw maps."""
        spec, x = self.spec, pixels.permute(0, 3, 1, 2)
        gamma, spread = spec.preparation.gamma, spec.levels.spread
        if x.dtype == torch.uint8 and gamma == 1:
            gain = torch.full((len(spec.fill),), 1 / (white * spread), device=x.device)
            return self.network(_Dequantize.apply(x, gain, x.new_tensor(spec.fill)))
        # A row at a time: PyTorch is slow over an innermost axis of three.
        x, mean = pixels.float(), self.fill / spec.preparation.white
        if gamma != 1:
            x, mean, white = (x / white).clamp(min=0) ** gamma, mean**gamma, 1
        rows = torch.add(
            (-mean / spread).repeat(x.shape[2]), x.flatten(2), alpha=1 / (white * spread)
        )
        return self.network(rows.view(x.shape).permute(0, 3, 1, 2))

    def tiling(self) -> Tiling:
        network, spec = self.network, self.spec
        window = spec.architecture.window(network, spec.training_window).model_dump()
        return Tiling(
            strides=network.strides,
            multiple=spec.architecture.multiple,
            fill=spec.fill,
            pyramid_levels=network.pyramid_levels,
            **window,
        )

    def detector(self) -> Detector:
        """Returns a detector that runs this model in PyTorch."""
        return Detector(self.card(), Deployed(self).run)

    def card(self) -> ModelCard:
        """Returns a card whose thresholds are still to be picked."""
        spec = self.spec
        return ModelCard(
            architecture=spec.name,
            class_names=spec.class_names,
            thresholds=(1.0,) * len(spec.class_names),
            stop_threshold=1.0,
            nms_iou=spec.nms_iou,
            preparation=spec.preparation,
            tiling=self.tiling(),
            appearance=spec.appearance,
            outlined=spec.outlined,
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
            for level in self.model(pixels, self.model.spec.preparation.white)
        ]

    @torch.inference_mode()
    def run(self, tiles: NDArray) -> Sequence[NDArray]:
        """Computes what the exported graph does, for a Detector."""
        device = next(self.parameters()).device
        return [
            level.contiguous().cpu().numpy() for level in self(torch.tensor(tiles, device=device))
        ]
