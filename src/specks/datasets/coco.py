"""COCO labels: one JSON file for a whole split."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import Field, FiniteFloat, PositiveInt, TypeAdapter, ValidationError

from specks.boxes import to_xywh
from specks.datasets import rle
from specks.datasets.dataset import Problem, Sample
from specks.datasets.description import Description, write_lines
from specks.datasets.folder import Folder, splits_of_files, stem
from specks.datasets.labels import Box, ImageLabels, Labels
from specks.datasets.regions import with_crowds_by_class
from specks.datasets.shapes import Mask, Polygons, Shape
from specks.errors import validated
from specks.files import read_text

MAX_FILE_MB = 1000
_OTHER_TASKS = "captions", "person_keypoints", "stuff", "panoptic", "image_info", "labels"


class NoArea(ValueError):
    """A segmentation is well formed, but covers nothing."""


class _Image(TypedDict):
    id: int | str
    file_name: str
    width: NotRequired[float | None]
    height: NotRequired[float | None]


class _Runs(TypedDict):
    counts: list[int] | str
    size: tuple[PositiveInt, PositiveInt]


class _Attributes(TypedDict, total=False):
    rotation: float | None
    occluded: Any  # CVAT gives this to every shape.


class _Annotation(TypedDict):
    image_id: int | str
    category_id: int
    bbox: NotRequired[list[float] | None]
    # One of another form is reported with its image, and the rest of the file is still read.
    segmentation: NotRequired[Any]
    attributes: NotRequired[_Attributes | list[Any] | None]
    keypoints: NotRequired[Any]
    iscrowd: NotRequired[bool | None]


class _Category(TypedDict):
    id: int
    name: str
    supercategory: NotRequired[Any]


class _File(TypedDict):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


_FILE = TypeAdapter(_File)
_SEGMENTATION: TypeAdapter[Any] = TypeAdapter(
    Annotated[
        list[list[FiniteFloat]] | _Runs | list[FiniteFloat], Field(union_mode="left_to_right")
    ]
)


def read_shape(segmentation: Any, image_wh: tuple[float, float]) -> Shape | None:
    """Raise ValueError for a segmentation that cannot be used."""
    if not segmentation or segmentation == [[]]:
        return None
    try:
        given = _SEGMENTATION.validate_python(segmentation)
    except ValidationError:
        raise ValueError("has a segmentation that is neither polygons nor a mask") from None
    shape: Shape
    if isinstance(given, dict):
        height, width = given["size"]
        if image_wh not in ((width, height), (0, 0)):
            raise ValueError(f"has a mask of {width}×{height}, which is not its image's size")
        shape = rle.decode(given["counts"], width, height)
    else:
        parts = list(filter(None, given if isinstance(given[0], list) else [given]))
        if any(len(part) % 2 for part in parts):
            raise ValueError("has a polygon with an odd number of values")
        shape = Polygons.of(*parts)
    if not shape.area:
        raise NoArea("has a segmentation with no area")
    return shape


def _box(annotation: _Annotation, class_id: int, shape: Shape | None) -> Box:
    if not (bbox := annotation.get("bbox")):
        if not shape:
            raise ValueError("has an empty bbox")
        box = Box.around(class_id, shape)
    elif len(bbox) == 4:
        x, y, width, height = bbox
        box = Box(class_id, x, y, x + width, y + height, shape=shape)
    else:
        raise ValueError(f"has a bbox of {len(bbox)} values; expected x, y, width and height")
    attributes = annotation.get("attributes")
    attributes = attributes if isinstance(attributes, dict) else {}
    # CVAT sets iscrowd on every mask, though each is one object.
    if annotation.get("iscrowd") and not ("occluded" in attributes and isinstance(shape, Mask)):
        box = box._replace(crowd=True)
    return box.turned(attributes.get("rotation") or 0)


def _read_file(file: str, split: str | None, folder: Folder, labels: Labels) -> set[str]:
    """Add the file's labels, and return the names that it uses for groups of classes."""
    with validated(file):
        content = _FILE.validate_json(read_text(file, MAX_FILE_MB))
    categories = sorted(content["categories"], key=lambda category: category["id"])
    class_ids: dict[int, int] = {}
    for category in categories:
        class_id = labels.class_id(category["name"], file)
        if not category["name"].strip():
            labels.problems.append(Problem(file, f"class {category['id']} has no name"))
        if class_ids.setdefault(category["id"], class_id) != class_id:
            labels.problems.append(Problem(file, f"gives two classes the id {category['id']}"))
    labels.coco_categories |= class_ids

    entries: dict[str, tuple[str, ImageLabels]] = {}
    for image in content["images"]:
        size = image.get("width") or 0, image.get("height") or 0
        entry = ImageLabels(file, [], stated_size=size, split=split, coco_id=image["id"])
        if entries.setdefault(str(image["id"]), (image["file_name"], entry))[1] is entry:
            labels.add_named(folder, image["file_name"], entry)
        else:
            labels.problems.append(Problem(file, f"gives two images the id {image['id']}"))
    for number, annotation in enumerate(content["annotations"]):
        image_id, category_id = annotation["image_id"], annotation["category_id"]
        if str(image_id) not in entries:
            message = f"annotations.{number}: unknown image {image_id!r}"
            labels.problems.append(Problem(file, message))
            continue
        name, entry = entries[str(image_id)]
        where, shape = f"annotations.{number}, of {name},", None
        try:
            shape = read_shape(annotation.get("segmentation"), entry.stated_size or (0, 0))
        except ValueError as error:
            kept = "; only its box is kept" if annotation.get("bbox") else ""
            labels.problems.append(Problem.warning(file, f"{where} {error}{kept}"))
        try:
            if category_id not in class_ids:
                raise ValueError(f"has the unknown class {category_id}")
            entry.boxes.append(_box(annotation, class_ids[category_id], shape))
        except ValueError as error:
            labels.problems.append(Problem(file, f"{where} {error}"))
    if any(annotation.get("keypoints") for annotation in content["annotations"]):
        labels.problems.append(Problem.warning(file, "has keypoints, which are not kept"))
    return {str(c.get("supercategory")) for c in categories if c.get("supercategory") != c["name"]}


