"""The inspection loop."""

import hashlib
import queue
import threading
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import numpy as np

from specks.guard.handshake import Handshake, InspectionRequest
from specks.guard.history import CameraPlacement, History, Setup
from specks.guard.inspection import Inspector
from specks.guard.settings import StationSettings
from specks.guard.verdicts import Fault, InspectionResult
from specks.line.cameras import CameraWorker
from specks.line.records.recorder import Recorder
from specks.runtime.detector import Detector
from specks.runtime.session import read_model
from specks.threads import Worker

_BEAT_S = 0.02
_GRAB_GRACE_S = 1.0  # A camera that is silent this long past the deadline is opened afresh.


class GuardStation:
    def __init__(self, settings: StationSettings) -> None:
        self.settings = settings
        content, path = read_model(settings.model)  # One read makes the hash that of what runs.
        detector, model_hash = Detector.of(content, path), hashlib.sha256(content).hexdigest()
        self.inspector = Inspector(detector, settings.cameras, settings.threshold)
        for width, height in {self.inspector.sizes(camera)[0] for camera in settings.cameras}:
            blank = np.zeros((height, width), np.uint8)
            detector(blank, min_confidence=1)  # The first call is slow.
        with ExitStack() as stack:
            self.recorder = stack.enter_context(closing(Recorder(settings.store, settings.keep)))
            self.cameras = [
                stack.enter_context(closing(CameraWorker(camera.source, camera)))
                for camera in settings.cameras
            ]
            self._worker = stack.enter_context(closing(Worker()))
            self.close = stack.pop_all().close
        self.handshake = Handshake(
            self.recorder.alarms,
            deadline_ms=settings.deadline_ms,
            go_ms=settings.go_ms,
            is_restart=not self.recorder.is_new,
        )
        self.history = History(self.recorder, self.handshake)
        placements = CameraPlacement.of(settings.cameras)
        self._setup = Setup(model_hash, self.inspector.threshold, placements)
        self._overdue: Future | None = None  # the last inspection to miss its deadline
        for camera in self.cameras:
            camera.wait_until_tried()

    def _hangs(self) -> bool:
        return self._overdue is not None and not self._overdue.done()

    def trouble(self) -> InspectionResult | None:
        """Returns the fault that a request would get now, if there is one."""
        if self._hangs():
            cause = "an inspection that missed its deadline is still running"
            return InspectionResult(Fault.BUSY, cause)
        if lost := next((camera.trouble for camera in self.cameras if camera.trouble), None):
            return InspectionResult(Fault.CAMERA_LOST, lost)
        failure = self.recorder.trouble
        return InspectionResult(Fault.RECORDS, failure) if failure else None

    def _beat(self) -> None:
        self.handshake.beat(able=self.trouble() is None)

    def _inspect(self, request: InspectionRequest) -> InspectionResult:
        deadline_ms = self.settings.deadline_ms
        grabs = [camera.grab(deadline_ms / 1000 + _GRAB_GRACE_S) for camera in self.cameras]
        work = self._worker.submit(partial(self.inspector.inspect, request, grabs))
        while not wait([work], _BEAT_S).done:
            if request.elapsed_ms > deadline_ms:
                self._overdue = work
                frames = {
                    index: grab.result().frame.pixels
                    for index, grab in enumerate(grabs)
                    if grab.done() and not grab.exception()
                }
                late = self.handshake.answer(request, InspectionResult(Fault.DEADLINE))
                return replace(late, frames=frames)
            self.handshake.beat(able=True)
        return work.result()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if not self._hangs():  # The heartbeat stands still while an inspection hangs.
                self._beat()
            try:
                request = self.handshake.requests.get(timeout=_BEAT_S)
            except queue.Empty:
                for camera in self.cameras:
                    camera.tend()
                self.recorder.flush()
            else:
                result = request.answer or self.trouble() or self._inspect(request)
                self.history.conclude(request, result, self._setup)
                self._beat()
                self.handshake.finished(request)
