"""The patch memory's ONNX graph: pretrained features, then a search of the good patches.

Both halves multiply in INT8, with 7-bit weights, as 8 bits overflow on x86 CPUs without VNNI.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from specks.training.export.onnx_graph import traced
from specks.training.export.quantization import constants_folded

_FEATURES, _MEMORY = "features", "memory"


def features_graph(network: torch.nn.Module, patch_px: int) -> bytes:
    """Exports a network from pixels to unit vectors. It needs no frames to measure ranges on."""
    axes = {"pixels": {1: "height", 2: "width"}, _FEATURES: {0: "rows", 1: "columns"}}
    example = torch.zeros(1, 2 * patch_px, 3 * patch_px, 3)
    model = constants_folded(traced(network, example, [_FEATURES], axes))
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "features.onnx"))
        quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=True)
        return path.read_bytes()


def with_search(features: bytes, memory: NDArray) -> bytes:
    """Returns a graph that gives each patch's cosine distance to the nearest row of `memory`."""
    whole = (memory * (63 / np.abs(memory).max(1, keepdims=True))).round().astype(np.int8)
    constants = {
        _MEMORY: whole.T,
        "inverse_lengths": 1 / np.linalg.norm(whole.astype(np.float32), axis=1),
        "one": np.array(1, np.float32),
    }
    node, model = helper.make_node, onnx.load_from_string(features)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    model.graph.node.extend(
        [
            node("DynamicQuantizeLinear", [_FEATURES], ["levels", "step", "zero"]),
            node("MatMulInteger", ["levels", _MEMORY, "zero"], ["sums"]),
            node("Cast", ["sums"], ["products"], to=TensorProto.FLOAT),
            node("Mul", ["step", "inverse_lengths"], ["scales"]),
            node("Mul", ["products", "scales"], ["cosines"]),
            node("ReduceMax", ["cosines"], ["nearest"], axes=[2], keepdims=0),
            node("Sub", ["one", "nearest"], ["distances"]),
        ]
    )
    del model.graph.output[:]
    model.graph.output.append(helper.make_tensor_value_info("distances", TensorProto.FLOAT, None))
    return model.SerializeToString()


def without_search(graph: bytes) -> tuple[bytes, NDArray]:
    """Takes a graph of `with_search` apart into its features' graph and its memory."""
    model = onnx.load_from_string(graph)
    (stored,) = (own for own in model.graph.initializer if own.name == _MEMORY)
    memory = numpy_helper.to_array(stored).T.astype(np.float32)
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
    features = extractor.extract_model(["pixels"], [_FEATURES]).SerializeToString()
    return features, memory / np.linalg.norm(memory, axis=1, keepdims=True)
