"""H.264 video that a browser plays."""

import math
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

_TICKS_PER_S = 90_000
_RATE_WITHOUT_TIMES = 25
_LONGEST_SIDE = 8192  # a longer frame is shrunk, as encoders and players refuse it


class VideoWriter:
    def __init__(self, path: Path, width: int, height: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Fragments keep memory flat, and leave a playable file after a kill.
        flags = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
        self._container = av.open(str(path.absolute()), "w", options=flags)
        self._stream = self._container.add_stream("h264", options={"preset": "veryfast"})
        # Browsers play 4:2:0 colour only, which needs even sides.
        codec = self._stream.codec_context
        scale = min(_LONGEST_SIDE / max(width, height), 1)
        codec.width, codec.height = (2 * math.ceil(side * scale / 2) for side in (width, height))
        codec.pix_fmt = "yuv420p"
        codec.time_base = Fraction(1, _TICKS_PER_S)
        self._last_tick = -1

    def add(self, rgb: NDArray, time_s: float | None) -> None:
        even = np.pad(rgb, [(0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge")
        frame = av.VideoFrame.from_ndarray(even, format="rgb24")
        tick = self._last_tick + _TICKS_PER_S // _RATE_WITHOUT_TIMES
        if time_s is not None:
            tick = max(round(time_s * _TICKS_PER_S), self._last_tick + 1)
        frame.pts, frame.time_base = tick, Fraction(1, _TICKS_PER_S)
        self._last_tick = tick
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()
