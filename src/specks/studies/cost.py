"""What a model costs: parameters, arithmetic, bytes and time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.flop_counter import FlopCounterMode

from specks.runtime.card import Preparation
from specks.runtime.detector import Detector
from specks.runtime.tiles import round_up
from specks.sources.frame import Frame
from specks.training.architectures.base import Architecture, Window
from specks.training.export.onnx_graph import export
from specks.training.model import Deployed, Levels, Model, ModelSpec
from specks.training.stages.view_check import ViewSettings, learn_appearance

_TIMING_S, _LEAST_CALLS = 0.3, 5


@dataclass(frozen=True)
class Cost:
    """The figures are for one frame. A multiply-add counts as two operations."""

    parameters: int
    gflops: float
    file_mb: float
    preprocess_ms: float
    inference_ms: float
    postprocess_ms: float


def latency_ms(detector: Detector, frame: Frame, bits: int | None = None) -> list[float]:
    """Returns the medians of the time before the network first runs, in it, and otherwise."""
    runs: list[tuple[float, float]] = []

    def timed(tiles: NDArray) -> Sequence[NDArray]:
        began = time.perf_counter()
        outputs = detector.network(tiles)
        runs.append((began, time.perf_counter() - began))
        return outputs

    watched = Detector(detector.card, timed, detector.parts)
    calls: list[list[float]] = []
    while len(calls) < _LEAST_CALLS or np.sum(calls) < _TIMING_S:
        runs.clear()
        began = time.perf_counter()
        watched(frame, bits=bits)
        total = time.perf_counter() - began
        before, inside = runs[0][0] - began, sum(seconds for _, seconds in runs)
        calls.append([before, inside, total - before - inside])
    return (1000 * np.median(calls, 0)).tolist()


def cost_of(model: Model, detector: Detector, file_bytes: int, frame: Frame) -> Cost:
    """`detector` runs the exported `model`. Every tile of the frame counts."""
    with FlopCounterMode(display=False) as counter:
        Detector(detector.card, Deployed(model).run)(frame)
    parameters = sum(weights.numel() for weights in model.parameters())
    gflops = counter.get_total_flops() / 1e9
    return Cost(parameters, gflops, file_bytes / 1e6, *latency_ms(detector, frame))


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


def untrained_cost(
    name: str,
    architecture: Architecture,
    *,
    classes: int,
    channels: Literal[1, 3],
    size_wh: tuple[int, int],
) -> Cost:
    model = untrained_model(name, architecture, classes=classes, channels=channels, size_wh=size_wh)
    shape = (*size_wh[::-1], channels)
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8).squeeze()
    graph, session = export(model, pixels)
    detector = Detector(model.card(), session)
    return cost_of(model, detector, len(graph), Frame(pixels, "noise"))
