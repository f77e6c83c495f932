"""Find small things in industrial and lab images, on the CPU you already have."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from specks.errors import SpecksError, extras_explained

if TYPE_CHECKING:
    from specks.detections import Detections
    from specks.evaluation.evaluate import evaluate
    from specks.runtime.detector import Detector
    from specks.sizing.run import measure
    from specks.sources.reader import read_frames
    from specks.training.control import TrainingCancelled
    from specks.training.run import train

__version__ = "0.4.0"
__all__ = [
    "Detections",
    "Detector",
    "SpecksError",
    "TrainingCancelled",
    "evaluate",
    "measure",
    "read_frames",
    "train",
]

# Imported on first use: the command line starts fast, and the base install has no PyTorch.
_MODULES = {
    "Detections": "specks.detections",
    "Detector": "specks.runtime.detector",
    "TrainingCancelled": "specks.training.control",
    "evaluate": "specks.evaluation.evaluate",
    "measure": "specks.sizing.run",
    "read_frames": "specks.sources.reader",
    "train": "specks.training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'specks' has no attribute {name!r}")
    with extras_explained():
        return getattr(import_module(_MODULES[name]), name)