def _settle_crowds(labels: Labels) -> None:
    """Say what becomes of crowds. A class with nothing else was drawn with a brush, as objects."""
    entries = labels.by_image.values()
    with_objects = {box.class_id for entry in entries for box in entry.boxes if not box.crowd}
    first: dict[bool, str] = {}
    counts: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    for entry in entries:
        for row, box in enumerate(entry.boxes):
            if box.crowd:
                is_object = isinstance(box.shape, Mask) and box.class_id not in with_objects
                entry.boxes[row] = box._replace(crowd=not is_object)
                first.setdefault(is_object, entry.file)
                counts[is_object][labels.class_names[box.class_id]] += 1
    for is_object, file in first.items():
        marked = ", ".join(f"{count} {name}" for name, count in counts[is_object].most_common(5))
        fate = "are neither learned nor scored"
        if is_object:
            fate = "count as objects, since they are masks and their class has no others"
        labels.problems.append(Problem.warning(file, f"labels marked as crowds ({marked}) {fate}"))


def read(folder: Folder, description: Description | None) -> Labels:
    labels, files, groups = Labels(), folder.json_files("coco"), set[str]()
    if any(stem(file).startswith("instances") for file in files):
        files = [file for file in files if not stem(file).startswith(_OTHER_TASKS)]
    for file, split in splits_of_files(folder, files).items():
        with labels.noting_errors():
            groups |= _read_file(file, split, folder, labels)
    _settle_crowds(labels)
    # Roboflow lists the group of all classes as a category too.
    used = {box.class_id for entry in labels.by_image.values() for box in entry.boxes}
    names = enumerate(labels.class_names)
    labels.keep_classes([index for index, name in names if index in used or name not in groups])
    return labels


def image_path(name: str, split: str | None) -> Path:
    return Path("images", split or "", name)


def losses(samples: list[Sample]) -> str | None:
    return None


def to_json(class_names: tuple[str, ...], samples: list[Sample]) -> dict[str, Any]:
    """Give the boxes alone, as scoring needs them. Everything is numbered from 1."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, sample in enumerate(samples, 1):
        size = {"width": sample.width, "height": sample.height}
        images.append({"id": image_id, "file_name": sample.name, **size})
        for row, bbox in enumerate(to_xywh(sample.xyxy).round(6).tolist()):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": int(sample.class_id[row]) + 1,
                    "bbox": bbox,
                    "area": bbox[2] * bbox[3],
                    "iscrowd": int(row in sample.crowd),
                }
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(class_names, 1)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def segmentation_fields(sample: Sample, shape: Shape | None) -> dict[str, Any]:
    """CVAT's importer needs the key even for a plain box."""
    if shape is None:
        return {"segmentation": []}
    if isinstance(shape, Mask):
        counts = rle.encode(shape, sample.width, sample.height)
        runs = {"counts": counts, "size": [sample.height, sample.width]}
        return {"segmentation": runs, "area": shape.area}
    parts = [part.ravel().round(6).tolist() for part in shape.parts if len(part) > 2]
    return {"segmentation": parts, "area": shape.area}


def write(out: Path, class_names: tuple[str, ...], samples: list[Sample]) -> None:
    for split in {sample.split for sample in samples}:
        members = [with_crowds_by_class(s, len(class_names)) for s in samples if s.split == split]
        content = to_json(class_names, members)
        content["licenses"] = []  # CVAT recognises the format by this key, among others.
        rows = ((sample, row) for sample in members for row in range(len(sample.xyxy)))
        for annotation, (sample, row) in zip(content["annotations"], rows, strict=True):
            annotation |= segmentation_fields(sample, sample.shape(row))
        file = out / "annotations" / f"instances_{split or 'default'}.json"
        write_lines(file, [json.dumps(content)])
