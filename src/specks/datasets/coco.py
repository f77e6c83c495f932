"""COCO labels: one JSON file for a whole split."""

import json
import os
from pathlib import Path
from typing import Any, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12

from specks.boxes import to_xywh
from specks.datasets.dataset import Problem, Sample
from specks.datasets.description import Description, write_lines
from specks.datasets.folder import Folder, split_in_name, stem
from specks.datasets.labels import Box, ImageLabels, Labels
from specks.errors import FileError, validated
from specks.files import read_text

MAX_FILE_MB = 1000


class _Image(TypedDict):
    id: int | str
    file_name: str
    width: NotRequired[float | None]
    height: NotRequired[float | None]


class _Annotation(TypedDict):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: NotRequired[bool | None]


class _Category(TypedDict):
    id: int
    name: str


class _File(TypedDict):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


_FILE = TypeAdapter(_File)


def _read_file(file: str, folder: Folder, labels: Labels) -> None:
    text = read_text(file, MAX_FILE_MB)
    if '"file_name"' not in text:  # JSON of some other kind
        return
    with validated(file):
        content = _FILE.validate_json(text)
    ordered = sorted(content["categories"], key=lambda category: category["id"])
    class_ids = {category["id"]: labels.class_id(category["name"]) for category in ordered}
    labels.coco_categories |= class_ids
    split = split_in_name(stem(file)) or folder.split_of(file)

    entries: dict[int | str, ImageLabels] = {}
    for image in content["images"]:
        size = image.get("width") or 0, image.get("height") or 0
        entry = ImageLabels(file, [], stated_size=size, split=split, coco_id=image["id"])
        name = image["file_name"]
        if entries.setdefault(image["id"], entry) is not entry:
            labels.problems.append(Problem(file, f"gives two images the id {image['id']}"))
        elif (path := folder.find(name, named_in=file, split=split)) is None:
            message = f"has orphan labels: no one image fits the name {name}"
            labels.problems.append(Problem.warning(file, message))
        elif (first := labels.by_image.setdefault(path, entry)) is not entry:
            message = f"lists {name}, as {first.file} does; only the labels there are used"
            labels.problems.append(Problem.warning(file, message))
    for number, annotation in enumerate(content["annotations"]):
        image_id, category_id = annotation["image_id"], annotation["category_id"]
        if image_id not in entries:
            labels.problems.append(
                Problem(file, f"annotations.{number}: unknown image {image_id!r}")
            )
        elif category_id not in class_ids:
            labels.problems.append(
                Problem(file, f"annotations.{number}: unknown class {category_id}")
            )
        else:
            x, y, width, height = annotation["bbox"]
            crowd = bool(annotation.get("iscrowd"))
            box = Box(class_ids[category_id], x, y, x + width, y + height, None, crowd)
            entries[image_id].boxes.append(box)


def read(folder: Folder, description: Description | None) -> Labels:
    labels, files = Labels(), folder.files("json")
    # Captions and keypoints come in files beside those of the instances.
    files = [file for file in files if os.path.basename(file).startswith("instances")] or files
    # An image that two files list belongs to the training one, or else to a split's own.
    rank = {"train": 0, "val": 1, "test": 2, None: 3}
    for file in sorted(files, key=lambda file: rank[split_in_name(stem(file))]):
        try:
            _read_file(file, folder, labels)
        except FileError as error:
            labels.problems.append(Problem.of(error))
    return labels


def image_path(name: str, split: str | None) -> Path:
    return Path("images", split or "", name)


def to_json(class_names: tuple[str, ...], samples: list[Sample]) -> dict[str, Any]:
    """Images, annotations and categories are all numbered from 1."""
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


def write(out: Path, class_names: tuple[str, ...], samples: list[Sample]) -> None:
    for split in {sample.split for sample in samples}:
        content = to_json(class_names, [sample for sample in samples if sample.split == split])
        file = out / "annotations" / f"instances_{split or 'default'}.json"
        write_lines(file, [json.dumps(content)])
