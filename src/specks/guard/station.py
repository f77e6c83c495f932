"""The inspection loop."""

import queue
import threading
from collections import deque
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from specks.guard.handshake import NO_PRODUCT, Handshake, InspectionRequest
from specks.guard.history import CameraPlacement, History, Inspection, Setup
from specks.guard.inspection import Inspector
from specks.guard.models import BackgroundInspector, Grabs, LoadedModel, ModelLoader, RecentPart
from specks.guard.products import Product, Products
from specks.guard.settings import StationSettings
from specks.guard.verdicts import Fault, InspectionResult
from specks.line.cameras import CameraWorker
from specks.line.records.recorder import Recorder
from specks.threads import Worker, give_way

_BEAT_S = 0.02
_GRAB_GRACE_S = 1.0  # A camera that is silent this long past the deadline is opened afresh.
_MOST_SHADOWED = 2  # A shadow that falls further behind skips parts, as each holds its frames.


class GuardStation:
    """`products` has each product's models, and the methods that change them."""

    def __init__(self, settings: StationSettings) -> None:
        self.settings = settings
        self._idle = threading.Event()  # Other models run only while this is set.
        self._idle.set()
        self._loader = ModelLoader(settings.deadline_ms, self._idle)
        self.products = Products(settings, self._loader)
        with ExitStack() as stack:
            self.recorder = stack.enter_context(closing(Recorder(settings.store, settings.keep)))
            self.cameras = [
                stack.enter_context(closing(CameraWorker(camera.source, camera)))
                for camera in self.products.current.cameras
            ]
            self._worker = stack.enter_context(closing(Worker()))
            self._shadow_worker = stack.enter_context(closing(Worker()))
            self.close = stack.pop_all().close
        self._shadow_worker.submit(give_way)
        self.handshake = Handshake(
            self.recorder.alarms,
            deadline_ms=settings.deadline_ms,
            go_ms=settings.go_ms,
            is_restart=not self.recorder.is_new,
            products={product.number for product in self.products},
        )
        self.history = History(self.recorder, self.handshake)
        self._overdue: Future | None = None  # the last inspection to miss its deadline
        self._adjusting: list[Future] = []  # the cameras' changeover
        self._shadowed = deque[Future](maxlen=_MOST_SHADOWED)
        for camera in self.cameras:
            camera.wait_until_tried()

    @property
    def inspector(self) -> Inspector:
        """The current product's."""
        return self.products.current.active.inspector

    def _hangs(self) -> bool:
        return self._overdue is not None and not self._overdue.done()

    def trouble(self) -> InspectionResult | None:
        """Returns the fault that a request would get now, if there is one."""
        if self._hangs():
            cause = "an inspection that missed its deadline is still running"
            return InspectionResult(Fault.BUSY, cause)
        if unknown := self.handshake.product_trouble():
            return InspectionResult(*unknown)
        if lost := next((camera.trouble for camera in self.cameras if camera.trouble), None):
            return InspectionResult(Fault.CAMERA_LOST, lost)
        failure = self.recorder.trouble
        return InspectionResult(Fault.RECORDS, failure) if failure else None

    def _change_over(self, number: int) -> None:
        """Every model is in memory, and a camera takes its settings before its next grab."""
        if number in self.products and number != self.products.current.number:
            self.handshake.prepared_for(NO_PRODUCT)
            self.products.current = product = self.products[number]
            self._adjusting = list(
                map(CameraWorker.adjust, self.cameras, product.cameras, strict=True)
            )

    def _beat(self) -> None:
        if all(each.done() for each in self._adjusting):
            self.handshake.prepared_for(self.products.current.number)
        self.handshake.beat(able=self.trouble() is None)

    def _inspect(
        self, request: InspectionRequest, inspector: Inspector, grabs: Grabs
    ) -> InspectionResult:
        work = self._worker.submit(partial(inspector.inspect, request, grabs))
        while not wait([work], _BEAT_S).done:
            if request.elapsed_ms > self.settings.deadline_ms:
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

    def _setup(self, request: InspectionRequest, product: Product, model: LoadedModel) -> Setup:
        setup = Setup(model.sha256, model.inspector.threshold, CameraPlacement.of(product.cameras))
        if request.product != product.number:
            picked = None if request.product == NO_PRODUCT else request.product
            return replace(setup, model="", product=picked)
        if self.settings.products:
            return replace(setup, product=product.number, product_name=product.name or None)
        return setup

    def _run_shadow(self, shadow: LoadedModel, inspection: Inspection, grabs: Grabs) -> None:
        def judge() -> None:
            result, _ = BackgroundInspector(shadow.inspector, self._idle).inspect(grabs)
            self.history.attach_shadow(inspection, shadow.sha256, result)

        if len(self._shadowed) < _MOST_SHADOWED or self._shadowed[0].done():
            self._shadowed.append(self._shadow_worker.submit(judge))

    def _serve(self, request: InspectionRequest) -> None:
        if request.answer is None:
            self._change_over(request.product)
        is_known = request.product in self.products
        product = self.products[request.product] if is_known else self.products.current
        model, shadow, grabs = product.active, product.shadow, []
        if (result := request.answer or self.trouble()) is None:
            timeout_s = self.settings.deadline_ms / 1000 + _GRAB_GRACE_S
            grabs = [camera.grab(timeout_s) for camera in self.cameras]
            result = self._inspect(request, model.inspector, grabs)
        setup = self._setup(request, product, model)
        inspection = self.history.conclude(request, result, setup, request.part_id)
        if len(result.frames) == len(self.cameras):
            was_fit = inspection.entry.outcome != "fault"
            self._loader.remember(RecentPart(product.number, grabs, was_fit))
            if shadow and was_fit:
                self._run_shadow(shadow, inspection, grabs)

    def run(self, stop: threading.Event) -> None:
        watching = threading.Thread(target=self.products.watch, args=(stop,), daemon=True)
        if self.settings.watch_models:
            watching.start()
        while not stop.is_set():
            self._change_over(self.handshake.picked_product)
            if not self._hangs():  # The heartbeat stands still while an inspection hangs.
                self._beat()
            try:
                request = self.handshake.requests.get(timeout=_BEAT_S)
            except queue.Empty:
                for camera in self.cameras:
                    camera.tend()
                self.recorder.flush()
            else:
                self._idle.clear()
                try:
                    self._serve(request)
                finally:
                    self._idle.set()
                self._beat()
                self.handshake.finished(request)
        if self.settings.watch_models:
            watching.join()  # It may be writing to the store.
