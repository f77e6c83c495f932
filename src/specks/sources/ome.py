"""The OME record of a TIFF file. One record may describe a whole set of files."""

import os
from xml.etree.ElementTree import Element, fromstring, tostring

import tifffile

from specks.errors import FileError
from specks.files import StrPath, read_bytes
from specks.sources.calibration import (
    MICROMETRES,
    SECONDS,
    Calibration,
    converted,
    pixel_size,
    stated_bits,
)

_MAX_RECORD_MB = 500


def _whole_record(own: Element, path: StrPath) -> Element:
    """A file may hold only the name of a neighbour that has the record."""
    if (pointer := own.find("{*}BinaryOnly")) is None:
        return own
    other = os.path.join(os.path.dirname(path), os.path.basename(pointer.get("MetadataFile", "")))
    if not os.path.isfile(other):
        return own
    if other.lower().endswith((".ome", ".xml")):
        return fromstring(read_bytes(other, _MAX_RECORD_MB))
    with tifffile.TiffFile(other) as file:
        return fromstring(file.ome_metadata or "<OME/>")


def _own_uuid(own: Element, record: Element, path: StrPath) -> str | None:
    """What the record calls this file, which may have been renamed since."""
    names = {uuid.text: uuid.get("FileName") for uuid in record.iterfind(".//{*}TiffData/{*}UUID")}
    if len(names) < 2:
        return next(iter(names), None)
    if own.get("UUID") in names:
        return own.get("UUID")
    for uuid, name in names.items():
        if str(name).casefold() == os.path.basename(path).casefold():
            return uuid
    raise FileError(path, "is not among the files of its own OME set; give it its old name back")


class OmeRecord:
    """The part of a record that describes the planes stored in the file at `path`."""

    def __init__(self, xml: str, path: StrPath) -> None:
        self._path, self._root = path, _whole_record(own := fromstring(xml), path)
        self.images = self._root.findall("{*}Image")
        self.plane_count = 0  # as far as the record counts them
        uuid = _own_uuid(own, self._root, path)
        for number, image in enumerate(self.images):
            image.set("Name", str(number))  # tifffile names each series after its image
            for pixels in image.iterfind("{*}Pixels"):
                self._keep_own_planes(pixels, uuid)

    def _keep_own_planes(self, pixels: Element, uuid: str | None) -> None:
        kept, pages = [], set()
        for child in pixels:
            if child.tag.endswith("TiffData"):
                # Micro-Manager points the planes that it never took at ones that it did.
                if child.findtext("{*}UUID", uuid) != uuid or child.get("IFD") in pages:
                    continue
                pages.add(child.get("IFD", "0"))
                self.plane_count += int(child.get("PlaneCount", 1))
                del child[:]
            kept.append(child)
        pixels[:] = kept

    def xml(self) -> str:
        """A record with which tifffile opens no other file."""
        return tostring(self._root, "unicode")

    def calibration(self, image: int) -> Calibration:
        (pixels,) = self.images[image].findall("{*}Pixels")

        def value(of: Element, name: str, units: dict[str, float]) -> float | None:
            unit = of.get(f"{name}Unit", "s" if units is SECONDS else "um")
            return converted(of.get(name), unit, units, self._path)

        width, height = (value(pixels, f"PhysicalSize{axis}", MICROMETRES) for axis in "XY")
        times = {
            tuple(int(plane.get(f"The{axis}", 0)) for axis in "TZC"): time_s
            for plane in pixels.iterfind("{*}Plane")
            if (time_s := value(plane, "DeltaT", SECONDS)) is not None
        }
        return Calibration(
            pixel_size(width, height, self._path),
            value(pixels, "TimeIncrement", SECONDS),
            stated_bits(int(pixels.get("SignificantBits", 0))),
            times,
        )
