"""What white is in a frame. Training, detection and cameras all decide it here.

A 16-bit frame may use only 10, 12 or 14 of its bits. The user's word counts first, then what the
file or camera states, and last what the values show.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.errors import FileError
from specks.sources.frame import Frame

_HOW_TO_SAY = "say how many bits it uses with --bits (`bits` in Python or for a station's camera)"
_WHITE_OF_14_BITS = 2**14 - 1
# Two bits less make a frame four times darker. Scenes in one set rarely differ that much.
_SUSPICIOUSLY_DARKER = 3


def _often_exceeds(pixels: NDArray, white: int) -> bool:
    """Over 1% of the pixels lie above `white`: more than hot pixels or a time stamp explain."""
    sample = images.sparse(pixels, 64)
    return bool(100 * np.count_nonzero(sample > white) > sample.size)


def _peak(pixels: NDArray) -> int:
    """The largest value, apart from hot pixels."""
    return int(cv2.medianBlur(np.ascontiguousarray(pixels), 3).max())


def stated_white(frame: Frame) -> int | None:
    """The white that the frame's type or source states, unless its values contradict that."""
    if frame.pixels.dtype == np.uint8:
        return 255
    if frame.bits and not _often_exceeds(frame.pixels, 2**frame.bits - 1):
        return 2**frame.bits - 1
    return None


def white_of(frame: Frame, model_white: int, darkest: float = 0, bits: int | None = None) -> int:
    """The value in `frame` that corresponds to the model's white.

    `darkest` is the mean of the darkest training frame, as a share of white. `bits` is the user's
    word on the frame's depth. A frame whose depth is in doubt raises FileError.
    """
    pixels = frame.pixels
    if pixels.dtype == np.uint8:
        return 255
    if bits:
        return 2 ** int(bits) - 1
    stated = stated_white(frame)
    if model_white == 255:
        if stated:
            return stated
        if frame.has_16_bit_sensor or _often_exceeds(pixels, _WHITE_OF_14_BITS):
            return 2**16 - 1
        if (peak := _peak(pixels)) > _WHITE_OF_14_BITS:
            return 2**16 - 1
        cause = f"is 16-bit with values up to {peak}, and the model is 8-bit"
        raise FileError(frame.source, f"{cause}; {_HOW_TO_SAY}")
    white, sample = stated or model_white, images.sparse(pixels, 64)
    models = f"and the model's go up to {model_white}"
    if stated:
        # Dark training files that stated no depth make a model seem shallower than its camera.
        is_dark = stated > model_white and sample.mean() < darkest * stated / 2
        if not (is_dark and 0 < (peak := _peak(pixels)) <= model_white):
            return stated
        cause = f"states {frame.bits} bits but has values up to {peak}, {models}"
    # One bit more or less is a brighter or darker scene. Much more is another kind of file.
    elif white < 2**15 and (typical := np.median(sample)) > 2 * white:
        cause = f"has values around {typical:.0f}, {models}"
    elif sample.mean() < darkest * white / 4 and 0 < (peak := _peak(pixels)) <= white // 4:
        cause = f"has values up to {peak}, {models}: it is dark or shallower"
    else:
        return white
    raise FileError(frame.source, f"{cause}; {_HOW_TO_SAY}")


class ValueRange(NamedTuple):
    """The range of one training frame."""

    source: str
    white: int  # as stated, or else of the fewest bits that hold its values
    is_stated: bool
    mean: float
    has_objects: bool

    @classmethod
    def of(cls, frame: Frame, has_objects: bool) -> Self:
        if not (white := (stated := stated_white(frame))):
            needed = _peak(frame.pixels).bit_length()
            white = 2 ** max(needed + needed % 2, 10) - 1
        mean = float(images.sparse(frame.pixels, 64).mean())
        return cls(frame.source, white, bool(stated), mean, has_objects)


def common_white(ranges: Sequence[ValueRange]) -> int:
    """The white of a model for these frames.

    Frames of a stated depth are scaled to it. The others are taken as they are, so one that looks
    shallower than the rest raises FileError.
    """
    deepest = max(ranges, key=lambda own: own.white)
    darkest = min(
        own.mean / own.white for own in ranges if own.is_stated or own.white == deepest.white
    )
    for own in ranges:
        is_dark = own.mean / deepest.white < darkest / _SUSPICIOUSLY_DARKER
        if is_dark and own.has_objects and not own.is_stated:
            raise FileError(
                own.source,
                f"seems to use {own.white.bit_length()} of its 16 bits, while {deepest.source} "
                f"uses {deepest.white.bit_length()}; save all frames with one range of values",
            )
    return deepest.white
