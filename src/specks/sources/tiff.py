"""TIFF files: plain, multi-page, OME and ImageJ."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray

from specks import images
from specks.errors import FileError, install_line, wrap_file_errors
from specks.files import StrPath
from specks.sources.frame import Frame

_MICROMETRES = {"m": 1e6, "cm": 1e4, "mm": 1e3, "nm": 1e-3, "pm": 1e-6, "å": 1e-4}
_MICROMETRES |= dict.fromkeys(["um", "\u00b5m", "\u03bcm", "\\u00b5m", "micron", "microns"], 1.0)
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0, "h": 3600.0}
_SECONDS |= {"\u00b5s": 1e-6, "us": 1e-6, "ns": 1e-9}
_GREY = tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE


class _Calibration(NamedTuple):
    um_per_px: float | None
    interval_s: float | None
    bits: int | None
    plane_times_s: dict[tuple[int, ...], float | None]  # by T, Z and C


def _convert(value: Any, unit: str, units: dict[str, float]) -> float | None:
    return float(value) * units[unit.lower()] if value and unit.lower() in units else None


def _ome_calibration(xml: str, series: int) -> _Calibration:
    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")[series]
    times: dict[tuple[int, ...], float | None] = {
        tuple(int(plane.get(f"The{axis}", 0)) for axis in "TZC"): _convert(
            plane.get("DeltaT"), plane.get("DeltaTUnit", "s"), _SECONDS
        )
        for plane in pixels.findall("{*}Plane[@DeltaT]")
    }
    size_unit = pixels.get("PhysicalSizeXUnit", "um")
    return _Calibration(
        _convert(pixels.get("PhysicalSizeX"), size_unit, _MICROMETRES) or None,
        _convert(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"), _SECONDS),
        # Many writers state 16, the size of a stored value, whatever the camera's depth.
        bits if 0 < (bits := int(pixels.get("SignificantBits", 0))) < 16 else None,
        times,
    )


def _calibration(file: tifffile.TiffFile, series: int) -> _Calibration:
    """A plain TIFF's resolution tag is for printing, so it counts only beside an ImageJ unit."""
    if file.ome_metadata and file.series[series].kind == "ome":
        return _ome_calibration(file.ome_metadata, series)
    imagej = file.imagej_metadata or {}
    per_unit = file.pages.first.resolution[0]
    um_per_px = _convert(per_unit and 1 / per_unit, str(imagej.get("unit")), _MICROMETRES)
    interval_s = _convert(imagej.get("finterval"), str(imagej.get("tunit", "s")), _SECONDS)
    return _Calibration(um_per_px, interval_s, None, {})


@contextmanager
def _opened(path: StrPath, content: bytes | None = None) -> Iterator[tifffile.TiffFile]:
    # Each codec has its own kind of error.
    with (
        wrap_file_errors(path, "is truncated or damaged", Exception),
        tifffile.TiffFile(path if content is None else io.BytesIO(content)) as file,
    ):
        if not file.series:
            raise FileError(path, "is truncated or damaged (it has no pages)")
        for series in file.series:
            images.check_size(path, series.keyframe.imagewidth, series.keyframe.imagelength)
        yield file


def _stack_sizes(series: tifffile.TiffPageSeries) -> dict[str, int]:
    sizes = zip(series.axes, series.shape, strict=True)
    return {axis: size for axis, size in sizes if axis not in "YXS"}


def _orientation(page: tifffile.TiffPage) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _planes(path: StrPath, series: tifffile.TiffPageSeries) -> Iterator[NDArray]:
    """One H×W×samples array for each position in the stack, read one at a time."""
    key = series.keyframe
    if key.compression not in tifffile.TIFF.DECOMPRESSORS:
        codec = getattr(key.compression, "name", key.compression)
        raise FileError(path, f"uses {codec} compression; {install_line('microscope')}")
    count = math.prod(_stack_sizes(series).values())
    for index in range(count):
        if series.is_truncated and series.dataoffset:  # ImageJ lists one page of a large stack
            offset = series.dataoffset + index * key.nbytes
            dtype = series.parent.byteorder + series.dtype.char  # type: ignore[union-attr]
            plane = series.parent.filehandle.read_array(dtype, key.size, offset)  # type: ignore[union-attr]
        elif (page := series[index]) is None:
            raise FileError(path, f"lacks frame {index} of its {count}")
        else:
            plane = page.asarray()
        plane = plane.reshape(key.shape)
        yield np.moveaxis(plane, 0, -1) if key.axes == "SYX" else np.atleast_3d(plane)


