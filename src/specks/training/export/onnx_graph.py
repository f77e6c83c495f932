"""From a PyTorch model to a checked ONNX graph."""

import base64
import io
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from specks.errors import SpecksError
from specks.runtime import tiles
from specks.runtime.card import METADATA_KEY, ModelCard
from specks.runtime.session import Session
from specks.training.model import Deployed, Model

OPSET = 17
_TOLERANCE = 0.01  # in logits and in strides


def _tile(model: Model, frame: NDArray, columns: int, rows: int) -> NDArray:
    """Cuts a corner of the frame, with sides counted in the network's multiples."""
    tiling = model.tiling()
    x, y = (tiles.Span(0, count * tiling.multiple, 0, 0) for count in (columns, rows))
    return tiles.cut(frame, x, y, tiling.fill)[None]


def export(model: Model, frame: NDArray) -> tuple[bytes, Session]:
    """Returns the graph and a session of it, checked against PyTorch on a prepared `frame`."""
    deployed = Deployed(model)
    outputs = [
        f"stride{stride}" + f"_level{level}" * bool(level)
        for level, stride in model.network.outputs
    ]
    axes = {name: {0: "tiles", 2: f"{name}_rows", 3: f"{name}_columns"} for name in outputs}
    axes["pixels"] = {0: "tiles", 1: "height", 2: "width"}
    graph = traced(deployed, torch.tensor(_tile(model, frame, 2, 2)), outputs, axes)
    session = Session(graph, "the exported graph")
    wide, tall = _tile(model, frame, 7, 4), _tile(model, frame, 3, 5)
    for pixels in (wide, np.concatenate([tall, tall[:, ::-1]])):
        for exported, expected in zip(session(pixels), deployed.run(pixels), strict=True):
            # Not the very largest error: rounding may flip one of SCConv's hard gates.
            error = (
                np.quantile(np.abs(exported - expected), 0.98)
                if exported.shape == expected.shape
                else np.inf
            )
            if not error < _TOLERANCE:
                raise SpecksError(f"the exported model differs from the trained one by {error:.3g}")
    return graph, session


def with_card(graph: bytes, card: ModelCard, parts: Mapping[str, bytes] | None = None) -> bytes:
    """Returns a model file. `parts` are the graphs that run beside the main one."""
    model, entries = onnx.load_from_string(graph), {METADATA_KEY: card.model_dump_json()}
    for name, part in (parts or {}).items():
        entries[f"{METADATA_KEY}.{name}"] = base64.b64encode(part).decode()
    onnx.helper.set_model_props(model, entries)
    return model.SerializeToString()


def traced(
    network: torch.nn.Module,
    pixels: torch.Tensor,
    outputs: list[str],
    dynamic_axes: dict[str, dict[int, str]] | None = None,
) -> bytes:
    """Returns the graph of what `network` does to `pixels`, with an input of that name."""
    graph = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They say that a trace may not hold for other sizes.
        torch.onnx.export(
            network,
            (pixels,),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["pixels"],
            output_names=outputs,
            dynamic_axes=dynamic_axes,
        )
    return graph.getvalue()
