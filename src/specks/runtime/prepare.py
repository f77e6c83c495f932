"""Bringing a frame to a model's channels, scale and bit depth."""

import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.errors import FileError
from specks.runtime.card import Appearance, Preparation, Tiling
from specks.sources.frame import Frame

_HOW_TO_SAY = "say how many bits it uses with --bits (`bits=` in Python)"
_MOST_OF_14_BITS = 2**14 - 1


def _white_of_deep(frame: Frame, pixels: NDArray, white: int, usual: Appearance | None) -> int:
    """The value that means white in a 16-bit frame, which may use only some of its bits."""
    if white == 255:
        if frame.bits:
            return 2**frame.bits - 1
        if (peak := int(pixels.max())) > _MOST_OF_14_BITS:
            return 2**16 - 1
        cause = f"is 16-bit with values up to {peak}, and the model is 8-bit"
        raise FileError(frame.source, f"{cause}; {_HOW_TO_SAY}")
    # One bit more or less is a brighter or darker scene. Much more is another kind of file.
    sample = images.sparse(pixels, 64)
    if white < 2**15 and (typical := np.median(sample)) > 2 * white:
        cause = f"has values around {typical:.0f}, and the model's go up to {white}"
        raise FileError(frame.source, f"{cause}; {_HOW_TO_SAY}")
    darkest = usual.least.brightness * white if usual else 0
    if sample.mean() < darkest / 4 and 0 < (peak := int(pixels.max())) <= white // 4:
        cause = (
            f"has values up to {peak}, and the model's go up to {white}: it is dark or shallower"
        )
        raise FileError(frame.source, f"{cause}; {_HOW_TO_SAY}")
    return white


def prepare(
    frame: Frame,
    how: Preparation,
    *,
    usual: Appearance | None = None,
    bits: int | None = None,
    tiling: Tiling | None = None,
) -> NDArray:
    """The frame at working scale: uint8 for an 8-bit model, else uint16.

    Given a `tiling`, it is also padded for that, where doing so now saves a copy.
    """
    pixels = frame.pixels if how.channels == 3 else images.with_channels(frame.pixels, 1)
    scale = how.scale_for(frame.width, frame.height)
    has_channels = (pixels.ndim == 2) == (how.channels == 1)
    if tiling and has_channels and pixels.dtype == np.uint8 and how.white == 255:
        return images.rescaled(pixels, scale, tiling.multiple, tiling.fill)
    pixels = images.rescaled(pixels, scale)
    if pixels.dtype == np.uint8:
        white = 255
    else:
        white = 2**bits - 1 if bits else _white_of_deep(frame, pixels, how.white, usual)
    dtype = np.uint8 if how.white == 255 else np.uint16
    if white != how.white or pixels.dtype != dtype:
        stretched = pixels * np.float32(how.white / white)
        pixels = np.minimum(stretched.round(), how.white).astype(dtype)
    return images.with_channels(pixels, how.channels)
