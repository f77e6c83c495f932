"""LabelMe and X-AnyLabeling labels: a JSON file for each image."""

import base64
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import cv2
import numpy as np
from pydantic import FiniteFloat, TypeAdapter

from specks import images
from specks.boxes import intersection
from specks.datasets.dataset import Problem, Sample
from specks.datasets.description import Description, listed_classes, write_lines
from specks.datasets.folder import Folder
from specks.datasets.labels import ONLY_CLASS, Box, ImageLabels, Labels
from specks.datasets.regions import unfinished
from specks.datasets.shapes import Mask, Polygons, Shape, combined
from specks.errors import FileError, require_readable, validated, wrap_file_errors
from specks.files import read_text

MAX_FILE_MB = 200  # A file may hold a copy of its image.
VERSION = 1  # of what Specks adds to a file
HOLE, IGNORED = "_background_", "__ignore__"
UNFINISHED = "unfinished"  # This flags the shapes that tell other tools what is not labelled yet.
State = Literal["unlabelled", "partly done", "done", "good"]
_OUTLINES = "polygon", "rotation", "oriented_rectangle", "quadrilateral"
_ONLY_BOXED = "line", "linestrip", "cuboid"
_POINTS = "point", "points"


class _Shape(TypedDict):
    label: str | int
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: NotRequired[str | None]
    group_id: NotRequired[int | str | None]
    mask: NotRequired[str | None]
    flags: NotRequired[Any]


class _Progress(TypedDict):
    version: int
    state: State
    finished: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]


class _File(TypedDict):
    shapes: list[_Shape]
    imageWidth: NotRequired[int | None]
    imageHeight: NotRequired[int | None]
    specks: NotRequired[_Progress]


_FILE = TypeAdapter(_File)


def _kind(item: _Shape) -> str:
    return item.get("shape_type") or "polygon"


def _shape(item: _Shape) -> Shape:
    kind, points = _kind(item), item["points"]
    if not points:
        raise ValueError("has no points")
    if kind in _OUTLINES:
        return Polygons.of(points)
    if kind == "circle" and len(points) == 2:
        return Polygons.ellipse(*points[0], math.dist(*points), math.dist(*points))
    x1, y1, x2, y2 = Polygons.of(points).bounds
    if kind == "rectangle" or kind in _ONLY_BOXED:
        return Polygons.of([x1, y1, x2, y1, x2, y2, x1, y2])
    if kind == "mask":
        picture = np.frombuffer(base64.b64decode(item.get("mask") or ""), np.uint8)
        if not picture.size or (pixels := cv2.imdecode(picture, cv2.IMREAD_GRAYSCALE)) is None:
            raise ValueError("has no readable mask")
        return Mask.of(pixels, int(x1), int(y1))
    raise ValueError(f"is a {kind!r} of {len(points)} points, which Specks cannot read")


def _parse(file: str, labels: Labels) -> ImageLabels:
    with validated(file):
        content = _FILE.validate_json(read_text(file, MAX_FILE_MB))
    size = max(content.get("imageWidth") or 0, 0), max(content.get("imageHeight") or 0, 0)
    images.check_size(file, *size)
    finished = None
    if progress := content.get("specks"):
        require_readable(file, progress["version"], VERSION)
        finished = {"unlabelled": [], "partly done": progress["finished"]}.get(progress["state"])
    # Shapes with one label and one group are the parts of one object.
    objects: dict[tuple[str, object], list[tuple[int, str, Shape]]] = defaultdict(list)
    holes: list[tuple[int, Shape]] = []
    points = 0
    for number, item in enumerate(content["shapes"]):
        name, kind, group = str(item["label"]).strip(), _kind(item), item.get("group_id")
        if progress and item.get("flags") == {UNFINISHED: True}:
            continue
        if kind in _POINTS:
            points += 1
            continue
        with wrap_file_errors(file, f"shapes.{number} cannot be used", ValueError, cv2.error):
            shape = _shape(item)
            if not name:
                raise ValueError("has no label")
        if kind in _ONLY_BOXED:
            message = f"shapes.{number} is a {kind}, which is no outline; only its box is kept"
            labels.problems.append(Problem.warning(file, message))
        if name == HOLE:
            holes.append((number, shape))
        else:
            objects[name, (number,) if group is None else group].append((number, kind, shape))
    if points and not objects:
        raise FileError(file, "marks objects only with points; Specks needs boxes or outlines")
    if points:
        labels.problems.append(Problem.warning(file, f"has {points} points, which are left out"))

    boxes = []
    for (name, _), members in objects.items():
        numbers, kinds, parts = zip(*members, strict=True)
        own_holes = [hole for at, hole in holes if at > numbers[0] and _meets(hole, parts)]
        is_single = len(parts) == 1 and not own_holes
        if not is_single and not all(size):
            raise FileError(file, "has objects in several parts, but no imageWidth and imageHeight")
        shape = parts[0] if is_single else combined(parts, own_holes, size)
        box = Box.around(0 if name == IGNORED else labels.class_id(name, file), shape)
        is_box = is_single and kinds[0] in ("rectangle", *_ONLY_BOXED)
        boxes.append(box._replace(crowd=name == IGNORED, shape=None if is_box else box.shape))
    return ImageLabels(file, boxes, stated_size=size, finished=finished)


