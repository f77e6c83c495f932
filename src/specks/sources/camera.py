"""What industrial cameras have in common: GenICam's standard features, and a frame on request."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import cv2
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from specks import images
from specks.errors import FileError
from specks.settings import LocalPath, StrictModel
from specks.sources.frame import Frame
from specks.sources.live import SILENCE_LIMIT_S

_PIXEL_FORMAT = re.compile(r"(Mono|Bayer(?:RG|GR|BG|GB)|RGB[aA]?|BGR[aA]?)([0-9]+)(?:p|Packed)?")
# The standard triggers that can hold a frame back. The last one that a camera has starts a frame.
_TRIGGERS = "AcquisitionStart", "FrameBurstStart", "FrameStart"
_TO_RGB = {
    "BGR": cv2.COLOR_BGR2RGB,
    "BGRA": cv2.COLOR_BGRA2RGB,
    "BAYERRG": cv2.COLOR_BayerRGGB2RGB,
    "BAYERGR": cv2.COLOR_BayerGRBG2RGB,
    "BAYERBG": cv2.COLOR_BayerBGGR2RGB,
    "BAYERGB": cv2.COLOR_BayerGBRG2RGB,
}


class CameraLost(FileError):
    """The camera cannot be reached or set up."""


class GrabFailed(FileError):
    """The camera is there, but gave no whole frame."""


class CameraSettings(StrictModel):
    """A setting that is left out stays as the camera has it."""

    exposure_us: PositiveFloat | None = None
    gain_db: float | None = None
    sensor_region: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    features: dict[str, bool | int | float | str] = {}  # any others, set first and in this order
    bits: int | None = Field(default=None, ge=8, le=16)  # how many are in use in 16-bit frames
    producer: LocalPath | None = None  # the maker's .cti file, for genicam: sources


class Camera(ABC):
    """One thread uses a camera at a time. After any error, close it and open it again."""

    is_live = True

    def __init__(self, source: str, settings: CameraSettings) -> None:
        self.source, self.settings = source, settings

    @abstractmethod
    def open(self, *, on_request: bool) -> None: ...

    @abstractmethod
    def check(self) -> None:
        """Raise if the camera is gone."""

    @abstractmethod
    def grab(self, timeout_s: float) -> Frame:
        """Returns a frame. If opened `on_request`, it was exposed after this call began."""

    @abstractmethod
    def close(self) -> None: ...

    def set_exposure(self) -> None:  # noqa: B027
        """Gives an open camera the exposure and gain of `settings`, if it has such features."""

    def _with_stated_bits(self, frame: Frame) -> Frame:
        is_stated = self.settings.bits and frame.pixels.itemsize > 1
        return replace(frame, bits=self.settings.bits) if is_stated else frame

    def stream(self) -> Generator[Frame]:
        with closing(self):
            self.open(on_request=False)
            started, index = time.perf_counter(), 0  # on Windows, `monotonic` ticks every 16 ms
            while True:
                frame = self.grab(SILENCE_LIMIT_S / 2)
                yield replace(frame, index=index, time_s=time.perf_counter() - started)
                index += 1


class FeatureCamera(Camera):
    """A camera that is set up through GenICam's standard features."""

    readable_formats: re.Pattern[str]  # the pixel formats that the driver's library gets right

    @abstractmethod
    def feature(self, name: str) -> Any | None:
        """Returns the GenICam node, or None if the camera does not have it."""

    @abstractmethod
    def _read(self, node: Any) -> str: ...

    @abstractmethod
    def _assign(self, node: Any, value: object) -> None: ...

    @contextmanager
    def failing_as(self, kind: type[FileError], cause: str) -> Iterator[None]:
        try:
            yield
        except FileError:
            raise
        except Exception as error:  # each maker's library has its own kinds
            detail = str(error).partition(" : ")[0] or type(error).__name__
            raise kind(self.source, f"{cause} ({detail})") from error

    def get(self, name: str) -> str | None:
        node = self.feature(name)
        return None if node is None else self._read(node)

    def set(self, value: object, *names: str) -> None:
        """Sets the first of these features that the camera has."""
        node = next((node for name in names if (node := self.feature(name)) is not None), None)
        if node is None:
            raise CameraLost(self.source, f"has no feature {names[0]}")
        with self.failing_as(CameraLost, f"refuses {names[0]} = {value}"):
            self._assign(node, value)

    def _try_to_set(self, value: object, name: str) -> bool:
        with suppress(CameraLost):
            self.set(value, name)
            return True
        return False

    def _set_gain(self, gain_db: float) -> None:
        self._try_to_set("Off", "GainAuto")
        self.set(gain_db, "Gain", "GainAbs")

    def set_exposure(self) -> None:
        settings = self.settings
        if settings.exposure_us is not None:
            self._try_to_set("Off", "ExposureAuto")
            self.set(settings.exposure_us, "ExposureTime", "ExposureTimeAbs")
        if settings.gain_db is not None:
            self._set_gain(settings.gain_db)

    def configure(self, *, on_request: bool) -> None:
        settings = self.settings
        self._try_to_set("Continuous", "AcquisitionMode")
        for name, value in settings.features.items():
            self.set(value, name)
        self.set_exposure()
        if settings.sensor_region:
            x, y, width, height = settings.sensor_region
            # An earlier offset would limit the new size.
            self._try_to_set(0, "OffsetX")
            self._try_to_set(0, "OffsetY")
            for name, value in {
                "Width": width,
                "Height": height,
                "OffsetX": x,
                "OffsetY": y,
            }.items():
                if value:
                    self.set(value, name)
        if self.feature("TriggerMode") is not None:
            self._configure_triggers(on_request=on_request)
        self.pixel_format = str(self.get("PixelFormat"))
        if not self.readable_formats.fullmatch(self.pixel_format):
            raise self.unreadable(f"the pixel format {self.pixel_format}")

    def _configure_triggers(self, *, on_request: bool) -> None:
        """A request uses the software trigger alone. A stream keeps every hardware trigger."""
        for trigger in _TRIGGERS:
            is_selected = self._try_to_set(trigger, "TriggerSelector")
            if (is_selected or self.feature("TriggerSelector") is None) and (
                on_request or self.get("TriggerSource") == "Software"
            ):
                self._try_to_set("Off", "TriggerMode")
        if on_request:
            self.set("On", "TriggerMode")
            self.set("Software", "TriggerSource")

    def unreadable(self, what: str) -> CameraLost:
        advice = (
            'choose an unpacked Mono or Bayer format, as in features = { PixelFormat = "Mono8" }'
        )
        return CameraLost(self.source, f"sends {what}, which cannot be read; {advice}")

    def frame_of(self, data: NDArray, width: int, height: int, pixel_format: str) -> Frame:
        """Copies a buffer's unpacked pixels into a grey or RGB frame."""
        if not (known := _PIXEL_FORMAT.fullmatch(pixel_format)):
            raise self.unreadable(f"the pixel format {pixel_format}")
        layout, bits, pixels = known[1].upper(), int(known[2]), data.reshape(height, width, -1)
        if layout in _TO_RGB:
            pixels = cv2.cvtColor(pixels, _TO_RGB[layout])
        else:
            pixels = pixels[..., :3].copy()
        # Some cameras send 12 bits under the name Mono16, so 16 says nothing of the range.
        frame = Frame(
            images.checked(pixels, self.source), self.source, bits=bits if bits < 16 else None
        )
        return self._with_stated_bits(frame)
