"""The costs of the untrained models, for `specks models`.

Loading PyTorch and exporting the models takes most of the time, so the last listing's model files
are cached. They are timed anew at each call.
"""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

import specks
from specks.errors import FileError
from specks.files import fingerprint_of, write_atomically
from specks.progress import reported
from specks.runtime.detector import Detector
from specks.sources.frame import Frame
from specks.studies.latency import Cost, latency_ms

_SIZES = "sizes.json"


@dataclass(frozen=True)
class Listing:
    names: Sequence[str]  # If there are none, all models are listed.
    options: Mapping[str, object]
    classes: int
    channels: Literal[1, 3]
    size_wh: tuple[int, int]

    def _pixels(self) -> NDArray:
        shape = (*self.size_wh[::-1], self.channels)
        return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8).squeeze()

    def _identity(self) -> bytes:
        """It covers the request, all of Specks's source, and the libraries that build networks."""
        sources = [path.read_bytes() for path in sorted(Path(specks.__path__[0]).rglob("*.py"))]
        libraries = [version(name) for name in ("torch", "torchvision", "timm", "onnx")]
        request = repr([asdict(self), libraries]).encode()
        return fingerprint_of(b"".join([request, *sources])).encode()

    def _exported(self) -> bytes:
        """Returns an archive of the model files, with their parameters and GFLOPs."""
        from specks.studies.cost import size_of, untrained_model
        from specks.training.catalogue import named_models, preset
        from specks.training.export.onnx_graph import export, with_card

        known, content, sizes, pixels = named_models(), io.BytesIO(), {}, self._pixels()
        chosen = {name: preset(known, "model", name, self.options) for name in self.names or known}
        with zipfile.ZipFile(content, "w") as archive:
            for name, parts in reported(chosen.items(), len(chosen), "exporting models"):
                model = untrained_model(
                    name, parts, classes=self.classes, channels=self.channels, size_wh=self.size_wh
                )
                archive.writestr(name, with_card(export(model, pixels)[0], model.card()))
                sizes[name] = size_of(model, model.card(), Frame(pixels, "noise"))
            archive.writestr(_SIZES, json.dumps(sizes))
            archive.comment = self._identity()
        return content.getvalue()

    def _measured(self, archive: zipfile.ZipFile) -> dict[str, Cost]:
        costs, frame = {}, Frame(self._pixels(), "noise")
        for name, (parameters, gflops) in json.loads(archive.read(_SIZES)).items():
            times = latency_ms(Detector.of(file := archive.read(name), name), frame, least_calls=3)
            costs[name] = Cost(parameters, gflops, len(file) / 1e6, *times)
        return costs

    def costs(self) -> dict[str, Cost]:
        cached = user_cache_path("specks") / "models.zip"
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(cached) as archive:
            if archive.comment == self._identity():
                return self._measured(archive)
        content = self._exported()
        with suppress(OSError, FileError):  # Without a cache, the next call is merely as slow.
            cached.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(cached, content)
        return self._measured(zipfile.ZipFile(io.BytesIO(content)))