def _meets(hole: Shape, parts: tuple[Shape, ...]) -> bool:
    return bool(intersection(np.array(hole.bounds), np.array([p.bounds for p in parts])).any())


def read(folder: Folder, description: Description | None) -> Labels:
    if not (files := folder.json_files("labelme")):
        return Labels()
    labels = Labels.of_files(folder, files, _parse, listed_classes(folder, description))
    labels.class_names = labels.class_names or (ONLY_CLASS,)  # An ignored region needs one.
    return labels


def image_path(name: str, split: str | None) -> Path:
    return Path(split or "", name)


def losses(samples: list[Sample]) -> str | None:
    if any(sample.crowd and sample.finished is None for sample in samples):
        return f"LabelMe has no crowd regions; they are labelled {IGNORED}"
    return None


def _items(xyxy: list[float], shape: Shape | None) -> list[dict[str, Any]]:
    if isinstance(shape, Polygons):
        return [{"shape_type": "polygon", "points": part.tolist()} for part in shape.parts]
    if isinstance(shape, Mask):
        x1, y1, x2, y2 = shape.bounds
        picture = base64.b64encode(images.encode(shape.pixels * np.uint8(255), ".png")).decode()
        return [{"shape_type": "mask", "points": [[x1, y1], [x2 - 1, y2 - 1]], "mask": picture}]
    return [{"shape_type": "rectangle", "points": [xyxy[:2], xyxy[2:]]}]


def file_content(
    image: str, size: tuple[int, int], shapes: list[dict[str, Any]], **progress: object
) -> str:
    """Return an image's file. `progress` has its `state` and its `finished` regions, if any."""
    content: dict[str, Any] = {"version": "5.4.1", "flags": {}, "shapes": shapes}
    content |= {"imagePath": image, "imageData": None, "imageHeight": size[1]}
    content |= {"imageWidth": size[0]}
    own = {"specks": {"version": VERSION, **progress}} if progress else {}
    return json.dumps(content | own, ensure_ascii=False)


def write(out: Path, class_names: tuple[str, ...], samples: list[Sample]) -> None:
    for sample in samples:
        shapes, progress = [], dict[str, object]()
        if sample.finished is not None:
            progress = {"state": "partly done", "finished": sample.finished.tolist()}
            rest = unfinished(sample.finished, sample.width, sample.height).tolist()
        for row, xyxy in enumerate(sample.xyxy.round(6).tolist()):
            items = _items(xyxy, sample.shape(row))
            name = IGNORED if row in sample.crowd else class_names[sample.class_id[row]]
            group = row if len(items) > 1 else None
            is_rest = progress and row in sample.crowd and sample.xyxy[row].tolist() in rest
            flags = {UNFINISHED: True} if is_rest else {}
            shapes += [{"label": name, **item, "group_id": group, "flags": flags} for item in items]
        image = out / image_path(sample.name, sample.split)
        content = file_content(image.name, (sample.width, sample.height), shapes, **progress)
        write_lines(image.with_suffix(".json"), [content])
    write_lines(out / "classes.txt", class_names)
