"""Video files and RTSP streams, through PyAV."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from specks import images
from specks.errors import FileError, wrap_file_errors
from specks.files import StrPath
from specks.sources.frame import Frame
from specks.sources.live import SILENCE_LIMIT_S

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


def _decoded(packet: av.Packet) -> Sequence[av.VideoFrame | None]:
    """The frames that this packet completes, with None for a damaged one."""
    try:
        frames = cast(list[av.VideoFrame], packet.decode())
    except av.FFmpegError:
        return [None]
    return [None if frame.is_corrupt or packet.is_corrupt else frame for frame in frames]


def _decode(container: InputContainer, name: str, is_file: bool) -> Iterator[Frame]:
    """Damage ends a file with an error. A live stream skips it and counts it as dropped."""
    if not container.streams.video:
        raise FileError(name, "has no video stream")
    stream = container.streams.video[0]
    images.check_size(name, stream.codec_context.width, stream.codec_context.height)
    # AVI stores only an order, so each frame that comes out takes the next packet's time.
    is_avi, avi_times_s = container.format.name == "avi", deque[float]()
    index = packets = dropped = 0
    first_s, end_s, last_good = None, 0.0, time.monotonic()
    for packet in container.demux():
        if (ticks := packet.dts if is_avi else packet.pts) is not None:
            end_s = max(end_s, float((ticks + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        packets += packet.size > 0
        if is_avi and ticks is not None:
            avi_times_s.append(float(ticks * packet.time_base))
        for frame in _decoded(packet):
            if frame is None:
                if is_file or time.monotonic() > last_good + SILENCE_LIMIT_S:
                    raise FileError(name, f"is truncated or damaged at frame {index}")
                dropped += 1
                continue
            if (time_s := avi_times_s.popleft() if avi_times_s else frame.time) is not None:
                first_s = time_s if first_s is None else first_s
                time_s -= first_s
            pixels, bits = _pixels(frame)
            yield Frame(pixels, name, index, time_s, bits=bits, dropped=dropped)
            index, last_good = index + 1, time.monotonic()
    if is_file and (index == 0 or _ends_early(container, packets, end_s, first_s or 0)):
        raise FileError(name, f"is truncated or damaged after {index} frames")


def _ends_early(container: InputContainer, packets: int, end_s: float, first_s: float) -> bool:
    """A cut file simply stops, so compare where it ends with the length that its header states."""
    stream = container.streams.video[0]
    if packets < 2 or 0 < stream.frames <= packets:
        return False
    if container.format.name == "avi" and stream.average_rate:
        stated_s = stream.frames / float(stream.average_rate)
    elif stream.frames and stream.duration and stream.time_base:
        # An MP4 counts all its samples, while its duration is what its edit list shows.
        stated_s = first_s + float(stream.duration * stream.time_base)
    else:  # Matroska states where it ends, whatever its first time
        stated_s = (container.duration or 0) / av.time_base
    return end_s + (end_s - first_s) / packets + 0.1 < stated_s


@contextmanager
def _opened(path: StrPath) -> Iterator[InputContainer]:
    # A playlist that poses as a video must not make FFmpeg open a connection.
    options = {"protocol_whitelist": "file", **_LIMITS}
    with (
        wrap_file_errors(path, "is not a readable video", av.FFmpegError),
        av.open(str(Path(path).absolute()), options=options) as container,
    ):
        yield container


def read(path: StrPath) -> Iterator[Frame]:
    with _opened(path) as container:
        yield from _decode(container, str(path), is_file=True)


@lru_cache(maxsize=16)
def _ticks(path: str) -> list[int | None]:
    """Each frame's time stamp in order of display, or None where it cannot be sought by that."""
    with _opened(path) as container:
        if not container.streams.video:
            raise FileError(path, "has no video stream")
        stream = container.streams.video[0]
        ticks = [own.pts for own in container.demux(stream) if own.size and not own.is_discard]
        # Other containers have no index, and AVI's is not in order of display if it has B-frames.
        is_indexed = container.format.name.startswith(("mov", "matroska"))
        is_indexed |= container.format.name == "avi" and not stream.codec_context.has_b_frames
        if None in ticks or not is_indexed:
            return [None] * len(ticks)
    return sorted(ticks)  # type: ignore[type-var]


def count(path: StrPath) -> int:
    return len(_ticks(str(path)))


def read_at(path: StrPath, index: int) -> Frame:
    """Decodes from the key frame before, or from the start where seeking misses the frame."""
    if (wanted := _ticks(str(path))[index]) is not None:
        with _opened(path) as container:
            container.seek(wanted, stream=container.streams.video[0])
            later = (own for own in container.decode(video=0) if (own.pts or 0) >= wanted)
            if (frame := next(later, None)) and frame.pts == wanted and not frame.is_corrupt:
                pixels, bits = _pixels(frame)
                return Frame(pixels, str(path), index, bits=bits)
    if (found := next(islice(read(path), index, None), None)) is None:
        raise FileError(path, f"has no frame {index}")
    return found


def read_stream(url: str, name: str) -> Iterator[Frame]:
    """`name` is the address without its password, for results and messages."""
    try:
        options = {"rtsp_transport": "tcp", **_LIMITS}
        with av.open(url, options=options, timeout=_NETWORK_TIMEOUT_S) as container:
            yield from _decode(container, name, is_file=False)
    except av.FFmpegError as error:
        raise FileError(name, f"cannot be read ({error.strerror})") from None
