"""PNG, JPEG, BMP and WebP files."""

import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from specks import images
from specks.errors import FileError, wrap_file_errors
from specks.files import StrPath, read_bytes
from specks.sources.frame import Frame

SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".webp"}
_MAX_FILE_MB = 2000
_ORIENTATION_TAG = 0x0112
# Pillow's readers are used directly: `Image.open` has its own, process-wide pixel limit.
_READERS: dict[bytes, Callable[..., Image.Image]] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
}
# Pixels straight after the header, so no EXIF.
_PLAIN_PNG = re.compile(rb"\x89PNG.{8}IHDR(.{8}).{13}IDAT", re.DOTALL)
# libjpeg's warnings about files whose pixels are all there.
_HARMLESS = re.compile("extraneous bytes|Invalid SOS|unknown JFIF|Unknown Adobe|bad ICC")


class _Header(NamedTuple):
    width: int
    height: int
    orientation: int
    is_jpeg: bool
    is_grey: bool


def _read_header(path: StrPath) -> _Header:
    damaged = wrap_file_errors(path, "has a damaged header", SyntaxError, ValueError)
    with damaged, open(path, "rb") as file:
        signature = file.read(2)
        if signature not in _READERS:
            cause = "is not a PNG, JPEG, BMP or WebP image" if signature else "is empty"
            raise FileError(path, cause)
        file.seek(0)
        image = _READERS[signature](file)
        orientation = 1
        if "exif" in image.info:
            exif = Image.Exif()
            exif.load(image.info["exif"])
            orientation = exif.get(_ORIENTATION_TAG, 1)
    images.check_size(path, *image.size)
    return _Header(*image.size, orientation, image.format == "JPEG", image.mode in ("L", "LA"))


def size(path: StrPath) -> tuple[int, int]:
    with wrap_file_errors(path, "cannot be read"), open(path, "rb", buffering=0) as file:
        plain_png = _PLAIN_PNG.match(file.read(64))
    if plain_png:  # five times as fast as Pillow, which counts in a set of 100,000
        width, height = struct.unpack(">II", plain_png[1])
        images.check_size(path, width, height)
        return width, height
    return images.displayed_size(*_read_header(path)[:3])


def _decode_jpeg(content: bytes, header: _Header, min_side: int) -> NDArray:
    """OpenCV would paint the missing part of a damaged JPEG grey; this decoder raises."""
    space = "GRAY" if header.is_grey else "RGB"

    def decode(strict: bool) -> NDArray:
        return simplejpeg.decode_jpeg(
            content, space, min_height=min_side, min_width=min_side, strict=strict
        )

    try:
        return decode(strict=True)
    except ValueError as warning:
        if _HARMLESS.search(str(warning)) and content.rstrip(b"\0").endswith(b"\xff\xd9"):
            return decode(strict=False)
        raise


def read_pixels(path: StrPath, min_side: int = 0) -> NDArray:
    """The picture as displayed. With `min_side` it may come smaller, where that is faster."""
    header = _read_header(path)
    content = read_bytes(path, _MAX_FILE_MB)
    with wrap_file_errors(path, "is truncated or damaged", ValueError, cv2.error):
        if header.is_jpeg:
            pixels = _decode_jpeg(content, header, min_side)
        else:
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
            flags |= 0 if header.is_grey else cv2.IMREAD_ANYCOLOR
            decoded = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
            if decoded is None:
                raise FileError(path, "is truncated or damaged")
            pixels = cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB) if decoded.ndim == 3 else decoded
    return images.displayed(images.checked(pixels, path), header.orientation)


def read(path: StrPath) -> Iterator[Frame]:
    yield Frame(read_pixels(path), str(path))
