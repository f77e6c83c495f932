"""For each line WIDTHxHEIGHT of its input, time the fastest peers' networks: {peer: ms}."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import nncf
import numpy as np
import onnxruntime
import openvino
from ultralytics import YOLO

sys.path.append(str(Path(__file__).parents[1]))
from common import ANSWER, median_ms

PEERS = sys.argv[1:] or ("yolov8n", "yolo11n", "yolo26n")


def exported(peer: str, pixels: np.ndarray) -> tuple[Path, Path]:
    """The float and INT8 files. Weights are random, which changes nothing in the time."""
    height, width = pixels.shape[2:]
    graph = Path(f"{peer}-{width}x{height}.onnx")
    int8 = graph.with_suffix(".xml")
    if not int8.exists():
        model = YOLO(f"{peer}.yaml")
        four_classes = type(model.model)(f"{peer}.yaml", nc=4, verbose=False)
        four_classes.args, four_classes.task = model.model.args, model.model.task
        model.model = four_classes
        Path(model.export(format="onnx", imgsz=(height, width), device="cpu")).replace(graph)
        network = openvino.Core().read_model(graph)
        quantized = nncf.quantize(
            network,
            nncf.Dataset([pixels]),
            subset_size=1,
            advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
        )
        openvino.save_model(quantized, int8)
    return graph, int8


def networks(peer: str, width: int, height: int) -> Iterator[tuple[str, Callable]]:
    pixels = np.random.default_rng(0).random((1, 3, height, width), np.float32)
    graph, int8 = exported(peer, pixels)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(graph, options)
    yield f"{peer}, ONNX Runtime", partial(session.run, None, {"images": pixels})
    for runtime, file in (("OpenVINO", graph), ("OpenVINO INT8", int8)):
        compiled = openvino.compile_model(file, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
        yield f"{peer}, {runtime}", partial(compiled, pixels, share_outputs=True)


@lru_cache(maxsize=1)
def contenders(width: int, height: int) -> dict[str, Callable]:
    """Those that a first timing puts near the fastest."""
    runs = {name: run for peer in PEERS for name, run in networks(peer, width, height)}
    times = {name: median_ms(run, 0.3) for name, run in runs.items()}
    return {name: run for name, run in runs.items() if times[name] < 1.4 * min(times.values())}


if __name__ == "__main__":
    for line in sys.stdin:
        runs = contenders(*map(int, line.split("x")))
        times = {name: median_ms(run, 0.3) for name, run in runs.items()}
        print(ANSWER + json.dumps(times), flush=True)
