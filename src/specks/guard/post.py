"""A camera on a thread of its own, which reconnects it and takes its frames."""

import time
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.errors import FileError
from specks.guard.handshake import Request
from specks.guard.settings import StationCamera
from specks.progress import log
from specks.sources.camera import CameraLost
from specks.sources.frame import Frame
from specks.sources.reader import camera_for, is_camera
from specks.sources.replay import FolderCamera
from specks.threads import Worker

_CHECK_EVERY_S = 0.25


class Frozen(FileError):
    """A sensor's noise makes every frame differ, so a repeat is no new picture."""


class Grabbed(NamedTuple):
    frame: Frame
    ms: float  # from the request until it was in hand


class Post:
    def __init__(self, settings: StationCamera) -> None:
        self.settings = settings
        self.camera = (camera_for if is_camera(settings.source) else FolderCamera)(
            settings.source, settings
        )
        self.trouble: str | None = "not opened yet"
        self._worker, self._checked_at = Worker(), 0.0
        self._task: Future = self._worker.submit(self._check)
        self._previous: NDArray | None = None

    def _failed(self, error: Exception) -> None:
        """A frame that comes late would be judged as the next bag, so the camera starts afresh."""
        if self.camera.is_live or isinstance(error, CameraLost):
            if str(error) != self.trouble:
                log.warning("%s", error)
            self.trouble = str(error)
            self.camera.close()

    def _check(self) -> None:
        try:
            if self.trouble:
                self.camera.open(on_request=True)
            self.camera.check()
            self.trouble = None
        except Exception as error:
            self._failed(error)

    def _grab(self, request: Request, timeout_s: float) -> Grabbed:
        if self.trouble:
            raise CameraLost(self.settings.title, "is not connected")
        try:
            frame = self.camera.grab(timeout_s)
            previous, self._previous = self._previous, frame.pixels if self.camera.is_live else None
            if previous is not None and _identical(previous, frame.pixels):
                raise Frozen(frame.source, "sent the same picture twice")
        except Exception as error:
            self._failed(error)
            raise
        return Grabbed(frame, request.elapsed_ms)

    def tend(self) -> None:
        """Check or reconnect the camera now and then, without waiting for it."""
        if self._task.done() and time.monotonic() - self._checked_at > _CHECK_EVERY_S:
            self._task, self._checked_at = self._worker.submit(self._check), time.monotonic()

    def grab(self, request: Request, timeout_s: float) -> Future[Grabbed]:
        self._task = self._worker.submit(lambda: self._grab(request, timeout_s))
        self._checked_at = 0
        return self._task

    def wait_until_tried(self) -> None:
        self._task.result()

    def close(self) -> None:
        self._worker.submit(self.camera.close)
        self._worker.close()


def _identical(first: NDArray, second: NDArray) -> bool:
    return np.array_equal(images.sparse(first, 32), images.sparse(second, 32)) and np.array_equal(
        first, second
    )
