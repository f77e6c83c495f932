"""Video files and RTSP streams, through PyAV."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from specks import images
from specks.errors import FileError, wrap_file_errors
from specks.files import StrPath
from specks.sources.frame import Frame

_NETWORK_TIMEOUT_S = 5.0
_LIMITS = {"max_pixels": str(images.MAX_PIXELS)}


def _pixels(frame: av.VideoFrame) -> tuple[NDArray, int | None]:
    """The frame as displayed. Deeper video fills all 16 bits after conversion."""
    is_deep = frame.format.components[0].bits > 8 and not frame.format.has_palette
    if frame.format.name.startswith(("gray", "mono")):
        pixels = frame.to_ndarray(format="gray16le" if is_deep else "gray")
    else:
        pixels = frame.to_ndarray(format="rgb48le" if is_deep else "rgb24")
    upright = np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
    # A 16-bit grey stream may carry fewer bits, so only converted ones are known to be full.
    return upright, 16 if is_deep and not frame.format.name.startswith("gray16") else None


def _decode(container: InputContainer, name: str, is_file: bool) -> Iterator[Frame]:
    if not container.streams.video:
        raise FileError(name, "has no video stream")
    stream = container.streams.video[0]
    images.check_size(name, stream.codec_context.width, stream.codec_context.height)
    index, packets, first_s, last_s = 0, 0, None, 0.0
    for packet in container.demux(stream):
        packets += packet.size > 0
        for frame in packet.decode():
            if frame.is_corrupt or packet.is_corrupt:
                if is_file:
                    raise FileError(name, f"is truncated or damaged at frame {index}")
                continue
            time_s = None
            if frame.time is not None:
                first_s = frame.time if first_s is None else first_s
                time_s = last_s = frame.time - first_s
            pixels, bits = _pixels(frame)
            yield Frame(pixels, name, index, time_s, bits=bits)
            index += 1
    if is_file and (index == 0 or _ends_early(container, packets, last_s)):
        raise FileError(name, f"is truncated or damaged after {index} frames")


def _ends_early(container: InputContainer, packets: int, last_s: float) -> bool:
    """A cut file simply stops, so compare it with the length that its header states."""
    stream = container.streams.video[0]
    if stream.frames and packets >= stream.frames:
        return False
    if stream.frames and stream.average_rate:
        stated_s = stream.frames / float(stream.average_rate)
    elif container.duration and len(container.streams) == 1:
        stated_s = container.duration / av.time_base
    else:
        return False
    return last_s + 2 * last_s / max(packets - 1, 1) + 0.1 < stated_s and packets > 1


def read(path: StrPath) -> Iterator[Frame]:
    # A playlist that poses as a video must not make FFmpeg open a connection.
    options = {"protocol_whitelist": "file", **_LIMITS}
    with (
        wrap_file_errors(path, "is not a readable video", av.FFmpegError),
        av.open(str(Path(path).absolute()), options=options) as container,
    ):
        yield from _decode(container, str(path), is_file=True)


def read_stream(url: str, name: str) -> Iterator[Frame]:
    """`name` is the address without its password, for results and messages."""
    try:
        options = {"rtsp_transport": "tcp", **_LIMITS}
        with av.open(url, options=options, timeout=_NETWORK_TIMEOUT_S) as container:
            yield from _decode(container, name, is_file=False)
    except av.FFmpegError as error:
        raise FileError(name, f"cannot be read ({error.strerror})") from None
