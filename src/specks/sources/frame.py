"""A picture and what is known about it."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath

from numpy.typing import NDArray


def file_stem(source: str) -> str:
    """The source's name, fit to start a file name on any platform."""
    return re.sub(r'[<>:"/\\|?*]', "-", PurePath(source).stem)


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: NDArray  # H×W or H×W×3 (RGB), uint8 or uint16, as displayed
    source: str
    index: int = 0  # within the source
    time_s: float | None = None  # since the source's start
    um_per_px: float | None = None  # None unless the file is calibrated
    bits: int | None = None  # significant bits, when the file or camera states them
    position: dict[str, int] = field(default_factory=dict)  # in a stack, by axis: T, Z, C, P
    dropped: int = 0  # frames that a live source has lost so far, to damage or a slow consumer
    has_16_bit_sensor: bool = False  # If so, it is a 16-bit frame however dark it is.

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    @property
    def stem(self) -> str:
        return file_stem(self.source)
