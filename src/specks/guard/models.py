"""A model in a station's memory, and the trial that a new one must pass beside the old."""

import copy
import hashlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from specks.errors import FileError, wrap_file_errors
from specks.guard.handshake import InspectionRequest
from specks.guard.inspection import Inspector
from specks.guard.settings import StationCamera
from specks.guard.verdicts import Fault, InspectionResult
from specks.line.cameras import Grabbed
from specks.runtime.detector import Detector, Network
from specks.sources.frame import Frame

Grabs = Sequence[Future[Grabbed]]


@dataclass(frozen=True)
class LoadedModel:
    file: Path
    sha256: str  # Records name the model by this.
    inspector: Inspector
    content: bytes = field(repr=False)  # The file may since have been replaced.
    loaded_at: float = field(default_factory=time.time)

    @property
    def name(self) -> str:
        """The file with its folder, since most are called model.onnx."""
        return f"{self.file.parent.name}/{self.file.name}"


class RecentPart(NamedTuple):
    """The frames of an inspection, on which a new model is tried."""

    product: int
    grabs: Grabs
    was_fit: bool  # The inspection had no fault.


class BackgroundInspector:
    """Runs a model only between inspections. It looks for one before each call of a network."""

    def __init__(self, inspector: Inspector, idle: threading.Event) -> None:
        self._idle, self._waited_s, own = idle, 0.0, inspector.detector
        parts = {name: partial(self._when_idle, part) for name, part in own.parts.items()}
        self.detector = Detector(own.card, partial(self._when_idle, own.network), parts)
        self._inspector = copy.copy(inspector)
        self._inspector.detector = self.detector

    def _wait(self) -> None:
        began = time.perf_counter()
        self._idle.wait()
        self._waited_s += time.perf_counter() - began

    def _when_idle(self, network: Network, tiles: NDArray) -> Sequence[NDArray]:
        self._wait()
        return network(tiles)

    def inspect(self, grabs: Grabs) -> tuple[InspectionResult, float]:
        """Also returns the milliseconds that it took, less the pauses."""
        self._wait()
        request, self._waited_s = InspectionRequest(), 0.0
        result = self._inspector.inspect(request, grabs)
        return result, request.elapsed_ms - 1000 * self._waited_s


def _blank(size: Sequence[int]) -> Frame:
    return Frame(np.zeros((size[1], size[0]), np.uint8), "a blank frame")


def _as_grabbed(frame: Frame) -> Future[Grabbed]:
    grab = Future[Grabbed]()
    grab.set_result(Grabbed(frame, time.perf_counter()))
    return grab


class ModelLoader:
    def __init__(self, deadline_ms: float, idle: threading.Event) -> None:
        self._deadline_ms, self._idle = deadline_ms, idle
        self._detectors = WeakValueDictionary[str, Detector]()  # Products may share a model.
        self.recent: RecentPart | None = None

    def remember(self, part: RecentPart) -> None:
        if part.was_fit or not (self.recent and self.recent.was_fit):
            self.recent = part

    def load(
        self, content: bytes, file: Path, cameras: Sequence[StationCamera], threshold: float | None
    ) -> LoadedModel:
        sha256 = hashlib.sha256(content).hexdigest()
        known = self._detectors.get(sha256)
        # This thread keeps its priority, since the model's own threads would inherit a lower one.
        self._idle.wait()
        with wrap_file_errors(file, "cannot be run", Exception):
            inspector = Inspector(known or Detector.of(content, file), cameras, threshold)
            if not known:
                detector = BackgroundInspector(inspector, self._idle).detector
                for size in {tuple(inspector.sizes(camera)[0]) for camera in cameras}:
                    detector(_blank(size), min_confidence=1)  # The first call is slow.
        self._detectors[sha256] = inspector.detector
        return LoadedModel(file, sha256, inspector, content)

    def require_fit(
        self, new: LoadedModel, old: LoadedModel, product: int, cameras: Sequence[StationCamera]
    ) -> None:
        """Raises if the new model would give faults where the old one gives verdicts."""
        if recent := self.recent:
            grabs, subject = recent.grabs, "the last part"
        else:
            sizes = (old.inspector.sizes(camera)[0] for camera in cameras)
            grabs, subject = [_as_grabbed(_blank(size)) for size in sizes], "the old model's frames"
        trial = BackgroundInspector(new.inspector, self._idle)
        result, ms = trial.inspect(grabs)
        # Another product's frames may well look wrong to it, but their size is the cameras'.
        is_own = recent and recent.was_fit and recent.product == product
        if result.fault in (Fault.WRONG_SIZE, Fault.INFERENCE) or (result.fault and is_own):
            raise FileError(new.file, f"gives fault {result.fault:d} on {subject} ({result.cause})")
        # A second trial tells a slow model from a busy moment.
        if ms > self._deadline_ms and (ms := trial.inspect(grabs)[1]) > self._deadline_ms:
            cause = f"needs {ms:.0f} ms for {subject}, and the deadline is {self._deadline_ms:g} ms"
            raise FileError(new.file, cause)
