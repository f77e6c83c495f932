"""What industrial cameras have in common: GenICam's standard features, and a frame on request."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import cv2
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from specks import images
from specks.errors import FileError
from specks.settings import LocalPath, StrictModel
from specks.sources.frame import Frame
from specks.sources.live import SILENCE_LIMIT_S

_PIXEL_FORMAT = re.compile(r"(Mono|Bayer(?:RG|GR|BG|GB)|RGB[aA]?|BGR[aA]?)([0-9]+)(?:p|Packed)?")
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
    """What is left out stays as the camera has it."""

    exposure_us: PositiveFloat | None = None
    gain_db: float | None = None
    sensor_region: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    features: dict[str, bool | int | float | str] = {}  # any others, set first and in this order
    producer: LocalPath | None = None  # the maker's .cti file, for genicam: sources


class Camera(ABC):
    """Used by one thread at a time. After any error it must be closed, and opened again."""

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
        """If opened `on_request`, a frame exposed after this call began."""

    @abstractmethod
    def close(self) -> None: ...

    def stream(self) -> Generator[Frame]:
        with closing(self):
            self.open(on_request=False)
            started, index = time.perf_counter(), 0  # on Windows, `monotonic` ticks every 16 ms
            while True:
                frame = self.grab(SILENCE_LIMIT_S / 2)
                yield Frame(
                    frame.pixels, self.source, index, time.perf_counter() - started, bits=frame.bits
                )
                index += 1


class FeatureCamera(Camera):
    @abstractmethod
    def feature(self, name: str) -> Any | None:
        """The GenICam node, if the camera has it."""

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

    def set(self, value: object, *names: str) -> None:
        """The first of these features that the camera has."""
        node = next((node for name in names if (node := self.feature(name)) is not None), None)
        if node is None:
            raise CameraLost(self.source, f"has no feature {names[0]}")
        with self.failing_as(CameraLost, f"refuses {names[0]} = {value}"):
            self._assign(node, value)

    def _set_if_there(self, value: object, name: str) -> None:
        with suppress(CameraLost):
            self.set(value, name)

    def configure(self) -> None:
        settings = self.settings
        self._set_if_there("Continuous", "AcquisitionMode")
        for name, value in settings.features.items():
            self.set(value, name)
        if settings.exposure_us is not None:
            self._set_if_there("Off", "ExposureAuto")
            self.set(settings.exposure_us, "ExposureTime", "ExposureTimeAbs")
        if settings.gain_db is not None:
            self._set_if_there("Off", "GainAuto")
            self.set(settings.gain_db, "Gain", "GainAbs")
        if settings.sensor_region:
            x, y, width, height = settings.sensor_region
            # An earlier offset would limit the new size.
            self._set_if_there(0, "OffsetX")
            self._set_if_there(0, "OffsetY")
            for name, value in {
                "Width": width,
                "Height": height,
                "OffsetX": x,
                "OffsetY": y,
            }.items():
                if value:
                    self.set(value, name)

    def configure_trigger(self, *, on_request: bool, source_now: str) -> None:
        """A stream keeps a hardware trigger, such as a strobe's."""
        self._set_if_there("FrameStart", "TriggerSelector")
        if on_request:
            self.set("On", "TriggerMode")
            self.set("Software", "TriggerSource")
        elif source_now == "Software":
            self.set("Off", "TriggerMode")

    def frame_of(self, data: NDArray, width: int, height: int, pixel_format: str) -> Frame:
        """A copy of a buffer's unpacked pixels, as grey or RGB."""
        if not (known := _PIXEL_FORMAT.fullmatch(pixel_format)):
            wanted = 'choose a Mono, Bayer or RGB one, as in features = { PixelFormat = "Mono8" }'
            raise CameraLost(self.source, f"sends the pixel format {pixel_format}; {wanted}")
        layout, bits, pixels = known[1].upper(), int(known[2]), data.reshape(height, width, -1)
        if layout in _TO_RGB:
            pixels = cv2.cvtColor(pixels, _TO_RGB[layout])
        else:
            pixels = pixels[..., :3].copy()
        return Frame(images.checked(pixels, self.source), self.source, bits=bits)
