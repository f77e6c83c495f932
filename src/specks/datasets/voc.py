"""Pascal VOC labels: an XML file for each image. Coordinates are taken as written."""

import re
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from specks.datasets.dataset import SPLITS, Problem, Sample
from specks.datasets.description import Description, read_class_lists, write_lines
from specks.datasets.folder import Folder
from specks.datasets.labels import MAX_LABEL_FILE_MB, Box, ImageLabels, Labels
from specks.errors import FileError, wrap_file_errors
from specks.files import name_order, read_bytes

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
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


def _parse(file: str, labels: Labels) -> ImageLabels | None:
    """None for XML that holds something else."""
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
            x1, y1, x2, y2 = (_number(item, f"bndbox/{corner}") for corner in _CORNERS)
            boxes.append(Box(labels.class_id(name), x1, y1, x2, y2, line))
        except ValueError as error:
            labels.problems.append(Problem(file, str(error), line))
    try:
        size = _number(root, "size/width"), _number(root, "size/height")
    except ValueError:
        return ImageLabels(file, boxes)
    return ImageLabels(file, boxes, stated_size=size)


def read(folder: Folder, description: Description | None) -> Labels:
    listed = description.class_names if description else ()
    listed = listed or tuple(next(iter(read_class_lists(folder).values()), ()))
    labels = Labels(listed)
    for file, image in folder.pair(folder.files("xml"), labels.problems).items():
        try:
            entry = _parse(file, labels if image else Labels())
        except FileError as error:
            labels.problems.append(Problem.of(error))
            entry = ImageLabels(file, []) if image else None
        if entry and image:
            labels.by_image[image] = entry
        elif entry:
            labels.problems.append(Problem.warning(file, "is an orphan: no image has its name"))

    # Classes that no list orders go by name, not by which file came first.
    met = labels.class_names
    labels.class_names = listed + tuple(sorted(met[len(listed) :], key=name_order))
    new_id = [labels.class_names.index(name) for name in met]
    for entry in labels.by_image.values():
        entry.boxes = [Box(new_id[box.class_id], *box[1:]) for box in entry.boxes]
    return labels


def image_path(name: str, split: str | None) -> Path:
    return Path("JPEGImages", name)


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
