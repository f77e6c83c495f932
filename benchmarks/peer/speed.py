"""Time each peer's network alone, on each runtime, and write {size: {peer: ms}} as JSON."""

import json
import sys
from functools import partial
from pathlib import Path

import nncf
import numpy as np
import onnxruntime
import openvino
from ultralytics import YOLO

sys.path.append(str(Path(__file__).parents[1]))
from common import median_ms

PEERS = "yolov8n", "yolo11n", "yolo26n"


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


def times_ms(peer: str, width: int, height: int) -> dict[str, float]:
    pixels = np.random.default_rng(0).random((1, 3, height, width), np.float32)
    graph, int8 = exported(peer, pixels)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(graph, options)
    times = {f"{peer}, ONNX Runtime": median_ms(partial(session.run, None, {"images": pixels}), 1)}
    del session
    for runtime, file in (("OpenVINO", graph), ("OpenVINO INT8", int8)):
        compiled = openvino.compile_model(file, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
        times[f"{peer}, {runtime}"] = median_ms(partial(compiled, pixels, share_outputs=True), 1)
    return times


if __name__ == "__main__":
    out, *sizes = sys.argv[1:]
    results = {
        size: {
            k: v for peer in PEERS for k, v in times_ms(peer, *map(int, size.split("x"))).items()
        }
        for size in sizes
    }
    Path(out).write_text(json.dumps(results))
