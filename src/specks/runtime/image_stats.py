"""The view check of version 1 models: a few numbers over the whole frame, with fixed limits."""

from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.settings import StrictModel

Trouble = Literal["dark", "saturated", "blurred", "unfamiliar"]

_PATCH, _PATCHES = 128, 5  # a large frame is judged by a grid of patches
_NOISE_IN_BANDS = np.array([0.0529, 0.0102, 0.0024])  # of white noise with variance 1
NOISE_KERNEL = np.outer([1, -2, 1], [1, -2, 1]).astype(np.float32) / 6  # Immerkær, 1996


class ImageStats(StrictModel):
    brightness: float = 0  # the mean, as a share of white
    saturated: float = 0  # the share of pixels at white
    # Contrast in three bands of detail, about 2, 4 and 8 px in size, less the sensor's noise.
    sharpness: float = 0
    texture: float = 0
    structure: float = 0
    focus: float = 0  # sharpness against structure, whatever the amount of either
    redness: float = 0  # the typical colour, against green
    blueness: float = 0


def _patches(pixels: NDArray) -> list[NDArray]:
    def cuts(length: int) -> list[slice]:
        if length <= 1.5 * _PATCH * _PATCHES:
            return [slice(None)]
        starts = np.linspace(0, length - _PATCH, _PATCHES).astype(int)
        return [slice(start, start + _PATCH) for start in starts]

    return [
        pixels[rows, columns] for rows in cuts(pixels.shape[0]) for columns in cuts(pixels.shape[1])
    ]


def _band_variances(grey: NDArray) -> NDArray:
    """Returns the variances of a Laplacian pyramid's levels two to four, and of the noise."""
    variances, level = [], cv2.pyrDown(grey)
    for _ in range(3):
        coarser = cv2.pyrDown(level)
        band = level - cv2.pyrUp(coarser, dstsize=level.shape[::-1])
        variances.append(cv2.norm(band, cv2.NORM_L2SQR) / band.size)
        level = coarser
    noise = cv2.norm(cv2.filter2D(grey, -1, NOISE_KERNEL), cv2.NORM_L1) / grey.size
    return np.array([*variances, noise**2 * np.pi / 2])


def image_stats(prepared: NDArray, white: int) -> ImageStats:
    sample = images.with_channels(np.ascontiguousarray(images.sparse(prepared, 100)), 3).reshape(
        -1, 3
    )
    mean = max(float(sample.mean()), 1e-3 * white)
    red, green, blue = np.log(np.median(sample, 0) + 0.1 * white).tolist()
    greys = (images.with_channels(patch, 1).astype(np.float32) for patch in _patches(prepared))
    *bands, noise = np.mean([_band_variances(grey) for grey in greys], 0)
    contrasts = np.sqrt(np.maximum(bands - noise * _NOISE_IN_BANDS, 0)) / mean
    focus = float(contrasts[0] / max(contrasts[2], 1e-6))
    saturated = float((sample.min(1) >= 0.98 * white).mean())
    values = mean / white, saturated, *contrasts.tolist(), focus, red - green, blue - green
    return ImageStats(**dict(zip(ImageStats.model_fields, values, strict=True)))


def trouble_with(
    look: ImageStats, least: ImageStats, most: ImageStats
) -> tuple[Trouble, str] | None:
    """Returns the kind and the cause, if a frame lies far outside the range."""

    def against(name: str) -> str:
        value, low, high = (getattr(which, name) for which in (look, least, most))
        return f"{name} is {value:.3f}; in training it was {low:.3f} to {high:.3f}"

    if look.brightness < 0.55 * least.brightness:
        return "dark", against("brightness")
    if look.saturated > most.saturated + 0.1 * (1 - most.saturated):
        return "saturated", against("saturated")
    if look.brightness > 1.7 * most.brightness:
        return "saturated", against("brightness")
    # Blur takes fine detail first, and leaves the coarse; an empty view has none of either.
    if look.structure < 0.12 * least.structure:
        return "unfamiliar", against("structure")
    if look.sharpness < 0.45 * least.sharpness:
        return "blurred", against("sharpness")
    if look.focus < 0.75 * least.focus:
        return "blurred", against("focus")
    for name in ("sharpness", "texture", "structure"):
        if (
            not 0.35 * getattr(least, name)
            <= getattr(look, name)
            <= 2.5 * getattr(most, name) + 0.005
        ):
            return "unfamiliar", against(name)
    for name in ("redness", "blueness"):
        low, high = getattr(least, name), getattr(most, name)
        if not abs(getattr(look, name) - (low + high) / 2) <= high - low + 0.12:
            return "unfamiliar", against(name)
    return None
