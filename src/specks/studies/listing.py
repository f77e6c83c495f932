"""The costs of the untrained models, for `specks models`.

Loading PyTorch and exporting takes most of the time, so the default listing's model files come
with Specks. `scripts/untrained_models.py` writes them, and they are timed anew at each call.
"""

import io
import json
import pkgutil
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from specks.progress import reported
from specks.runtime.detector import Detector
from specks.sources.frame import Frame
from specks.studies.latency import Cost, latency_ms

SHIPPED = Path(__file__).with_name("untrained_models.zip")
_SIZES = "sizes.json"


def _architecture_files() -> bytes:
    folder = Path(__file__).parents[1] / "training" / "architectures"
    return " ".join(module.name for module in pkgutil.iter_modules([folder])).encode()


def _without_weights(file: bytes) -> bytes:
    """Zeros take as long to multiply as any weights, and compress to almost nothing."""
    import onnx

    model = onnx.load_from_string(file)
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 4:
            tensor.raw_data = bytes(len(tensor.raw_data))
    return model.SerializeToString()


@dataclass(frozen=True)
class Listing:
    names: Sequence[str] = ()  # If there are none, all models are listed.
    options: Mapping[str, object] = field(default_factory=dict)
    classes: int = 4
    channels: Literal[1, 3] = 3
    size_wh: tuple[int, int] = 640, 640

    def _pixels(self) -> NDArray:
        shape = (*self.size_wh[::-1], self.channels)
        return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8).squeeze()

    def exported(self) -> io.BytesIO:
        """Returns an archive of the model files, with their parameters and GFLOPs."""
        from specks.studies.cost import size_of, untrained_model
        from specks.training.catalogue import named_models, preset
        from specks.training.export.onnx_graph import export, with_card

        known, content, sizes, pixels = named_models(), io.BytesIO(), {}, self._pixels()
        chosen = {name: preset(known, "model", name, self.options) for name in self.names or known}
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, parts in reported(chosen.items(), len(chosen), "exporting models"):
                model = untrained_model(
                    name, parts, classes=self.classes, channels=self.channels, size_wh=self.size_wh
                )
                file = with_card(export(model, pixels)[0], model.card())
                archive.writestr(name, _without_weights(file))
                sizes[name] = size_of(model, model.card(), Frame(pixels, "noise"))
            archive.writestr(_SIZES, json.dumps(sizes))
            archive.comment = _architecture_files()  # A detector may be added later.
        return content

    def _measured(self, archive: zipfile.ZipFile) -> dict[str, Cost]:
        costs, frame = {}, Frame(self._pixels(), "noise")
        sizes = json.loads(archive.read(_SIZES))
        for name in self.names or sizes:
            times = latency_ms(Detector.of(file := archive.read(name), name), frame, least_calls=3)
            parameters, gflops = sizes[name]
            costs[name] = Cost(parameters, gflops, len(file) / 1e6, *times)
        return costs

    def costs(self) -> dict[str, Cost]:
        with zipfile.ZipFile(SHIPPED) as shipped:
            has_all = set(self.names) <= json.loads(shipped.read(_SIZES)).keys()
            is_default = replace(self, names=()) == Listing()
            if is_default and has_all and shipped.comment == _architecture_files():
                return self._measured(shipped)
        return self._measured(zipfile.ZipFile(self.exported()))
