"""Live sources, which do not wait for their consumer."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace

import cv2

from specks import images
from specks.errors import FileError
from specks.sources.frame import Frame

QUEUE_FRAMES = 4
SILENCE_LIMIT_S = 10.0
BLANK_LIMIT_S = 2.0  # cameras send black frames while they wake up


def read_webcam(number: int) -> Generator[Frame]:
    name = f"webcam:{number}"
    camera = cv2.VideoCapture(number)
    try:
        if not camera.isOpened():
            raise FileError(name, "cannot be opened; is it connected, and not in use?")
        started, index = time.perf_counter(), 0
        while (grabbed := camera.read())[0]:
            pixels = cv2.cvtColor(grabbed[1], cv2.COLOR_BGR2RGB)
            yield Frame(pixels, name, index, time.perf_counter() - started)
            index += 1
    finally:
        camera.release()


def _is_blank(frame: Frame) -> bool:
    """No sensor gives one single value; a driver that has lost its camera does."""
    first = frame.pixels[0, 0]
    return bool((images.sparse(frame.pixels, 32) == first).all() and (frame.pixels == first).all())


def _with_pictures(frames: Iterator[Frame], name: str) -> Iterator[Frame]:
    blank_since = None
    for frame in frames:
        if not _is_blank(frame):
            blank_since = None
            yield frame
        elif time.monotonic() - (blank_since := blank_since or time.monotonic()) > BLANK_LIMIT_S:
            raise FileError(name, "sends only blank frames; the camera is lost or covered")
    raise FileError(name, "stopped sending frames")


def keep_up(frames: Generator[Frame], name: str) -> Iterator[Frame]:
    """The newest frames of a live source. Older ones are dropped, and counted.

    It never just ends: a source that stops, hangs or goes blank is an error.
    """
    queue: deque[Frame | Exception] = deque(maxlen=QUEUE_FRAMES)
    arrived, finished = threading.Condition(), threading.Event()
    dropped = 0

    def deliver(item: Frame | Exception) -> None:
        nonlocal dropped
        with arrived:
            dropped += len(queue) == QUEUE_FRAMES
            queue.append(item)
            arrived.notify()

    def grab() -> None:
        try:
            with closing(frames):
                for frame in _with_pictures(frames, name):
                    if finished.is_set():
                        return
                    deliver(frame)
        except Exception as error:  # raised again on the consumer's thread
            deliver(error)

    grabber = threading.Thread(target=grab, daemon=True)
    grabber.start()
    try:
        while True:
            with arrived:
                if not arrived.wait_for(lambda: queue, SILENCE_LIMIT_S):
                    raise FileError(name, f"sent no frame for {SILENCE_LIMIT_S:g} s")
                item, lost = queue.popleft(), dropped
            if isinstance(item, Exception):
                raise item
            yield replace(item, dropped=item.dropped + lost)
    finally:
        finished.set()
        grabber.join(1)