def _pictures_in(page: tifffile.TiffPage) -> int:
    """A grey page's samples are channels, unless one is alpha."""
    return page.samplesperpixel if page.photometric in _GREY and not any(page.extrasamples) else 1


def _pictures(plane: NDArray, page: tifffile.TiffPage) -> list[NDArray]:
    """The plane as one grey or RGB picture, or as a picture for each channel that it packs."""
    kind = tifffile.PHOTOMETRIC
    if page.photometric == kind.PALETTE and page.colormap is not None:
        coloured = page.colormap.T[plane[..., 0]]
        return [(coloured >> 8 if page.colormap.max() > 255 else coloured).astype(np.uint8)]
    decoded_to_rgb = page.compression == tifffile.COMPRESSION.JPEG
    if page.photometric == kind.RGB or (page.photometric == kind.YCBCR and decoded_to_rgb):
        return [plane[..., :3]]
    if page.photometric not in _GREY:
        raise ValueError(f"its colour model, {kind(page.photometric).name}, is not supported")
    if plane.dtype == bool:
        plane = plane.astype(np.uint8) * 255
    if page.photometric == kind.MINISWHITE:
        plane = ~plane
    return list(np.moveaxis(plane[..., : _pictures_in(page)], -1, 0))


def _frames_in(file: tifffile.TiffFile) -> int:
    return sum(
        math.prod(_stack_sizes(series).values()) * _pictures_in(series.keyframe)
        for series in file.series
    )


def holds_one_frame(path: StrPath) -> bool:
    with _opened(path) as file:
        return _frames_in(file) == 1


def size(path: StrPath) -> tuple[int, int]:
    """The displayed size of a file that holds one frame."""
    with _opened(path) as file:
        if (count := _frames_in(file)) > 1:
            raise FileError(path, f"holds {count} frames; take single ones with `data frames`")
        page = file.series[0].keyframe
        return images.displayed_size(page.imagewidth, page.imagelength, _orientation(page))


def read(path: StrPath, content: bytes | None = None) -> Iterator[Frame]:
    """The frames of the file, or of `content` under that name."""
    with _opened(path, content) as file:
        index = 0
        for number, series in enumerate(file.series):
            known, key, sizes = _calibration(file, number), series.keyframe, _stack_sizes(series)
            # OME keeps each stage position as an image of its own.
            stage = {"P": number} if series.kind == "ome" and len(file.series) > 1 else {}
            for place, plane in zip(
                np.ndindex(*sizes.values()), _planes(path, series), strict=True
            ):
                position = stage | dict(zip(sizes, place, strict=True))
                time_s = known.plane_times_s.get(tuple(position.get(axis, 0) for axis in "TZC"))
                if time_s is None and known.interval_s and "T" in position:
                    time_s = position["T"] * known.interval_s
                pictures = _pictures(plane, key)
                for channel, picture in enumerate(pictures):
                    pixels = images.displayed(images.checked(picture, path), _orientation(key))
                    at = position | {"C": channel} if len(pictures) > 1 else position
                    yield Frame(pixels, str(path), index, time_s, known.um_per_px, known.bits, at)
                    index += 1
        _check_complete(path, file, index)


def _check_complete(path: StrPath, file: tifffile.TiffFile, frames_read: int) -> None:
    """tifffile logs a broken chain of pages and goes on with the pages before the break."""
    handle, layout = file.filehandle, file.tiff
    if file.pages.next_page_offset is not None:
        handle.seek(file.pages.next_page_offset)
        if handle.read(layout.offsetsize) != bytes(layout.offsetsize):
            raise FileError(path, f"is truncated after {frames_read} frames")
    if frames_read < (expected := (file.imagej_metadata or {}).get("images", 0)):
        raise FileError(path, f"is truncated: it holds {frames_read} of {expected} frames")
