"""Nikon ND2 files."""

from collections.abc import Iterator
from contextlib import contextmanager

import nd2
import numpy as np

from specks import images
from specks.errors import wrap_file_errors
from specks.files import StrPath
from specks.sources.calibration import pixel_size, stated_bits
from specks.sources.frame import Frame


def _um_per_px(file: nd2.ND2File, path: StrPath) -> float | None:
    """An uncalibrated file claims 1.0, so its flag decides."""
    channels = file.metadata.channels
    if channels and channels[0].volume.axesCalibrated[0]:
        return pixel_size(*file.voxel_size()[:2], path)
    return None


@contextmanager
def _opened(path: StrPath) -> Iterator[nd2.ND2File]:
    with (
        wrap_file_errors(path, "is not a readable ND2 file", Exception),
        nd2.ND2File(str(path)) as file,
    ):
        yield file


def count(path: StrPath) -> int:
    with _opened(path) as file:
        return len(file.loop_indices) * file.sizes.get("C", 1)


def read_at(path: StrPath, index: int) -> Frame:
    return next(frame for frame in read(path, index) if frame.index == index)


def read(path: StrPath, start: int = 0) -> Iterator[Frame]:
    """Every channel at every time, depth and stage position is a frame."""
    with _opened(path) as file:
        width, height = file.sizes["X"], file.sizes["Y"]
        images.check_size(path, width, height)
        um_per_px = _um_per_px(file, path)
        # Unlike other records, this one has the camera's own depth even where it says 16.
        significant = file.attributes.bitsPerComponentSignificant
        bits, has_16 = stated_bits(significant), significant == 16
        channels = file.sizes.get("C", 1)
        for number, place in enumerate(file.loop_indices):
            if (number + 1) * channels <= start:
                continue
            # A copy: the library's array is a view of the file, and dies with it.
            planes = np.array(file.read_frame(number)).reshape(channels, height, width, -1)
            metadata = file.frame_metadata(number)
            for channel, plane in enumerate(planes):
                time_s = None
                if not isinstance(metadata, dict):
                    time_s = metadata.channels[channel].time.relativeTimeMs / 1000
                pixels = images.checked(plane[..., ::-1], path)  # colour is stored as BGR
                position = place | {"C": channel} if channels > 1 else dict(place)
                index = number * channels + channel
                yield Frame(
                    pixels,
                    str(path),
                    index,
                    time_s,
                    um_per_px,
                    bits,
                    position,
                    has_16_bit_sensor=has_16,
                )
