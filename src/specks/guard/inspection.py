"""The inspector turns the cameras' frames into a result. Anything unexpected is a fault."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from specks import boxes
from specks.guard.findings import Finding, counted_once, findings_in
from specks.guard.handshake import InspectionRequest
from specks.guard.settings import StationCamera
from specks.guard.verdicts import Fault, InspectionResult
from specks.line.cameras import Frozen, Grabbed
from specks.runtime.detector import Detector
from specks.sources.camera import CameraLost
from specks.sources.frame import Frame

_TROUBLES = {
    "dark": Fault.DARK,
    "saturated": Fault.SATURATED,
    "blurred": Fault.BLURRED,
    "unfamiliar": Fault.NO_BAG,
}
_CONTEXT_PX = 96  # With this margin, an object on a region's edge is seen whole.


class _Unfit(Exception):
    """The arguments are the fault and its cause."""


class Inspector:
    def __init__(
        self, detector: Detector, cameras: Sequence[StationCamera], threshold: float | None
    ) -> None:
        self.detector, self._cameras = detector, cameras
        self.threshold = threshold or detector.card.stop_threshold

    def sizes(self, camera: StationCamera) -> Sequence[tuple[int, ...]]:
        stated = camera.stated_size
        return [stated] if stated else self.detector.card.appearance.sizes_wh

    def findings(self, index: int, frame: Frame) -> list[Finding]:
        camera, detector = self._cameras[index], self.detector
        size, normal = (frame.width, frame.height), detector.card.appearance
        if not (size == camera.stated_size if camera.stated_size else normal.has_size(*size)):
            raise _Unfit(
                Fault.WRONG_SIZE,
                "the frame is {}×{}, not {}×{}; if that is right, set `size`".format(
                    *size, *self.sizes(camera)[0]
                ),
            )
        region = boxes.clip(np.array(camera.region or (0, 0, *size)), *size)
        if boxes.area(region) == 0:
            raise _Unfit(Fault.WRONG_SIZE, "its region lies outside the {}×{} frame".format(*size))
        prepared, how = detector.prepare(frame, camera.bits), detector.card.preparation
        if (fit := normal.fit(prepared, how.white, size, region)).distance > normal.limit:
            raise _Unfit(_TROUBLES[fit.kind], fit.cause)
        left, top = 0, 0
        if camera.region and not how.long_side:  # Otherwise cutting would change the scale.
            left, top, right, bottom = boxes.clip(
                region + _CONTEXT_PX * np.array([-1, -1, 1, 1]), *size
            ).tolist()
            frame = replace(frame, pixels=frame.pixels[top:bottom, left:right])
            prepared = detector.prepare(frame, camera.bits)
        found = detector.find(prepared, frame.width, frame.height, self.threshold)
        found = replace(found, xyxy=found.xyxy + (left, top) * 2)
        return findings_in(found[boxes.intersection(found.xyxy, region) > 0], index, camera)

    def inspect(
        self, request: InspectionRequest, grabs: Sequence[Future[Grabbed]]
    ) -> InspectionResult:
        """Each frame is judged as it comes, while the others may still be on their way."""
        frames, findings, grab_ms = {}, [], 0.0
        faults: list[tuple[Fault, str]] = []
        for index, grab in enumerate(grabs):
            try:
                frame, at = grab.result()
                frames[index], grab_ms = frame.pixels, max(grab_ms, 1000 * (at - request.began))
                if not faults and request.answer is None:
                    findings += self.findings(index, frame)
            except _Unfit as unfit:
                faults.append((unfit.args[0], f"{self._cameras[index].title}: {unfit.args[1]}"))
            except Exception as error:
                faults.append(
                    (_fault_of(error, grabbed=index in frames), str(error) or repr(error))
                )
        fault, cause = faults[0] if faults else (Fault.NONE, "")
        return InspectionResult(fault, cause, counted_once(findings), frames, grab_ms)


def _fault_of(error: Exception, *, grabbed: bool) -> Fault:
    if grabbed:
        return Fault.INFERENCE
    if isinstance(error, Frozen):
        return Fault.FROZEN
    return Fault.CAMERA_LOST if isinstance(error, CameraLost) else Fault.GRAB_FAILED
