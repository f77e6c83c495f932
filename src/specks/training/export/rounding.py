"""Rounds weights to their INT8 levels so that the errors cancel, as in GPTQ (Frantar et al., 2022).

A layer's inputs are strongly correlated. So the weights that are still to be rounded can make up
for most of each rounding error, which otherwise shifts every box by a fraction of a pixel.
"""

from collections.abc import Sequence

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from specks.runtime.session import Session

LEVELS = 64  # ONNX Runtime's 7-bit weights reach this far on each side of zero.
_MOST_INPUTS = 1200  # A wider layer would take long, and its errors average out by themselves.
_DAMPING = 0.001


def compensated(weights: Tensor, moments: Tensor) -> Tensor:
    """Rounds (outputs, inputs) weights. `moments` is the sum of the inputs' outer products."""
    rest, rounded = weights.double().clone(), torch.empty_like(weights)
    peak, peak_at = weights.abs().max(1)
    step = peak.clamp(min=1e-12) / LEVELS
    damping = (_DAMPING * moments.diagonal().mean() + 1e-12) * torch.eye(len(moments))
    spread = torch.linalg.cholesky((moments.double() + damping).inverse(), upper=True)
    for column in range(weights.shape[1]):
        levels = (rest[:, column] / step).round().clamp(-LEVELS, LEVELS)
        # The largest weight stays, so that the quantiser finds the same step again.
        rounded[:, column] = torch.where(peak_at == column, weights[:, column], levels * step)
        error = (rest[:, column] - rounded[:, column]) / spread[column, column]
        rest[:, column:] -= error[:, None] * spread[column, column:]
    return rounded


def _attributes(node: onnx.NodeProto) -> dict:
    return {own.name: helper.get_attribute_value(own) for own in node.attribute}


def _as_matrix(node: onnx.NodeProto, weights: NDArray) -> NDArray:
    return weights.reshape(len(weights), -1) if node.op_type == "Conv" else weights.T


def _inputs(node: onnx.NodeProto, maps: Tensor, kernel: tuple[int, ...]) -> Tensor:
    """Returns what the layer's weights are multiplied with, as (places, inputs)."""
    if node.op_type == "MatMul":
        return maps.flatten(0, -2)
    given = _attributes(node)
    top, left, bottom, right = given.get("pads", (0,) * 4)
    padded = functional.pad(maps, (left, right, top, bottom))
    windows = kernel, given.get("dilations", 1), 0, given.get("strides", 1)
    return functional.unfold(padded, *windows).transpose(1, 2).flatten(0, 1)


def round_weights(model: onnx.ModelProto, tiles: Sequence[NDArray], skipped: Sequence[str]) -> None:
    """Changes a float graph in place. The nodes named in `skipped` will stay in float."""
    stored = {own.name: own for own in model.graph.initializer}
    layers = {}
    for node in model.graph.node:
        is_dense = node.op_type in ("Conv", "MatMul") and _attributes(node).get("group", 1) == 1
        if is_dense and node.input[1] in stored and node.name not in skipped:
            weights = numpy_helper.to_array(stored[node.input[1]])
            is_plain = weights.ndim == (4 if node.op_type == "Conv" else 2)
            if is_plain and _as_matrix(node, weights).shape[1] <= _MOST_INPUTS:
                layers[node.input[1]] = node, weights
    probe = onnx.load_from_string(model.SerializeToString())
    names = list(dict.fromkeys(node.input[0] for node, _ in layers.values()))
    del probe.graph.output[:]
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = Session(probe.SerializeToString(), "the graph to quantise")
    moments = dict.fromkeys(layers, torch.tensor(0.0))
    for tile in tiles:
        maps = dict(zip(names, session(tile), strict=True))
        for name, (node, weights) in layers.items():
            inputs = _inputs(node, torch.from_numpy(maps[node.input[0]]), weights.shape[2:])
            moments[name] = moments[name] + inputs.T @ inputs
    for name, (node, weights) in layers.items():
        matrix = compensated(torch.tensor(_as_matrix(node, weights)), moments[name]).numpy()
        rounded = matrix.reshape(weights.shape) if node.op_type == "Conv" else matrix.T
        stored[name].CopyFrom(numpy_helper.from_array(np.ascontiguousarray(rounded), name))
