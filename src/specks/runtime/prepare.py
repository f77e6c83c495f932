"""Bringing a frame to a model's channels, scale and bit depth."""

import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.runtime.card import Preparation
from specks.runtime.view_check import Appearance
from specks.sources.depth import white_of
from specks.sources.frame import Frame


def prepare(
    frame: Frame, how: Preparation, *, usual: Appearance | None = None, bits: int | None = None
) -> NDArray:
    """The frame at working scale: uint8 for an 8-bit model, else uint16."""
    white = white_of(frame, how.white, usual.darkest if usual else 0, bits)
    pixels = frame.pixels if how.channels == 3 else images.with_channels(frame.pixels, 1)
    pixels = images.rescaled(pixels, how.scale_for(frame.width, frame.height))
    dtype = np.uint8 if how.white == 255 else np.uint16
    if white != how.white or pixels.dtype != dtype:
        stretched = pixels * np.float32(how.white / white)
        pixels = np.minimum(stretched.round(), how.white).astype(dtype)
    return images.with_channels(pixels, how.channels)
