"""How much of the machine's INT8 matrix-multiply rate the models of frames.py reach.

REAL is a folder with deeppcb and whitefly.
"""

import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from common import WORK, median_ms, print_markdown
from frames import CASES, TURNS, unseen_frames
from onnx import numpy_helper, parser

import specks
from specks.runtime.session import Session
from specks.sources.frame import Frame
from specks.studies.cost import cost_of
from specks.training.storage import load_model

SIDE = 2048
_PRODUCT = f"""
<ir_version: 8, opset_import: ["" : 17]>
product (uint8[{SIDE}, {SIDE}] pixels) => (int32[{SIDE}, {SIDE}] sums) {{
    sums = MatMulInteger(pixels, weights)
}}
"""


def fastest_product() -> Callable:
    """One large product, on the faster of two libraries. Without VNNI, PyTorch's takes seconds."""
    square = np.random.default_rng(0).integers(64, size=(SIDE, SIDE), dtype=np.int8)
    graph, tensor = parser.parse_model(_PRODUCT), torch.from_numpy(square)
    graph.graph.initializer.append(numpy_helper.from_array(square, "weights"))
    session = Session(graph.SerializeToString(), "the product")
    products = lambda: session(square.view(np.uint8)), lambda: torch._int_mm(tensor, tensor)
    return min(products, key=lambda product: min(timeit.repeat(product, number=1, repeat=2)))


def main() -> None:
    rows, product = [], fastest_product()
    for name in CASES:
        run, frame = WORK / "runs" / name, Frame(unseen_frames(name, Path(sys.argv[1]))[0], name)
        model, detector, turns = load_model(run), specks.Detector.load(run), []
        for _ in range(TURNS):
            peak = 2e-6 * SIDE**3 / median_ms(product, 0.05)
            cost = cost_of(model, detector, 0, frame)
            rate = 1000 * cost.gflops / cost.inference_ms
            turns.append([cost.gflops, rate, peak])
        work, rate, peak = map(statistics.median, zip(*turns, strict=True))
        rows.append([name, f"{work:.2f}", f"{rate:.0f}", f"{peak:.0f}", f"{rate / peak:.0%}"])
    print_markdown(["model", "G operations", "G a second", "peak", "share"], rows)


if __name__ == "__main__":
    main()
