"""Pascal VOC labels: an XML file for each image. Coordinates are taken as written."""

import re
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from specks.datasets.dataset import SPLITS, Problem, Sample
from specks.datasets.description import Description, listed_classes, write_lines
from specks.datasets.folder import Folder
from specks.datasets.labels import MAX_LABEL_FILE_MB, Box, ImageLabels, Labels
from specks.datasets.shapes import Polygons
from specks.errors import FileError, wrap_file_errors
from specks.files import read_bytes

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROTATIONS = "attributes/attribute[name='rotation']/value", "rotation"
_COORDINATE = re.compile(r"[xy][0-9]*")
_OBJECT_TAG = re.compile(rb"<object[\s>]", re.IGNORECASE)


def _number(parent: Element, path: str) -> float:
    text = parent.findtext(path, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"expected a number in <{path}>, found {text!r}") from None


def _object_lines(content: bytes) -> list[int]:
    """The XML parser keeps no line numbers."""
    lines, line = [], 1
    for before in _OBJECT_TAG.split(content)[:-1]:
        lines.append(line := line + before.count(b"\n"))
    return lines


def _box(item: Element, class_id: int, line: int | None) -> Box:
    """Read a box, or what tools add: roLabelImg's and CVAT's turned boxes, and polygons."""
    if item.find("robndbox") is not None:
        values = (_number(item, f"robndbox/{tag}") for tag in ("cx", "cy", "w", "h", "angle"))
        return Box.around(class_id, Polygons.turned_box(*values), line)
    tags = [tag for tag in item.iterfind("polygon//*") if _COORDINATE.fullmatch(tag.tag)]
    xs, ys = ([_number(tag, ".") for tag in tags if tag.tag[0] == axis] for axis in "xy")
    if len(xs) != len(ys):
        raise ValueError(f"the <polygon> has {len(xs)} values of x and {len(ys)} of y")
    outlined = (
        Box.around(class_id, Polygons.of(list(zip(xs, ys, strict=True))), line) if xs else None
    )
    if outlined and item.find("bndbox") is None:
        return outlined
    x1, y1, x2, y2 = (_number(item, f"bndbox/{corner}") for corner in _CORNERS)
    box = Box(class_id, x1, y1, x2, y2, line, shape=outlined.shape if outlined else None)
    for path in _ROTATIONS:
        if item.findtext(path):
            return box.turned(_number(item, path))
    return box


def _parse(file: str, labels: Labels) -> ImageLabels | None:
    """Return None for XML that holds something else."""
    content = read_bytes(file, MAX_LABEL_FILE_MB)
    with wrap_file_errors(
        file, "is not valid XML", ElementTree.ParseError, ValueError, LookupError
    ):
        root = ElementTree.fromstring(content)
    for element in root.iter():
        element.tag = element.tag.lower()
    if root.tag == "annotations":
        raise FileError(file, "is in CVAT's own format; export as YOLO, Pascal VOC or COCO")
    if root.tag != "annotation":
        return None
    boxes, lines = [], iter(_object_lines(content))
    for item in root.iterfind("object"):
        line = next(lines, None)
        try:
            if not (name := item.findtext("name", "").strip()):
                raise ValueError("the object has no <name>")
            boxes.append(_box(item, labels.class_id(name, file), line))
        except ValueError as error:
            labels.problems.append(Problem(file, str(error), line))
    try:
        size = _number(root, "size/width"), _number(root, "size/height")
    except ValueError:
        return ImageLabels(file, boxes)
    return ImageLabels(file, boxes, stated_size=size)


def read(folder: Folder, description: Description | None) -> Labels:
    if not (files := folder.files("xml")):
        return Labels()
    return Labels.of_files(folder, files, _parse, listed_classes(folder, description))


def image_path(name: str, split: str | None) -> Path:
    return Path("JPEGImages", name)


def losses(samples: list[Sample]) -> str | None:
    if count := sum(sum(map(bool, sample.shapes)) for sample in samples):
        return f"Pascal VOC holds only upright boxes, so {count} outlines or masks are not copied"
    return None


def _add(parent: Element, tag: str, **children: object) -> Element:
    element = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(element, name).text = str(value)
    return element


def write(out: Path, class_names: tuple[str, ...], samples: list[Sample]) -> None:
    for sample in samples:
        root = Element("annotation")
        SubElement(root, "filename").text = sample.name
        _add(root, "size", width=sample.width, height=sample.height, depth=3)
        for class_id, xyxy in zip(sample.class_id, sample.xyxy, strict=True):
            item = _add(root, "object", name=class_names[class_id], truncated=0, difficult=0)
            values = (f"{round(value, 4) + 0:.10g}" for value in xyxy.tolist())
            _add(item, "bndbox", **dict(zip(_CORNERS, values, strict=True)))
        ElementTree.indent(root)
        file = Path(out, "Annotations", sample.name).with_suffix(".xml")
        write_lines(file, [ElementTree.tostring(root, encoding="unicode")])
    write_lines(out / "classes.txt", class_names)
    for split in SPLITS:
        if names := [PurePosixPath(s.name).with_suffix("") for s in samples if s.split == split]:
            write_lines(out / "ImageSets" / "Main" / f"{split}.txt", names)
