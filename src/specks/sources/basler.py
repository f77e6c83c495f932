"""Basler cameras, through pypylon."""

import os
import threading
from contextlib import suppress
from typing import Any

from pypylon import genicam, pylon

from specks.sources.camera import CameraLost, FeatureCamera, GrabFailed
from specks.sources.frame import Frame

_EMULATED = "0815-"
_ENUMERATING = threading.Lock()


class Driver(FeatureCamera):
    device: Any = None

    def _create(self) -> Any:
        serial, maker = self.source.partition(":")[2], pylon.TlFactory.GetInstance()
        with _ENUMERATING:
            if "PYLON_CAMEMU" in os.environ and serial.startswith(_EMULATED):
                maker = maker.CreateTl("BaslerCamEmu")  # which looks on no network
            found = {info.GetSerialNumber(): info for info in maker.EnumerateDevices()}
            if serial not in found:
                raise CameraLost(
                    self.source, f"is not connected; found: {', '.join(found) or 'none'}"
                )
            return pylon.InstantCamera(maker.CreateDevice(found[serial]))

    def feature(self, name: str) -> Any | None:
        node = self.device.GetNodeMap().GetNode(name)
        return node if genicam.IsAvailable(node) else None

    def _assign(self, node: Any, value: object) -> None:
        node.FromString(str(value).lower() if isinstance(value, bool) else str(value))

    def open(self, *, on_request: bool) -> None:
        with self.failing_as(CameraLost, "cannot be opened"):
            self.device, self._on_request = self._create(), on_request
            self.device.Open()
            self.configure()
            self.configure_trigger(
                on_request=on_request, source_now=self.device.TriggerSource.Value
            )
            self._pixel_format = self.device.PixelFormat.Value
            self.device.MaxNumBuffer.Value = 2 if on_request else 10
            self.device.StartGrabbing(pylon.GrabStrategy_OneByOne)

    def check(self) -> None:
        # After a removal, frames may keep coming.
        if self.device.IsCameraDeviceRemoved() or not self.device.IsGrabbing():
            raise CameraLost(self.source, "was disconnected")

    def _trigger(self, timeout_ms: int) -> None:
        self.device.WaitForFrameTriggerReady(timeout_ms, pylon.TimeoutHandling_ThrowException)
        while (stale := self.device.RetrieveResult(0, pylon.TimeoutHandling_Return)).IsValid():
            stale.Release()
        self.device.ExecuteSoftwareTrigger()

    def grab(self, timeout_s: float) -> Frame:
        self.check()
        timeout_ms = round(1000 * timeout_s)
        with self.failing_as(GrabFailed, "gave no frame"):
            if self._on_request:
                self._trigger(timeout_ms)
            with self.device.RetrieveResult(
                timeout_ms, pylon.TimeoutHandling_ThrowException
            ) as result:
                if not result.GrabSucceeded():  # its error code may still be 0
                    raise GrabFailed(
                        self.source, f"gave a broken frame ({result.ErrorDescription})"
                    )
                frame = self.frame_of(
                    result.GetArray(), result.Width, result.Height, self._pixel_format
                )
        self.check()
        return frame

    def close(self) -> None:
        device, self.device = self.device, None
        if device is not None:
            with suppress(genicam.GenericException):
                device.DestroyDevice()
