"""TIFF files: plain, multi-page, OME, Micro-Manager and ImageJ."""

import io
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from specks import images
from specks.errors import FileError, install_line, wrap_file_errors
from specks.files import StrPath
from specks.progress import log
from specks.sources.calibration import (
    MICROMETRES,
    SECONDS,
    Calibration,
    converted,
    pixel_size,
)
from specks.sources.frame import Frame
from specks.sources.ome import OmeRecord

_GREY = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE
_SETS_OF_FILES = "ome", "mmstack", "ndtiff"  # kinds of series whose planes may lie elsewhere
_FINEST_PRINT_DPI = 1200

# What matters among tifffile's complaints is checked here, and reported in Specks's own words.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class _Plane(NamedTuple):
    series: TiffPageSeries
    number: int  # within the series
    position: dict[str, int]
    page: Any  # None in a large ImageJ stack, which lists only its first page

    @property
    def layout(self) -> TiffPage:
        """The page whose tags describe this plane."""
        return self.series.keyframe if self.page is None else self.page.keyframe

    @property
    def channels(self) -> int:
        """A grey page's samples are channels, unless one is alpha."""
        is_packed = self.layout.photometric in _GREY and not any(self.layout.extrasamples)
        return self.layout.samplesperpixel if is_packed else 1


