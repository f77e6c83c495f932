"""Writes outlines as ROI sets, which Fiji and ImageJ open in their ROI Manager."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, count
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from specks.files import staged
from specks.sizing.frames import MeasuredFrame, unpack_outline

ROI_FOLDER = "outlines"
_MOST_IN_A_SET = 100_000  # A long video gets several sets, as a ZIP file's index is held in memory.


def _place(frame: MeasuredFrame) -> dict[str, int]:
    """ImageJ numbers a plain stack's slices, but a hyperstack's channels, depths and times."""
    axes = {axis.lower(): at for axis, at in frame.position.items() if axis in ("C", "Z", "T")}
    if len(axes) > 1:
        return axes
    return {"position": next(iter(axes.values()), frame.frame)}


def rois_of(
    frame: MeasuredFrame, outlines: Sequence[str], names: Sequence[str]
) -> Iterator[ImagejRoi]:
    """An object with no outline is given as its box. Names start with the frame and object."""
    for number, (own, packed) in enumerate(zip(frame.objects, outlines, strict=True), 1):
        if not len(corners := unpack_outline(packed)):
            corners = np.array(own.xyxy, np.float32)[[[0, 1], [2, 1], [2, 3], [0, 3]]]
        name = f"{frame.frame}-{number} {names[own.class_id]} {own.flag}".strip()
        roi = ImagejRoi.frompoints(corners, name=name, **_place(frame))
        roi.roitype, roi.options = ROI_TYPE.POLYGON, ROI_OPTIONS.SUB_PIXEL_RESOLUTION
        yield roi


def _paths(out: Path, name: str) -> Iterator[Path]:
    return (out / ROI_FOLDER / f"{name}{f'.part{n}' * (n > 1)}.zip" for n in count(1))


def remove_rois(out: Path, name: str) -> None:
    for path in _paths(out, name):
        if not path.exists():
            return
        path.unlink()


def write_rois(out: Path, name: str, rois: Iterable[ImagejRoi]) -> None:
    """A file with no objects gets no set, because ImageJ refuses an empty one."""
    # ImageJ shows an entry's name, in which a slash would start a folder.
    entries = ((f"{roi.name.replace('/', '-')}.roi", roi.tobytes()) for roi in rois)
    for batch, path in zip(
        batched(entries, _MOST_IN_A_SET, strict=False), _paths(out, name), strict=False
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        with staged(path) as partial, ZipFile(partial, "w") as archive:
            for entry, content in batch:
                archive.writestr(ZipInfo(entry), content)
