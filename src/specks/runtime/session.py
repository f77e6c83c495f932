"""A model file on ONNX Runtime."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from numpy.typing import NDArray

from specks.errors import FileError, SpecksError, wrap_file_errors
from specks.files import StrPath, read_bytes
from specks.threads import usable_cores

MODEL_FILE = "model.onnx"
_MAX_MODEL_MB = 1000
_MAX_THREADS = 1024
_ERRORS_ONLY = 3


def model_file(model: StrPath) -> Path:
    """`model` itself, or the model in that run folder."""
    path = Path(model)
    if path.is_dir() and not (path / MODEL_FILE).exists():
        raise FileError(path, f"holds no {MODEL_FILE}; has its training finished?")
    return path / MODEL_FILE if path.is_dir() else path


def read_model(model: StrPath) -> tuple[bytes, Path]:
    return read_bytes(path := model_file(model), _MAX_MODEL_MB), path


def import_onnxruntime() -> ModuleType:
    """The library, with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library is imported
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for a program that had imported it already
    return onnxruntime


class Session:
    """Runs a graph whose one input is pixels."""

    def __init__(
        self,
        graph: bytes,
        name: object,
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        onnxruntime = import_onnxruntime()
        if not re.fullmatch("cpu|cuda(:[0-9]+)?", device := str(device)):
            raise SpecksError(f"unknown device {device!r}; expected cpu, cuda or cuda:N")
        if threads is not None and threads not in range(_MAX_THREADS + 1):
            raise SpecksError(f"threads must be from 1 to {_MAX_THREADS}, not {threads!r}")
        kind, _, number = device.partition(":")
        provider = f"{kind.upper()}ExecutionProvider"
        no_cuda = SpecksError("CUDA needs a GPU, and onnxruntime-gpu in place of onnxruntime")
        if provider not in onnxruntime.get_available_providers():
            raise no_cuda
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(threads or min(usable_cores(), 8))
        options.log_severity_level = _ERRORS_ONLY
        # Threads that spin between frames take the cores from resizing and decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = [(provider, {"device_id": number} if number else {})]
        with wrap_file_errors(name, "is not a readable ONNX model", Exception):
            self._session = onnxruntime.InferenceSession(graph, options, providers)
        if provider not in self._session.get_providers():  # it falls back to the CPU unasked
            raise no_cuda
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, tiles: NDArray) -> Sequence[NDArray]:
        return self._session.run(None, {"pixels": tiles})