class _Tiff(NamedTuple):
    path: StrPath
    file: TiffFile
    ome: OmeRecord | None

    def _planes_of(self, series: TiffPageSeries) -> Iterator[_Plane]:
        images.check_size(self.path, series.keyframe.imagewidth, series.keyframe.imagelength)
        axes = series.axes.replace("R", "P") if series.kind == "mmstack" else series.axes
        sizes = {axis: n for axis, n in zip(axes, series.shape, strict=True) if axis not in "YXS"}
        # OME keeps each stage position as an image of its own.
        has_stages = self.ome and series.kind == "ome" and len(self.ome.images) > 1
        stage = {"P": int(series.name)} if has_stages else {}
        for number, place in enumerate(np.ndindex(*sizes.values())):
            page = None
            if not (series.is_truncated and series.dataoffset):
                page = series[number]
                if page is None or page.parent is not self.file:
                    if series.kind in _SETS_OF_FILES:
                        continue
                    raise FileError(self.path, f"is truncated: it lacks frame {number}")
            yield _Plane(series, number, stage | dict(zip(sizes, place, strict=True)), page)

    def planes(self) -> Iterator[_Plane]:
        """The planes that this file holds, without thumbnails and transparency masks."""
        every = self.file.series
        full = [own for own in every if not (own.keyframe.is_reduced or own.keyframe.is_mask)]
        planes = (plane for series in full or every for plane in self._planes_of(series))
        if every[0].kind == "ome" and len(every) > 1:  # stage positions take turns
            return iter(sorted(planes, key=lambda plane: plane.page.index))
        return planes

    def calibration(self, series: TiffPageSeries) -> Calibration:
        """A plain TIFF's resolution is for printing, so it counts only beside an ImageJ unit."""
        if self.ome and series.kind == "ome":
            return self.ome.calibration(int(series.name))
        if self.file.is_ome:
            log.warning("%s: its OME record is damaged, or in a file that is missing", self.path)
        imagej, page = self.file.imagej_metadata or {}, self.file.pages.first
        unit = str(imagej.get("unit", ""))
        if unit == "um" and page.resolutionunit == tifffile.RESUNIT.CENTIMETER:
            unit = "cm"  # Micro-Manager writes both, and ImageJ reads them this way
        elif unit == "inch" and page.resolution[0] <= _FINEST_PRINT_DPI:
            unit = ""  # ImageJ makes a unit of any photo's print size
        width, height = (
            converted(1 / per_unit, own, MICROMETRES, self.path) if per_unit else None
            for per_unit, own in zip(
                page.resolution, (unit, str(imagej.get("yunit", unit))), strict=True
            )
        )
        tunit = str(imagej.get("tunit", "s"))
        interval_s = converted(imagej.get("finterval"), tunit, SECONDS, self.path)
        return Calibration(pixel_size(width, height, self.path), interval_s)

    def _samples(self, plane: _Plane) -> NDArray:
        """The plane's stored values, as H×W×samples."""
        layout, series = plane.layout, plane.series
        if layout.compression not in tifffile.TIFF.DECOMPRESSORS:
            codec = getattr(layout.compression, "name", layout.compression)
            raise FileError(self.path, f"uses {codec} compression; {install_line('microscope')}")
        if plane.page is None:
            offset = (series.dataoffset or 0) + plane.number * layout.nbytes
            dtype = self.file.byteorder + series.dtype.char
            values = self.file.filehandle.read_array(dtype, layout.size, offset)
        else:
            values = plane.page.asarray()
        values = values.reshape(layout.shape)
        return np.moveaxis(values, 0, -1) if layout.axes == "SYX" else np.atleast_3d(values)

    def pictures(self, plane: _Plane) -> list[NDArray]:
        """The plane as one grey or RGB picture, or as a picture for each channel that it packs."""
        values, page = self._samples(plane), plane.layout
        kind = PHOTOMETRIC(page.photometric)
        # In a microscope's file, a colour table or an inversion is only for display.
        if (self.file.is_imagej or self.file.is_ome) and kind in (*_GREY, PHOTOMETRIC.PALETTE):
            kind = PHOTOMETRIC.MINISBLACK
        if kind == PHOTOMETRIC.PALETTE and page.colormap is not None:
            coloured = page.colormap.T[values[..., 0].astype(int)]
            return [(coloured >> 8 if page.colormap.max() > 255 else coloured).astype(np.uint8)]
        decoded_to_rgb = page.compression == tifffile.COMPRESSION.JPEG
        if kind == PHOTOMETRIC.RGB or (kind == PHOTOMETRIC.YCBCR and decoded_to_rgb):
            return [values[..., :3]]
        if kind not in _GREY:
            raise FileError(self.path, f"has the colour model {kind.name}; use grey or RGB")
        if page.bitspersample < 8:
            values = values.astype(np.uint8) * (255 // (2**page.bitspersample - 1))
        if kind == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = 2 ** max(page.bitspersample, 8) - 1 - values
        return list(np.moveaxis(values[..., : plane.channels], -1, 0))

    def check_complete(self, planes_read: int) -> None:
        """tifffile logs a broken chain of pages and goes on with the pages before the break."""
        file, end_of_chain = self.file, bytes(self.file.tiff.offsetsize)
        if file.pages.next_page_offset is not None:
            file.filehandle.seek(file.pages.next_page_offset)
            if file.filehandle.read(len(end_of_chain)) != end_of_chain:
                raise FileError(self.path, f"is truncated after {planes_read} frames")
        held, stated = planes_read, (file.imagej_metadata or {}).get("images", 0)
        if self.ome:  # an ImageJ record beside it may count the frames of the whole set
            held, stated = len(file.pages), self.ome.plane_count
        if held < stated:
            raise FileError(self.path, f"is truncated: it holds {held} of {stated} frames")


@contextmanager
def _opened(path: StrPath, content: bytes | None = None) -> Iterator[_Tiff]:
    # Each codec has its own kind of error.
    with wrap_file_errors(path, "is truncated or damaged", Exception), ExitStack() as stack:

        def open_file(**options: Any) -> TiffFile:
            source = path if content is None else io.BytesIO(content)
            return stack.enter_context(TiffFile(source, **options))

        file = open_file()
        ome = None
        with suppress(ParseError):  # tifffile then reads the pages as they come
            ome = OmeRecord(file.ome_metadata, path) if file.ome_metadata else None
        if ome and ome.plane_count:
            file = open_file(omexml=ome.xml(), is_mmstack=False)
        if not file.series:
            raise FileError(path, "is truncated or damaged (it has no pages)")
        yield _Tiff(path, file, ome)


def holds_one_frame(path: StrPath) -> bool:
    with _opened(path) as tiff:
        return sum(plane.channels for plane in islice(tiff.planes(), 2)) == 1


def count(path: StrPath) -> int:
    with _opened(path) as tiff:
        return sum(plane.channels for plane in tiff.planes())


def read_at(path: StrPath, index: int) -> Frame:
    return next(frame for frame in read(path, start=index) if frame.index == index)


def size(path: StrPath) -> tuple[int, int]:
    """The displayed size of a file that holds one frame."""
    with _opened(path) as tiff:
        planes = list(tiff.planes())
        if (count := sum(plane.channels for plane in planes)) > 1:
            raise FileError(path, f"holds {count} frames; take single ones with `data frames`")
        page = planes[0].layout
        return images.displayed_size(page.imagewidth, page.imagelength, _orientation(page))


def _orientation(page: TiffPage) -> int:
    return int(page.tags.valueof("Orientation", 1))


def read(path: StrPath, content: bytes | None = None, start: int = 0) -> Iterator[Frame]:
    """The frames of the file, or of `content` under that name, from the plane with `start` on."""
    with _opened(path, content) as tiff:
        calibrations: dict[int, Calibration] = {}
        index = planes_read = 0
        for plane in tiff.planes():
            planes_read += 1
            if index + plane.channels <= start:
                index += plane.channels
                continue
            if (key := id(plane.series)) not in calibrations:
                calibrations[key] = tiff.calibration(plane.series)
            known, page, pictures = calibrations[key], plane.layout, tiff.pictures(plane)
            time_s = known.time_s(plane.position)
            is_packed = 8 < page.bitspersample < 16
            bits = known.bits or (page.bitspersample if is_packed else None)
            for channel, picture in enumerate(pictures):
                pixels = images.displayed(images.checked(picture, path), _orientation(page))
                at = plane.position | {"C": channel} if len(pictures) > 1 else plane.position
                yield Frame(pixels, str(path), index, time_s, known.um_per_px, bits, at)
                index += 1
        tiff.check_complete(planes_read)
