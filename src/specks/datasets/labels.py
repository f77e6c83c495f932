"""Labels as a format's reader finds them, and how they become samples."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specks.datasets.dataset import Problem, Sample
from specks.errors import FileError
from specks.sources.reader import image_size

MAX_LABEL_FILE_MB = 10
MAX_CLASSES = 2000
_ROUNDING_PX = 1.0  # tools overshoot the edge by this much


class Box(NamedTuple):
    class_id: int
    x1: float
    y1: float
    x2: float
    y2: float
    line: int | None
    crowd: bool = False


@dataclass(slots=True)
class ImageLabels:
    file: str
    boxes: list[Box]
    relative: bool = False  # coordinates are shares of the width and height
    stated_size: tuple[float, float] | None = None
    split: str | None = None
    coco_id: int | str | None = None


@dataclass
class Labels:
    class_names: tuple[str, ...] = ()
    by_image: dict[str, ImageLabels] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    coco_categories: dict[int, int] = field(default_factory=dict)

    def class_id(self, name: str) -> int:
        """The class of this name, in any case or spacing; it is added if it is new."""
        name = " ".join(name.split())
        if name in self.class_names:
            return self.class_names.index(name)
        for index, known in enumerate(self.class_names):
            if known.casefold() == name.casefold():
                return index
        self.class_names += (name,)
        return len(self.class_names) - 1


def _tidied(
    boxes: list[Box], file: str, image: str, size: tuple[int, int], problems: list[Problem]
) -> list[Box]:
    """The boxes that can be learned and scored, cut to the image."""
    width, height = size
    kept: dict[tuple[float, ...], Box] = {}
    for box in boxes:
        class_id, x1, y1, x2, y2, line, crowd = box
        trouble = None
        overshoot = max(-x1, -y1, x2 - width, y2 - height)
        if x2 <= x1 or y2 <= y1:
            trouble = "has no area, and is left out"
        elif x2 <= 0 or y2 <= 0 or x1 >= width or y1 >= height:
            trouble = f"is out of bounds: it lies outside the {width}×{height} image"
        else:
            if overshoot > _ROUNDING_PX:
                trouble = f"is {overshoot:.0f} px out of bounds, and is cut to the image"
            if overshoot > 0:
                cut = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
                box = Box(class_id, *cut, line, crowd)
            twin = kept.setdefault((class_id, round(x1), round(y1), round(x2), round(y2)), box)
            if twin is not box:
                trouble = "is doubled, and counts once"
        if trouble:
            where = f" of {Path(image).name}" if line is None else ""
            message = f"box ({x1:.0f}, {y1:.0f}, {x2:.0f}, {y2:.0f}){where} {trouble}"
            fatal = "outside" in trouble
            problems.append(Problem(file, message, line, "error" if fatal else "warning"))
    return list(kept.values())


def to_sample(
    image: str, name: str, labels: ImageLabels, problems: list[Problem], *, tidy: bool
) -> Sample:
    """Reads the image's header. With `tidy` off, odd boxes are reported but stay as written."""
    size = width, height = image_size(image)
    if labels.stated_size and all(labels.stated_size) and labels.stated_size != size:
        stated = "{:g}×{:g}".format(*labels.stated_size)
        cause = "was it resized after labelling?"
        if labels.stated_size == size[::-1]:
            cause = "the labelling tool ignored its EXIF rotation, or it was turned since"
        message = f"labels a {stated} image, but {image} is {width}×{height} as displayed; {cause}"
        raise FileError(labels.file, message)
    boxes = labels.boxes
    for box in boxes:
        if not math.isfinite(box.x1 + box.y1 + box.x2 + box.y2):
            raise FileError(labels.file, "has a coordinate that is not a number", box.line)
    if labels.relative:
        boxes = [
            Box(class_id, x1 * width, y1 * height, x2 * width, y2 * height, line)
            for class_id, x1, y1, x2, y2, line, _ in boxes
        ]
    usable = _tidied(boxes, labels.file, image, size, problems)
    boxes = usable if tidy else boxes
    return Sample(
        Path(image),
        name,
        width,
        height,
        np.array([box[1:5] for box in boxes], float).reshape(-1, 4),
        np.array([box.class_id for box in boxes], int),
        labels.split,
        tuple(row for row, box in enumerate(boxes) if box.crowd),
        labels.coco_id,
    )
