"""What the training frames' pixels are like: channels, depth and levels."""

from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.datasets.dataset import Sample, spread_over
from specks.files import fingerprint
from specks.runtime.card import Preparation
from specks.runtime.prepare import prepare
from specks.sources.depth import ValueRange, common_white
from specks.sources.reader import read_image, read_preview
from specks.threads import map_ahead
from specks.training.model import Levels

_FRAMES_SURVEYED = 48
_COLOUR_NOISE = 2  # grey video saved as colour differs this much between channels


def _look_at(sample: Sample) -> tuple[bool, ValueRange]:
    """Whether the image has colour, and its range of values."""
    frame = read_preview(sample.image, 256)
    pixels = frame.pixels
    has_colour = pixels.ndim == 3 and any(
        cv2.absdiff(pixels[..., 1], pixels[..., other]).max() > _COLOUR_NOISE for other in (0, 2)
    )
    return has_colour, ValueRange.of(frame, has_objects=len(sample.xyxy) > 0)


def channels_and_white(samples: list[Sample]) -> tuple[Literal[1, 3], int]:
    """The model's channels, which are grey unless a frame has colour, and its white."""
    looks = list(map_ahead(_look_at, spread_over(samples, _FRAMES_SURVEYED)))
    if any(own.white > 255 for _, own in looks):  # only the values tell 16-bit files apart
        looks = list(map_ahead(_look_at, samples))
    colours, ranges = zip(*looks, strict=True)
    return 3 if any(colours) else 1, common_white(ranges)


def load_prepared(sample: Sample, how: Preparation) -> tuple[NDArray, str]:
    """A sample's prepared pixels and its file's fingerprint."""
    return prepare(read_image(sample.image), how), fingerprint(sample.image)


def levels_of(prepared: list[NDArray], how: Preparation) -> Levels:
    sampled = [
        images.sparse(frame, 64).reshape(-1, how.channels) for frame in spread_over(prepared, 200)
    ]
    shares = np.concatenate(sampled) / how.white
    spread = max(float((shares**how.gamma).std(0).mean()), 1e-4)
    return Levels(mean=tuple(shares.mean(0).tolist()), spread=spread)
