"""What a model costs: parameters, arithmetic, bytes and time."""

from typing import Literal

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from specks.runtime.card import ModelCard, Preparation
from specks.runtime.detector import Detector
from specks.runtime.tiles import round_up
from specks.sources.frame import Frame
from specks.studies.latency import Cost, latency_ms
from specks.training.architectures.base import Architecture, Window
from specks.training.model import Deployed, Levels, Model, ModelSpec
from specks.training.stages.view_check import ViewSettings, learn_appearance


def size_of(model: Model, card: ModelCard, frame: Frame) -> tuple[int, float]:
    """Returns the parameters, and the GFLOPs for every tile of the frame."""
    with FlopCounterMode(display=False) as counter:
        Detector(card, Deployed(model).run)(frame)
    return sum(weights.numel() for weights in model.parameters()), counter.get_total_flops() / 1e9


def cost_of(model: Model, detector: Detector, file_bytes: int, frame: Frame) -> Cost:
    """`detector` runs the exported `model`."""
    size = size_of(model, detector.card, frame)
    return Cost(*size, file_bytes / 1e6, *latency_ms(detector, frame))


def untrained_model(
    name: str,
    architecture: Architecture,
    *,
    classes: int,
    channels: Literal[1, 3],
    size_wh: tuple[int, int],
) -> Model:
    """Returns a model that takes frames of this size whole."""
    width, height = (round_up(side, architecture.multiple) for side in size_wh)
    spec = ModelSpec(
        name=name,
        architecture=architecture,
        class_names=tuple(map(str, range(classes))),
        preparation=Preparation(channels=channels),
        levels=Levels(mean=(0.5,) * channels, spread=0.25),
        appearance=learn_appearance([size_wh], [np.zeros((1, 1), np.uint8)], 255, ViewSettings()),
        training_window=Window(tile_wh=(width, height), exact=True),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return Model(spec)
