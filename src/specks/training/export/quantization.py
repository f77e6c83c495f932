"""Quantises a graph to 8-bit integers, with ranges that are measured on the user's frames."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from numpy.typing import NDArray

from specks import boxes, images
from specks.datasets.dataset import Sample
from specks.runtime import tiles
from specks.runtime.card import ModelCard
from specks.runtime.session import import_onnxruntime
from specks.training.export.int8_rewrites import Rewriter
from specks.training.export.rounding import round_weights

CALIBRATION_FRAMES = 24
_TILE_SIDE = 384
_GAINS = 1, 0.75, 1, 1.25  # leave room for the light to drift


def calibration_tiles(
    frames: Iterable[tuple[Sample, NDArray]], card: ModelCard
) -> Iterator[NDArray]:
    """Yields one tile of each prepared frame, cut around an object if the frame has one."""
    tiling, white, rng = card.tiling, card.preparation.white, np.random.default_rng(0)
    for number, (sample, prepared) in enumerate(frames):
        prepared = images.pyramid(prepared, 1 + number % tiling.pyramid_levels)[-1]
        size = np.array(prepared.shape[1::-1])
        wanted = np.minimum(size, _TILE_SIDE if tiling.margin else size)
        sides = (
            tiling.tile_wh if tiling.exact else [tiles.round_up(n, tiling.multiple) for n in wanted]
        )
        centres = boxes.centres(sample.xyxy) * size[0] / sample.width
        centre = rng.choice(centres) if len(centres) else rng.random(2) * size
        corner = (centre - np.divide(sides, 2)).clip(0, np.maximum(size - sides, 0)).astype(int)
        x, y = (tiles.Span(at, at + side, 0, 0) for at, side in zip(corner, sides, strict=True))
        tile = tiles.cut(prepared, x, y, tiling.fill)
        yield np.minimum(tile * float(_GAINS[number % len(_GAINS)]), white).astype(tile.dtype)[None]


def _float_tail(graph: onnx.GraphProto) -> list[str]:
    """Names the nodes that stay in float: each head's last convolution and all that follows."""
    feeds_a_layer: set[str] = set()
    tail = []
    for node in reversed(graph.node):
        is_hidden = not feeds_a_layer.isdisjoint(node.output)
        if is_hidden or node.op_type in ("Conv", "MatMul"):
            feeds_a_layer.update(node.input)
        if not is_hidden and node.op_type != "MatMul":
            tail.append(node.name)
    return tail


def constants_folded(graph: bytes) -> onnx.ModelProto:
    """Applies ONNX Runtime's basic optimisations to the graph, and infers its shapes."""
    import_onnxruntime()
    from onnxruntime.quantization import quant_pre_process

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "graph.onnx")).write_bytes(graph)
        quant_pre_process(path, path, skip_symbolic_shape=True)
        return onnx.load(path)


def rewritten(graph: bytes) -> tuple[onnx.ModelProto, dict[str, np.uint8]]:
    """Returns a float graph in the forms that are fast in INT8, and its 8-bit maps' zero points."""
    model = constants_folded(graph)
    (rewriter := Rewriter(model.graph)).rewrite()
    outputs = [output.name for output in model.graph.output]
    used = onnx.utils.Extractor(model).extract_model(["pixels"], outputs)
    used.metadata_props.extend(model.metadata_props)
    return used, rewriter.whole_numbers


def quantized(graph: bytes, calibration: Iterable[NDArray]) -> bytes:
    model, whole_numbers = rewritten(graph)
    from onnxruntime.quantization import QuantType, quantize_static

    calibration, float_tail = list(calibration), _float_tail(model.graph)
    round_weights(model, calibration, float_tail)
    feeds = ({"pixels": tile} for tile in calibration)
    as_they_are = {
        name: [{"scale": np.array(1, np.float32), "zero_point": np.array(zero)}]
        for name, zero in whole_numbers.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        quantize_static(
            model,
            made := Path(folder, "made.onnx"),
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            reduce_range=True,  # 8-bit weights overflow on x86 CPUs without VNNI
            activation_type=QuantType.QUInt8,
            nodes_to_exclude=float_tail,
            extra_options={
                "OpTypesToExcludeOutputQuantization": ["MatMul"],
                "TensorQuantOverrides": as_they_are,
            },
        )
        return made.read_bytes()
