"""Labels from the VGG Image Annotator 1 and 2: one JSON, project or CSV file for many images."""

import csv
import io
import json
from typing import Any, TypedDict

from pydantic import FiniteFloat, TypeAdapter

from specks.datasets.coco import MAX_FILE_MB
from specks.datasets.dataset import Problem
from specks.datasets.description import Description, listed_classes
from specks.datasets.folder import Folder, splits_of_files
from specks.datasets.labels import ONLY_CLASS, Box, ImageLabels, Labels
from specks.datasets.shapes import Polygons
from specks.datasets.spreadsheet import find_heading
from specks.errors import FileError, validated, wrap_file_errors
from specks.files import read_text

_CLASS_ATTRIBUTES = "class", "label", "category", "type", "name"


class _Shape(TypedDict, total=False):
    name: str
    x: FiniteFloat
    y: FiniteFloat
    width: FiniteFloat
    height: FiniteFloat
    cx: FiniteFloat
    cy: FiniteFloat
    r: FiniteFloat
    rx: FiniteFloat
    ry: FiniteFloat
    theta: FiniteFloat
    all_points_x: list[FiniteFloat]
    all_points_y: list[FiniteFloat]


class _Region(TypedDict):
    shape_attributes: _Shape
    region_attributes: dict[str, Any]


class _Image(TypedDict):
    filename: str
    regions: list[_Region] | dict[str, _Region]  # VIA 1 numbers them.


_IMAGES = TypeAdapter(dict[str, _Image])


def _from_csv(file: str, text: str) -> dict[str, Any]:
    lines = io.StringIO(text, newline="")
    heading = next((line for line in lines if "region_shape_attributes" in line), "")
    separator = max(",;\t", key=heading.count)
    names = [name.strip('#" \r\n') for name in heading.split(separator)]
    found: dict[str, Any] = {}
    for row in csv.DictReader(lines, names, restval="", delimiter=separator, skipinitialspace=True):
        if (name := row["filename"].strip()) and row["region_shape_attributes"] not in names:
            regions = found.setdefault(name, {"filename": name, "regions": []})["regions"]
            with wrap_file_errors(file, f"has a row for {name} whose JSON is damaged", ValueError):
                if shape := json.loads(row["region_shape_attributes"]):
                    attributes = json.loads(row["region_attributes"])
                    regions.append({"shape_attributes": shape, "region_attributes": attributes})
    return found


def _regions(file: str) -> list[tuple[str, list[_Region]]]:
    """Return each image's name with its regions."""
    text = read_text(file, MAX_FILE_MB)
    kinds = ValueError, KeyError, csv.Error, RecursionError
    with wrap_file_errors(file, "is not a whole VIA file", *kinds):
        content = json.loads(text) if file.lower().endswith(".json") else _from_csv(file, text)
    if isinstance(content, dict):
        content = content.get("_via_img_metadata", content)
    with validated(file):
        images = _IMAGES.validate_python(content).values()
    return [
        (image["filename"], list(r.values()) if isinstance(r := image["regions"], dict) else r)
        for image in images
    ]


def _chosen(value: Any) -> list[str]:
    """Return an attribute's text, or the names of its ticked check boxes."""
    if isinstance(value, dict):
        return [name for name, is_ticked in value.items() if is_ticked]
    return [str(value)] if value is not None and str(value).strip() else []


def _class_attribute(file: str, regions: list[_Region], labels: Labels) -> str | None:
    """VIA has no classes, only attributes that its user defines."""
    filled = (item for region in regions for item in region["region_attributes"].items())
    names = list(dict.fromkeys(name for name, value in filled if _chosen(value)))
    if len(names) < 2:
        return next(iter(names), None)
    cause = f"gives its regions the attributes {', '.join(names)}"
    if (name := find_heading(names, *_CLASS_ATTRIBUTES)) is None:
        raise FileError(file, f"{cause}; rename the one that holds the class to `class`")
    labels.problems.append(Problem.warning(file, f"{cause}; the classes are taken from {name}"))
    return name


def _box(class_id: int, at: _Shape) -> Box:
    match at["name"]:
        case "rect":
            return Box(class_id, at["x"], at["y"], at["x"] + at["width"], at["y"] + at["height"])
        case "circle":
            shape = Polygons.ellipse(at["cx"], at["cy"], at["r"], at["r"])
        case "ellipse":
            shape = Polygons.ellipse(at["cx"], at["cy"], at["rx"], at["ry"], at.get("theta", 0))
        case "polygon" | "polyline":
            shape = Polygons.of(list(zip(at["all_points_x"], at["all_points_y"], strict=True)))
        case other:
            raise ValueError(f"it is a {other!r}, and Specks needs boxes or outlines")
    box = Box.around(class_id, shape)
    return box._replace(shape=None) if at["name"] == "polyline" else box


def _read_file(file: str, split: str | None, folder: Folder, labels: Labels) -> None:
    images = _regions(file)
    attribute = _class_attribute(file, [region for _, own in images for region in own], labels)
    for name, regions in images:
        entry = ImageLabels(file, [], split=split)
        labels.add_named(folder, name, entry)
        for number, region in enumerate(regions, 1):
            where, shape = f"region {number} of {name}", region["shape_attributes"]
            names = _chosen(region["region_attributes"].get(attribute)) if attribute else None
            try:
                if names is not None and len(names) != 1:
                    raise ValueError(f"it has {len(names)} values for {attribute}, and needs one")
                class_id = labels.class_id(names[0] if names else ONLY_CLASS, file)
                entry.boxes.append(_box(class_id, shape))
            except (KeyError, ValueError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                labels.problems.append(Problem(file, f"{where} cannot be used: {cause}"))
            if shape.get("name") == "polyline":
                message = f"{where} is a polyline, which is no outline; only its box is kept"
                labels.problems.append(Problem.warning(file, message))


def read(folder: Folder, description: Description | None) -> Labels:
    if not (files := folder.json_files("via")):
        return Labels()
    labels = Labels(listed := listed_classes(folder, description))
    for file, split in splits_of_files(folder, files).items():
        with labels.noting_errors():
            _read_file(file, split, folder, labels)
    labels.sort_classes(len(listed))
    return labels
