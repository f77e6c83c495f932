"""The inspection loop."""

import hashlib
import queue
import threading
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from specks.errors import FileError
from specks.guard.handshake import Handshake, Request
from specks.guard.inspection import Inspector
from specks.guard.post import Post
from specks.guard.settings import StationSettings
from specks.guard.verdicts import Fault, Result, Verdict
from specks.line.records.database import Entry
from specks.line.records.recorder import Recorder
from specks.progress import log
from specks.runtime.detector import Detector
from specks.runtime.session import read_model
from specks.threads import Worker

_BEAT_S = 0.02
_GRAB_GRACE_S = 1.0  # past the deadline, before a silent camera is opened afresh


class Station:
    def __init__(self, settings: StationSettings) -> None:
        self.settings = settings
        content, path = read_model(settings.model)  # once, so that the hash is of what runs
        detector, self._model_hash = Detector.of(content, path), hashlib.sha256(content).hexdigest()
        self.inspector = Inspector(detector, settings.cameras, settings.threshold)
        for width, height in {self.inspector.sizes(camera)[0] for camera in settings.cameras}:
            blank = np.zeros((height, width), np.uint8)
            detector(blank, min_confidence=1)  # the first call is slow
        with ExitStack() as stack:
            self.recorder = stack.enter_context(closing(Recorder(settings.store, settings.keep)))
            self._alarm_stored = self.recorder.database.newest_alarm() is not None
            self.posts = [stack.enter_context(closing(Post(camera))) for camera in settings.cameras]
            self._worker = stack.enter_context(closing(Worker()))
            self.close = stack.pop_all().close
        self.handshake = Handshake(
            deadline_ms=settings.deadline_ms, go_ms=settings.go_ms, alarm=self._alarm_stored
        )
        self._overdue: Future | None = None  # the last inspection to miss its deadline
        self.latest: tuple[Entry, dict[int, NDArray]] | None = None
        for post in self.posts:
            post.wait_until_tried()

    def _hangs(self) -> bool:
        return self._overdue is not None and not self._overdue.done()

    def trouble(self) -> Result | None:
        """What would make a request fail now."""
        if self._hangs():
            return Result(Fault.BUSY, "an inspection that missed its deadline is still running")
        if lost := next((post.trouble for post in self.posts if post.trouble), None):
            return Result(Fault.CAMERA_LOST, lost)
        return Result(Fault.RECORDS, cause) if (cause := self.recorder.trouble) else None

    def _beat(self) -> None:
        self.handshake.beat(able=self.trouble() is None)

    def _entry(self, request: Request, result: Result, milliseconds: float) -> Entry:
        details = {
            "request": request.number,
            "fault": result.fault.name.lower() if result.fault else None,
            "fault_code": int(result.fault),
            "cause": result.cause,
            "ms": round(milliseconds, 1),
            "grab_ms": result.grab_ms and round(result.grab_ms, 1),
            "threshold": self.inspector.threshold,
            "cameras": [
                {
                    "name": camera.title,
                    **camera.model_dump(include={"region", "position_mm", "px_per_mm"}),
                }
                for camera in self.settings.cameras
            ],
            "findings": result.findings,
        }
        is_alarm = result.verdict != Verdict.PASS
        return Entry(request.at, result.verdict.name.lower(), is_alarm, self._model_hash, details)

    def _conclude(self, request: Request, result: Result) -> None:
        """The entry is on disk before the PLC can read the verdict. Frames follow later."""
        entry_id = None
        if request.answer is None:
            entry = self._entry(request, result, request.elapsed_ms)
            try:
                entry_id = self.recorder.write(entry)
            except FileError as error:
                result = replace(result, fault=Fault.RECORDS, cause=str(error))
        self._beat()
        answer = self.handshake.answer(request, result)
        if entry_id is None or answer.fault != result.fault:
            result = replace(result, fault=answer.fault, cause=answer.cause)
            entry = replace(self._entry(request, result, request.answered_ms), id=entry_id)
            entry_id = self.recorder.keep(entry, result.frames)
        elif entry.alarm:
            self.recorder.archive.add(entry_id, entry.time, result.frames)
        self._alarm_stored |= entry.alarm
        self.latest = replace(entry, id=entry_id), result.frames
        self.handshake.finished(request)
        if result.fault:
            log.warning("request %d: fault %d, %s", request.number, result.fault, result.cause)

    def _serve(self, request: Request) -> None:
        if refusal := request.answer or self.trouble():
            self._conclude(request, refusal)
            return
        deadline_ms = self.settings.deadline_ms
        grabs = [post.grab(request, deadline_ms / 1000 + _GRAB_GRACE_S) for post in self.posts]
        work = self._worker.submit(partial(self.inspector.inspect, request, grabs))
        while not wait([work], _BEAT_S).done:
            if request.elapsed_ms > deadline_ms:
                self._overdue = work
                frames = {
                    i: g.result().frame.pixels
                    for i, g in enumerate(grabs)
                    if g.done() and not g.exception()
                }
                late = self.handshake.answer(request, Result(Fault.DEADLINE))
                self._conclude(request, replace(late, frames=frames))
                return
            self.handshake.beat(able=True)
        self._conclude(request, work.result())

    def _tend(self) -> None:
        for post in self.posts:
            post.tend()
        self.recorder.recover()
        if self._alarm_stored and not self.handshake.alarm and not self.recorder.trouble:
            with suppress(FileError):
                self.recorder.confirm_alarms()
                self._alarm_stored = False

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if not self._hangs():  # the heartbeat hangs with it
                self._beat()
            try:
                request = self.handshake.requests.get(timeout=_BEAT_S)
            except queue.Empty:
                self._tend()
            else:
                self._serve(request)
