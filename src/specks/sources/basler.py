"""Basler cameras, through pypylon."""

import os
import re
import threading
from contextlib import suppress
from typing import Any

from pypylon import genicam, pylon

from specks.sources.camera import CameraLost, FeatureCamera, GrabFailed
from specks.sources.frame import Frame

_EMULATED = "0815-"
_ENUMERATING = threading.Lock()


def _node(node_map: Any, name: str) -> Any | None:
    with suppress(genicam.LogicalErrorException):  # Older versions raise for a missing name.
        if genicam.IsAvailable(node := node_map.GetNode(name)):
            return node
    return None


class Driver(FeatureCamera):
    readable_formats = re.compile(
        r"(Mono|Bayer..)(8|16|1[02](p|Packed)?)|(RGB|BGR)(8|10|12)(Packed)?"
    )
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
        return _node(self.device.GetNodeMap(), name)

    def _read(self, node: Any) -> str:
        return node.ToString()

    def _assign(self, node: Any, value: object) -> None:
        node.FromString(str(value).lower() if isinstance(value, bool) else str(value))

    def _set_gain(self, gain_db: float) -> None:
        """A classic GigE ace has only GainRaw, whose scale in dB differs from model to model."""
        if any(map(self.get, ("Gain", "GainAbs"))) or (raw := self.feature("GainRaw")) is None:
            super()._set_gain(gain_db)
        elif gain_db == 0:
            self._try_to_set("Off", "GainAuto")
            self.set(raw.GetMin(), "GainRaw")
        else:
            advice = 'in place of gain_db, give features = { GainAuto = "Off", GainRaw = N }'
            limits = f"with N from {raw.GetMin()} to {raw.GetMax()}"
            raise CameraLost(self.source, f"has no gain in dB; {advice} {limits}")

    def _open_with_its_triggers(self) -> None:
        """pylon's default configuration turns every trigger off. This does the rest of its work."""
        self.device.RegisterConfiguration(
            None, pylon.RegistrationMode_ReplaceAll, pylon.Cleanup_None
        )
        self.device.Open()
        self._try_to_set("Off", "ImageCompressionMode")
        self._try_to_set("Off", "GenDCStreamingMode")
        if (probe := _node(self.device.GetStreamGrabberNodeMap(), "ProbePacketSize")) is not None:
            probe.Execute()

    def _reports_readiness(self) -> bool:
        """A dart does not. It is ready for a trigger once its last frame has been retrieved."""
        with suppress(genicam.GenericException):
            self.device.WaitForFrameTriggerReady(0, pylon.TimeoutHandling_Return)
            return True
        return False

    def open(self, *, on_request: bool) -> None:
        with self.failing_as(CameraLost, "cannot be opened"):
            self.device, self._on_request = self._create(), on_request
            if on_request:
                self.device.Open()
            else:
                self._open_with_its_triggers()
            self.configure(on_request=on_request)
            self.device.MaxNumBuffer.Value = 2 if on_request else 10
            self.device.StartGrabbing(pylon.GrabStrategy_OneByOne)
            self._waits_for_readiness = on_request and self._reports_readiness()

    def check(self) -> None:
        # After a removal, frames may keep coming.
        if self.device.IsCameraDeviceRemoved() or not self.device.IsGrabbing():
            raise CameraLost(self.source, "was disconnected")

    def _trigger(self, timeout_ms: int) -> None:
        if self._waits_for_readiness:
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
                    result.GetArray(), result.Width, result.Height, self.pixel_format
                )
        self.check()
        return frame

    def close(self) -> None:
        device, self.device = self.device, None
        if device is not None:
            with suppress(genicam.GenericException):
                device.DestroyDevice()
