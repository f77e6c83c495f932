"""PNG, JPEG, BMP and WebP files."""

import io
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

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

# Pillow warns of odd EXIF blocks, which cameras often write. `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF|Metadata Warning|Truncated File Read")


class _Header(NamedTuple):
    width: int
    height: int
    orientation: int
    is_jpeg: bool
    is_grey: bool


def _orientation(image: Image.Image) -> int:
    """An EXIF block that cannot be parsed counts as none, as it does in viewers."""
    try:
        # The base class reads the header alone, where a PNG's method decodes all its pixels.
        return Image.Image.getexif(image).get(_ORIENTATION_TAG, 1)
    except SyntaxError, ValueError, struct.error:
        return 1


def _read_header(file: BinaryIO, name: object) -> _Header:
    with wrap_file_errors(name, "has a damaged header", SyntaxError, ValueError):
        file.seek(0)
        signature = file.read(2)
        if signature not in _READERS:
            cause = "is not a PNG, JPEG, BMP or WebP image" if signature else "is empty"
            raise FileError(name, cause)
        file.seek(0)
        image = _READERS[signature](file)
        orientation = _orientation(image) if "exif" in image.info else 1
    images.check_size(name, *image.size)
    return _Header(*image.size, orientation, image.format == "JPEG", image.mode in ("L", "LA"))


def size(path: StrPath) -> tuple[int, int]:
    with wrap_file_errors(path, "cannot be read"), open(path, "rb", buffering=0) as file:
        plain_png = _PLAIN_PNG.match(file.read(64))
    if plain_png:  # five times as fast as Pillow, which counts in a set of 100,000
        width, height = struct.unpack(">II", plain_png[1])
        images.check_size(path, width, height)
        return width, height
    with wrap_file_errors(path, "cannot be read"), open(path, "rb") as file:
        return images.displayed_size(*_read_header(file, path)[:3])


def _decode_jpeg(content: bytes, header: _Header, min_side: int) -> NDArray:
    """OpenCV would paint the missing part of a damaged JPEG grey; this decoder raises."""
    space = "GRAY" if header.is_grey else "RGB"

    def attempt(strict: bool) -> NDArray:
        return simplejpeg.decode_jpeg(
            content, space, min_height=min_side, min_width=min_side, strict=strict
        )

    try:
        return attempt(strict=True)
    except ValueError as warning:
        if _HARMLESS.search(str(warning)) and content.rstrip(b"\0").endswith(b"\xff\xd9"):
            return attempt(strict=False)
        raise


def _without_png_notes(content: bytes) -> bytes:
    """Drop a PNG's colour profile and other notes, of which libpng would print complaints."""
    if not content.startswith(b"\x89PNG") or _PLAIN_PNG.match(content):
        return content
    kept, start = [content[:8]], 8
    while (kind := content[start + 4 : start + 8]) not in (b"IDAT", b"acTL", b""):
        end = start + 12 + int.from_bytes(content[start : start + 4])
        if kind[:1].isupper():  # the format marks needed chunks so
            kept.append(content[start:end])
        start = end
    return b"".join([*kept, memoryview(content)[start:]])


def decode(content: bytes, name: object, min_side: int = 0) -> NDArray:
    """The picture as displayed. With `min_side` it may come smaller, where that is faster."""
    header = _read_header(io.BytesIO(content), name)
    with wrap_file_errors(name, "is truncated or damaged", ValueError, cv2.error):
        if header.is_jpeg:
            pixels = _decode_jpeg(content, header, min_side)
        else:
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
            flags |= 0 if header.is_grey else cv2.IMREAD_ANYCOLOR
            decoded = cv2.imdecode(np.frombuffer(_without_png_notes(content), np.uint8), flags)
            if decoded is None:
                raise FileError(name, "is truncated or damaged")
            pixels = cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB) if decoded.ndim == 3 else decoded
    return images.displayed(images.checked(pixels, name), header.orientation)


def from_pil(image: Image.Image, name: object) -> NDArray:
    """A PIL image's pixels as displayed."""
    images.check_size(name, *image.size)
    with wrap_file_errors(name, "cannot be read", SyntaxError, ValueError, AssertionError):
        image.load()  # this turns a TIFF upright, and takes its orientation away
        if image.mode.startswith("I"):
            pixels = np.asarray(image)
            if pixels.size and pixels.min() >= 0 and pixels.max() < 2**16:
                pixels = pixels.astype(np.uint16)
        elif image.mode in ("L", "RGB", "F"):
            pixels = np.asarray(image)
        else:
            # Pillow converts "La" only to "LA", and warns if a palette's transparency is dropped.
            is_grey = image.mode in ("1", "LA", "La")
            pixels = np.asarray(image.convert("LA" if is_grey else "RGBA"))
            pixels = pixels[..., 0] if is_grey else pixels
        return images.displayed(images.checked(pixels, name), _orientation(image))


def read_pixels(path: StrPath, min_side: int = 0) -> NDArray:
    return decode(read_bytes(path, _MAX_FILE_MB), path, min_side)


def read(path: StrPath) -> Iterator[Frame]:
    yield Frame(read_pixels(path), str(path))
