"""The one way in for frames: every command reads through this module."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import islice
from types import ModuleType

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from specks import images
from specks.errors import FileError, SpecksError, extras_explained
from specks.files import StrPath
from specks.sources import live, pictures
from specks.sources.camera import Camera, CameraSettings
from specks.sources.folders import list_folder
from specks.sources.frame import Frame
from specks.threads import read_ahead

type ImageLike = StrPath | bytes | bytearray | memoryview | NDArray | Image.Image | Frame

_VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")
# Each reader is imported when its first file comes up: some are slow to load, some are extras.
_READERS = {
    **dict.fromkeys(pictures.SUFFIXES, "pictures"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    **dict.fromkeys(_VIDEO_SUFFIXES, "video"),
    ".nd2": "nikon",
}
_WEBCAM = re.compile(r"webcam:([0-9]+)")
_STREAM = re.compile(r"(rtsps?://)(?:.*@)?([^?]*).*", re.IGNORECASE)


def _kind(path: StrPath) -> str | None:
    return _READERS.get("." + os.fspath(path).rpartition(".")[2].lower())


def is_image(path: StrPath) -> bool:
    return _kind(path) in ("pictures", "tiff")


def holds_frames(path: StrPath) -> bool:
    return _kind(path) is not None


def is_camera(source: StrPath) -> bool:
    return str(source).startswith(("basler:", "genicam:"))


def camera_for(source: str, settings: CameraSettings) -> Camera:
    return _module(source.partition(":")[0], source).Driver(source, settings)


def is_live(source: StrPath) -> bool:
    return is_camera(source) or bool(
        _WEBCAM.fullmatch(str(source)) or _STREAM.fullmatch(str(source))
    )


def public_name(source: str) -> str:
    """The source without a stream's password, which comes before the @ or after the ?."""
    return stream[1] + stream[2] if (stream := _STREAM.fullmatch(source)) else source


def is_video(source: StrPath) -> bool:
    return _kind(source) == "video" or is_live(source)


def _reader(path: StrPath) -> ModuleType:
    if (kind := _kind(path)) is None:
        if os.path.isdir(path):
            raise FileError(path, "is a folder; name one file")
        if not os.path.exists(path):
            raise FileError(path, "no such file or folder")
        raise FileError(path, f"is not a supported kind of file ({', '.join(sorted(_READERS))})")
    return _module(kind, path)


def _module(kind: str, source: StrPath) -> ModuleType:
    try:
        with extras_explained():
            return import_module(f"specks.sources.{kind}")
    except SpecksError as error:
        raise FileError(source, str(error)) from None


def image_size(path: StrPath) -> tuple[int, int]:
    """Width and height as displayed, from the header alone."""
    if _kind(path) == "pictures":
        return pictures.size(path)
    if _kind(path) == "tiff":
        return _reader(path).size(path)
    raise FileError(path, "is not a PNG, JPEG, BMP, WebP or TIFF image")


def holds_one_frame(path: StrPath) -> bool:
    """This goes by the name, or a TIFF's header. The file may still prove unreadable."""
    if _kind(path) == "tiff" and not is_live(path):
        return _reader(path).holds_one_frame(path)
    return _kind(path) == "pictures" and not is_live(path)


def _only(frames: Iterator[Frame], name: object) -> Frame:
    if len(first := list(islice(frames, 2))) != 1:
        raise FileError(name, "holds several frames; go through them with specks.read_frames")
    return first[0]


def read_image(path: StrPath) -> Frame:
    """The frame of a file that holds exactly one."""
    return _only(_reader(path).read(path), path)


def count_frames(path: StrPath) -> int:
    return 1 if _kind(path) == "pictures" else _reader(path).count(path)


def read_frame_at(path: StrPath, index: int) -> Frame:
    """One frame of a video or stack, without decoding all before it. It may lack its time."""
    if not 0 <= index < count_frames(path):
        raise FileError(path, f"has no frame {index}")
    return _reader(path).read_at(path, index)


def as_frame(image: ImageLike, name: str = "the frame") -> Frame:
    """One image in any form that a program may hold it. Errors call it `name`."""
    if isinstance(image, np.ndarray):
        return Frame(images.checked(image, name), name)
    if isinstance(image, Frame):
        return image
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, Image.Image):
        return Frame(pictures.from_pil(image, name), name)
    if not isinstance(image, bytes | bytearray | memoryview):
        wanted = "an array, a path, a PIL image or an image file's bytes"
        raise FileError(name, f"must be {wanted}, not {type(image).__name__}")
    if (content := bytes(image)).startswith((b"II", b"MM")):
        return _only(_module("tiff", name).read(name, content), name)
    return Frame(pictures.decode(content, name), name)


def read_preview(path: StrPath, min_side: int) -> Frame:
    """An image, at a reduced size where that is quicker to decode."""
    if _kind(path) == "pictures":
        return Frame(pictures.read_pixels(path, min_side), str(path))
    return read_image(path)


def read_source(source: StrPath, channel: int | None) -> Iterator[Frame]:
    """The frames of one file, stream or camera, decoded as they are asked for."""
    if is_camera(source):
        yield from live.keep_up(camera_for(str(source), CameraSettings()).stream(), str(source))
    elif webcam := _WEBCAM.fullmatch(str(source)):
        yield from live.keep_up(live.read_webcam(int(webcam[1])), str(source))
    elif _STREAM.fullmatch(str(source)):
        name = public_name(str(source))
        yield from live.keep_up(_module("video", name).read_stream(source, name), name)
    else:
        found = False
        for frame in _reader(source).read(source):
            if channel is None or frame.position.get("C", 0) == channel:
                found = True
                yield frame
        if not found:
            raise FileError(source, f"has no channel {channel}; channels count from 0")


def list_sources(
    sources: Iterable[StrPath], skip: StrPath | None = None
) -> Iterator[str | FileError]:
    """The sources, with each folder's images and videos in its place, less those below `skip`."""
    for source in sources:
        try:
            if not (is_live(source) or os.path.lexists(source)):
                raise FileError(source, "no such file or folder")
            if not os.path.isdir(source):
                yield os.fspath(source)
            elif files := list_folder(source, _kind, skip):
                yield from files
            else:
                raise FileError(source, "holds no images or videos")
        except FileError as error:
            yield error


def _read_all(
    sources: Iterable[StrPath], channel: int | None, skip: StrPath | None = None
) -> Iterator[Frame | FileError]:
    for source in list_sources(sources, skip):
        try:
            yield from [source] if isinstance(source, FileError) else read_source(source, channel)
        except FileError as error:
            yield error


def read_frames(
    *sources: StrPath,
    channel: int | None = None,
    on_error: Callable[[FileError], None] | None = None,
    skip: StrPath | None = None,
) -> Iterator[Frame]:
    """Frames of files, folders, `rtsp://` streams and cameras, decoded ahead of their use.

    A source that fails raises, or is handed to `on_error` while the others go on. `skip` is a
    folder to leave out, such as the one that results go to.
    """
    items = _read_all(sources, channel, skip)
    for item in items if any(map(is_live, sources)) else read_ahead(items):
        if isinstance(item, Frame):
            yield item
        elif on_error:
            on_error(item)
        else:
            raise item
