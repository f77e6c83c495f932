"""Operations on pixels: H×W grey or H×W×3 RGB arrays of uint8 or uint16."""

from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from specks.errors import FileError

MAX_PIXELS = 250_000_000
MAX_JPEG_SIDE = 65_500

# By EXIF and TIFF orientation: swap the axes, then reverse the rows, then reverse the columns.
_ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


def check_size(source: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        limit = f"{MAX_PIXELS // 1_000_000} million"
        raise FileError(source, f"has {width}×{height} pixels; the limit is {limit} a frame")


def checked(pixels: NDArray, source: object) -> NDArray:
    """`pixels` as grey or RGB, without an alpha channel."""
    if pixels.dtype not in (np.uint8, np.uint16):
        if pixels.dtype.newbyteorder() == np.uint16:
            return checked(pixels.astype(np.uint16), source)
        raise FileError(source, f"has {pixels.dtype} pixels; only uint8 and uint16 are supported")
    if pixels.size == 0 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise FileError(source, f"has shape {pixels.shape}; expected H×W or H×W×3")
    check_size(source, pixels.shape[1], pixels.shape[0])
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]


def displayed_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    swapped = orientation in _ORIENTATIONS and _ORIENTATIONS[orientation][0]
    return (height, width) if swapped else (width, height)


def displayed(pixels: NDArray, orientation: int) -> NDArray:
    """Stored pixels, turned as a viewer shows them."""
    if orientation not in _ORIENTATIONS:
        return pixels
    swap, reverse_rows, reverse_columns = _ORIENTATIONS[orientation]
    turned = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(
        turned[:: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1]
    )


def with_channels(pixels: NDArray, channels: int) -> NDArray:
    if (pixels.ndim == 2) == (channels == 1):
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB)


def halved(pixels: NDArray, scale: float) -> tuple[NDArray, float]:
    """The pixels, halved until the scale that remains is 0.5 or more, and that scale.

    Halving is several times faster than any other resize that averages.
    """
    while scale < 0.5:
        pixels, scale = rescaled(pixels, 0.5), 2 * scale
    return pixels, scale


def rescaled(pixels: NDArray, scale: float, out: NDArray | None = None) -> NDArray:
    """Resize so that a point at x lands at exactly x · scale."""
    if scale == 1:
        return pixels
    pixels, scale = halved(pixels, scale)
    method = cv2.INTER_AREA if scale == 0.5 else cv2.INTER_LINEAR
    return cv2.resize(pixels, None, out, scale, scale, method)


def pyramid(pixels: NDArray, levels: int) -> list[NDArray]:
    """The pixels and their halvings, `levels` in all. A side of one pixel is not halved."""
    made = [pixels]
    while len(made) < levels:
        last = made[-1]
        made.append(rescaled(last, 0.5) if min(last.shape[:2]) > 1 else last[:1, :1])
    return made


def sparse(pixels: NDArray, side: int = 256) -> NDArray:
    """An even sample of about `side`² pixels, for cheap statistics."""
    step = max(int((pixels.shape[0] * pixels.shape[1]) ** 0.5 / side), 1)
    return pixels[::step, ::step]


def viewable(pixels: NDArray) -> NDArray:
    """8-bit RGB for people to look at. Deeper frames are stretched to fill the range."""
    if pixels.dtype != np.uint8:
        low, high = np.percentile(sparse(pixels), [0.01, 99.99])
        stretched = (pixels.astype(np.float32) - float(low)) * float(255 / max(high - low, 1))
        pixels = stretched.clip(0, 255).astype(np.uint8)
    return with_channels(pixels, 3)


def encode(pixels: NDArray, suffix: str) -> bytes:
    if suffix == ".jpg" and pixels.ndim == 3:  # OpenCV would halve the resolution of the colour
        return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 95, colorsubsampling="444")
    stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(suffix, stored)[1].tobytes()


def save(pixels: NDArray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(pixels, path.suffix))
