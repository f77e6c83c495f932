"""Rewrites of a float graph that leave its outputs alone, and make its INT8 twin faster.

ONNX Runtime keeps 8-bit maps channels-last, and cancels the transposes that are added here.
"""

from collections.abc import Callable
from itertools import count

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import GraphProto, NodeProto, helper, numpy_helper

_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


class Rewriter:
    def __init__(self, graph: GraphProto) -> None:
        self._graph, self._numbers = graph, count()
        self._constants = {own.name: numpy_helper.to_array(own) for own in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._added: list[NodeProto] = []
        self.whole_numbers: dict[str, np.uint8] = {}  # maps that are 8-bit already, and their zero

    def _node(self, op: str, *inputs: str | ArrayLike, **attributes: object) -> str:
        names = []
        for given in inputs:
            if not isinstance(given, str):
                tensor = numpy_helper.from_array(np.asarray(given), f"k{next(self._numbers)}")
                self._graph.initializer.append(tensor)
                given = tensor.name
            names.append(given)
        name = f"{op}{next(self._numbers)}"
        self._added.append(helper.make_node(op, names, [name], name, **attributes))  # type: ignore[arg-type]
        return name

    def _weights(self, node: NodeProto) -> list[NDArray]:
        return [self._constants[name] for name in node.input[1:]]

    def _stem(self, node: NodeProto) -> None:
        """Folds the first layer's columns into channels, as the fast kernels need four or more."""
        source = self._makers.get(node.input[0])
        if node.op_type != "Conv" or source is None or source.op_type != "DequantizeLinear":
            return
        (gain, fill), (weights, bias) = self._weights(source), self._weights(node)
        settings = {own.name: helper.get_attribute_value(own) for own in node.attribute}
        (_, stride), (top, left, bottom, _) = settings["strides"], settings["pads"]
        outputs, channels, rows, columns = weights.shape
        weights, zero = weights * gain[:, None, None], np.uint8(fill.mean().round())
        bias = bias + weights.sum((2, 3)) @ (np.float32(zero) - fill)
        before, after = -left % stride, (left - columns) % stride
        padded = np.pad(weights, [(0, 0), (0, 0), (0, 0), (before, after)])
        groups = padded.reshape(outputs, channels, rows, -1, stride).transpose(0, 4, 1, 2, 3)
        wide = groups.reshape(outputs, stride * channels, rows, -1)
        x = self._node("Reshape", "pixels", [0, 0, -1, stride * channels])
        x = self._node("Transpose", x, perm=_TO_FIRST)
        x = self._node("DequantizeLinear", x, np.float32(1), zero)
        self.whole_numbers[x] = zero
        left = (left + before) // stride
        pads = top, left, bottom, wide.shape[3] - 1 - left
        self._node("Conv", x, wide, bias, strides=(stride, 1), pads=pads)

    def _doubling(self, node: NodeProto) -> None:
        """Upsamples with Concat, which copies whole pixels and rows where Resize copies bytes."""
        scales = self._constants.get(node.input[-1], ())
        if node.op_type != "Resize" or not np.array_equal(scales, (1, 1, 2, 2)):
            return
        if (source := self._makers[node.input[0]]).op_type != "Relu":
            return
        channels = len(self._weights(self._makers[source.input[0]])[0])
        x = self._node("Transpose", node.input[0], perm=_TO_LAST)
        x = self._node("Concat", x, x, axis=3)
        x = self._node("Concat", x, x, axis=2)
        x = self._node("Reshape", x, [0, -1, 0, channels])
        self._node("Transpose", x, perm=_TO_FIRST)

    def _last_layer(self, node: NodeProto) -> None:
        """Ends in MatMul, which can give floats: 8 bits are too few for logits and distances."""
        if node.op_type != "Conv" or node.output[0] not in (o.name for o in self._graph.output):
            return
        weights, bias = self._weights(node)
        x = self._node("Transpose", node.input[0], perm=_TO_LAST)
        x = self._node("MatMul", x, weights[:, :, 0, 0].T)
        self._node("Add", self._node("Transpose", x, perm=_TO_FIRST), bias[:, None, None])

    def rewrite(self) -> None:
        rules: tuple[Callable[[NodeProto], None], ...] = (
            self._stem,
            self._doubling,
            self._last_layer,
        )
        nodes = []
        for node in self._graph.node:
            for rule in rules:
                rule(node)
            if self._added:
                self._added[-1].output[0] = node.output[0]
            nodes += self._added or [onnx.NodeProto.FromString(node.SerializeToString())]
            self._added = []
        del self._graph.node[:]
        self._graph.node.extend(nodes)
