"""What a model costs, and the timing of one. This needs no PyTorch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from specks.runtime.detector import Detector
from specks.sources.frame import Frame

_TIMING_S = 0.06  # for each of the fewest calls, so that a quick model gets more of them


@dataclass(frozen=True)
class Cost:
    """The figures are for one frame. A multiply-add counts as two operations."""

    parameters: int
    gflops: float
    file_mb: float
    preprocess_ms: float
    inference_ms: float
    postprocess_ms: float


def latency_ms(
    detector: Detector, frame: Frame, bits: int | None = None, *, least_calls: int = 5
) -> list[float]:
    """Returns the medians of the time before the network first runs, in it, and otherwise."""
    runs: list[tuple[float, float]] = []

    def timed(tiles: NDArray) -> Sequence[NDArray]:
        began = time.perf_counter()
        outputs = detector.network(tiles)
        runs.append((began, time.perf_counter() - began))
        return outputs

    watched = Detector(detector.card, timed, detector.parts)
    calls: list[list[float]] = []
    while len(calls) < least_calls or np.sum(calls) < least_calls * _TIMING_S:
        runs.clear()
        began = time.perf_counter()
        watched(frame, bits=bits)
        total = time.perf_counter() - began
        before, inside = runs[0][0] - began, sum(seconds for _, seconds in runs)
        calls.append([before, inside, total - before - inside])
    return (1000 * np.median(calls, 0)).tolist()
