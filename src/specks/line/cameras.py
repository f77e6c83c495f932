"""Camera supervision: a camera that fails or freezes is reported once, and opened afresh."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

import numpy as np

from specks import images
from specks.errors import FileError
from specks.progress import log
from specks.sources.camera import CameraLost, CameraSettings
from specks.sources.frame import Frame
from specks.sources.live import keep_up
from specks.sources.reader import camera_for, is_camera, read_frames
from specks.sources.replay import FolderCamera
from specks.threads import Worker

_CHECK_EVERY_S, _RESTART_STREAM_S = 0.25, 1.0


class Frozen(FileError):
    """The camera repeats its last picture."""


def is_frozen(frame: Frame, previous: Frame | None) -> bool:
    """A sensor's noise makes every frame differ. Files and compressed streams may well repeat."""
    if previous is None or not is_camera(frame.source):
        return False
    new, old = frame.pixels, previous.pixels
    samples_agree = np.array_equal(images.sparse(new, 32), images.sparse(old, 32))
    return samples_agree and np.array_equal(new, old)


class _Health:
    def __init__(self) -> None:
        self.trouble: str | None = "not opened yet"
        self._previous: Frame | None = None

    def checked(self, frame: Frame) -> Frame:
        previous, self._previous = self._previous, frame
        if is_frozen(frame, previous):
            raise Frozen(frame.source, "sent the same picture twice")
        return frame

    def failed(self, error: Exception) -> None:
        if str(error) != self.trouble:
            log.warning("%s; trying again", error)
        self.trouble = str(error)


def _newest_frames(source: str, settings: CameraSettings) -> Generator[Frame]:
    if is_camera(source):
        yield from keep_up(camera_for(source, settings).stream(), source)
    else:
        yield from read_frames(source)


def supervised_frames(source: str, settings: CameraSettings) -> Iterator[Frame | FileError]:
    """Yields a live source's frames. If it fails, this yields the error and starts it again."""
    health = _Health()
    while True:
        try:
            with closing(_newest_frames(source, settings)) as frames:
                for frame in map(health.checked, frames):
                    health.trouble = None
                    yield frame
        except FileError as error:
            yield error
            health.failed(error)  # A caller that gives up reports the error itself.
        time.sleep(_RESTART_STREAM_S)


class Grabbed(NamedTuple):
    frame: Frame
    at: float  # This is `time.perf_counter()` when the frame was in hand.


class CameraWorker:
    """A camera, or a folder in its place, that takes a frame on request on a thread of its own."""

    def __init__(self, source: str, settings: CameraSettings) -> None:
        self.camera = (camera_for if is_camera(source) else FolderCamera)(source, settings)
        self._health, self._worker, self._checked_at = _Health(), Worker(), 0.0
        self._task: Future = self._worker.submit(self._check)

    @property
    def trouble(self) -> str | None:
        return self._health.trouble

    def _failed(self, error: Exception) -> None:
        """A frame that comes late would be judged as the next part, so the camera starts afresh."""
        if self.camera.is_live or isinstance(error, CameraLost):
            self._health.failed(error)
            self.camera.close()

    def _check(self) -> None:
        try:
            if self.trouble:
                self.camera.open(on_request=True)
            self.camera.check()
            self._health.trouble = None
        except Exception as error:
            self._failed(error)

    def _adjust(self, settings: CameraSettings) -> None:
        self.camera.settings = settings
        try:
            if not self.trouble:  # Otherwise it gets them when it is opened.
                self.camera.set_exposure()
        except Exception as error:
            self._failed(error)

    def _grab(self, timeout_s: float) -> Grabbed:
        if self.trouble:
            raise CameraLost(self.camera.source, "is not connected")
        try:
            return Grabbed(self._health.checked(self.camera.grab(timeout_s)), time.perf_counter())
        except Exception as error:
            self._failed(error)
            raise

    def tend(self) -> None:
        """Checks or reconnects the camera now and then, without waiting for it."""
        if self._task.done() and time.monotonic() - self._checked_at > _CHECK_EVERY_S:
            self._task, self._checked_at = self._worker.submit(self._check), time.monotonic()

    def adjust(self, settings: CameraSettings) -> Future[None]:
        """Changes the exposure and gain for every later grab. A refusal becomes `trouble`."""
        self._task = self._worker.submit(lambda: self._adjust(settings))
        self._checked_at = 0
        return self._task

    def grab(self, timeout_s: float) -> Future[Grabbed]:
        self._task = self._worker.submit(lambda: self._grab(timeout_s))
        self._checked_at = 0
        return self._task

    def wait_until_tried(self) -> None:
        self._task.result()

    def close(self) -> None:
        self._worker.submit(self.camera.close)
        self._worker.close()
