"""The inspector turns the cameras' frames into a result. Anything unexpected is a fault."""

from collections.abc import Sequence
from concurrent.futures import Future

from specks.guard.findings import Finding, counted_once, findings_in
from specks.guard.handshake import InspectionRequest
from specks.guard.settings import StationCamera
from specks.guard.verdicts import Fault, InspectionResult
from specks.line.cameras import Frozen, Grabbed
from specks.runtime.detector import Detector
from specks.sources.camera import CameraLost
from specks.sources.frame import Frame

_TROUBLES = {
    "size": Fault.WRONG_SIZE,
    "dark": Fault.DARK,
    "saturated": Fault.SATURATED,
    "blurred": Fault.BLURRED,
    "unfamiliar": Fault.NO_BAG,
}


class _Unfit(Exception):
    """The arguments are the fault and its cause."""


class Inspector:
    def __init__(
        self, detector: Detector, cameras: Sequence[StationCamera], threshold: float | None
    ) -> None:
        self.detector, self._cameras = detector, cameras
        self.threshold = threshold or detector.card.stop_threshold_for(len(cameras))

    def sizes(self, camera: StationCamera) -> Sequence[tuple[int, ...]]:
        stated = camera.stated_size
        return [stated] if stated else self.detector.card.appearance.sizes_wh

    def findings(self, index: int, frame: Frame) -> list[Finding]:
        camera, size = self._cameras[index], (frame.width, frame.height)
        if camera.region and (camera.region[0] >= size[0] or camera.region[1] >= size[1]):
            raise _Unfit(Fault.WRONG_SIZE, "its region lies outside the {}×{} frame".format(*size))
        inspection = self.detector.inspect(
            frame,
            threshold=self.threshold,
            bits=camera.bits,
            region=camera.region,
            size=camera.stated_size,
        )
        if fault := inspection.fault:
            advice = "; if that is right, set `size`" if fault.kind == "size" else ""
            raise _Unfit(_TROUBLES[fault.kind], fault.cause + advice)
        return findings_in(inspection.findings, index, camera)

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
