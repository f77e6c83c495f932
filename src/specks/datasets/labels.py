"""Labels as a format's reader finds them, and how they become samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from specks.datasets.dataset import Problem, Sample
from specks.datasets.folder import Folder, folded
from specks.datasets.regions import partly_done
from specks.datasets.shapes import Polygons, Shape
from specks.errors import FileError
from specks.files import name_order
from specks.sources.reader import image_size

MAX_LABEL_FILE_MB = 10
MAX_CLASSES = 2000
ONLY_CLASS = "object"  # for labels that name no class
LARGEST_SHARE = 2.0  # a larger coordinate is in pixels or per cent
_ROUNDING_PX = 1.0  # tools overshoot the edge by this much


class Box(NamedTuple):
    class_id: int
    x1: float
    y1: float
    x2: float
    y2: float
    line: int | None = None
    crowd: bool = False
    shape: Shape | None = None

    @classmethod
    def around(cls, class_id: int, shape: Shape, line: int | None = None) -> Self:
        x1, y1, x2, y2 = shape.bounds
        return cls(class_id, x1, y1, x2, y2, line, False, shape if shape.area else None)

    def turned(self, degrees: float) -> Box:
        """Turn an upright box clockwise about its centre, as CVAT's `rotation` does."""
        if self.shape or degrees % 180 == 0:
            return self
        x, y = (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2
        shape = Polygons.turned_box(
            x, y, self.x2 - self.x1, self.y2 - self.y1, math.radians(degrees)
        )
        return self.around(self.class_id, shape, self.line)._replace(crowd=self.crowd)


@dataclass(slots=True)
class ImageLabels:
    file: str
    boxes: list[Box]
    relative: bool = False  # coordinates are shares of the width and height
    stated_size: tuple[float, float] | None = None
    split: str | None = None
    coco_id: int | str | None = None
    # If it is set, only these regions are labelled. With none, the image is unlabelled.
    finished: list[tuple[float, float, float, float]] | None = None


@dataclass
class Labels:
    class_names: tuple[str, ...] = ()
    by_image: dict[str, ImageLabels] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    coco_categories: dict[int, int] = field(default_factory=dict)
    has_orphans: bool = False
    _class_ids: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of_files(
        cls,
        folder: Folder,
        files: list[str],
        parse: Callable[[str, Labels], ImageLabels | None],
        listed: tuple[str, ...],
    ) -> Labels:
        """Read files that label one image each. `parse` returns None for any other file."""
        labels = cls(listed)
        for file, image in folder.pair(files, labels.problems).items():
            entry = ImageLabels(file, []) if image else None
            with labels.noting_errors():
                entry = parse(file, labels if image else cls())
            if entry and image:
                labels.by_image[image] = entry
            elif entry:
                labels.add_orphan(file)
        labels.sort_classes(len(listed))
        return labels

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            self.problems.append(Problem.of(error))

    def add_orphan(self, file: str) -> None:
        self.has_orphans = True
        self.problems.append(Problem.warning(file, "is an orphan: no image has its name"))

    def add_named(self, folder: Folder, name: str, entry: ImageLabels) -> None:
        """Add the labels of an image that a file of many images calls `name`."""
        if (image := folder.find(name, named_in=entry.file, split=entry.split)) is None:
            message = f"has orphan labels: no one image fits the name {name}"
            self.problems.append(Problem.warning(entry.file, message))
        elif (first := self.by_image.setdefault(image, entry)) is not entry:
            message = f"lists {name}, as {first.file} does; only the labels there are used"
            self.problems.append(Problem.warning(entry.file, message))

    def class_id(self, name: str, file: str) -> int:
        """Return the class of this name, in any case or spacing. A new one is added."""
        if name not in self._class_ids:
            plain = " ".join(name.split())
            alike = [known for known in self.class_names if folded(known) == folded(plain)]
            if not alike:
                self.class_names += (plain,)
            elif plain not in alike:
                message = f"has the class {plain!r}, which counts as {alike[0]!r}"
                self.problems.append(Problem.warning(file, message))
                plain = alike[0]
            self._class_ids[name] = self.class_names.index(plain)
        return self._class_ids[name]

    def keep_classes(self, order: Sequence[int]) -> None:
        """Number the classes anew, in this order. Any that is left out must have no box."""
        if list(order) == list(range(len(self.class_names))):
            return
        new_id = {old: new for new, old in enumerate(order)}
        self.class_names, self._class_ids = tuple(self.class_names[old] for old in order), {}
        for entry in self.by_image.values():
            entry.boxes = [Box(new_id[box.class_id], *box[1:]) for box in entry.boxes]
        self.coco_categories = {
            category: new_id[old] for category, old in self.coco_categories.items() if old in new_id
        }

    def sort_classes(self, listed: int) -> None:
        """Order the classes after the `listed` ones by name, not by which file came first."""
        names = self.class_names
        others = sorted(range(listed, len(names)), key=lambda index: name_order(names[index]))
        self.keep_classes([*range(listed), *others])


def _in_pixels(labels: ImageLabels, width: int, height: int, problems: list[Problem]) -> list[Box]:
    """Return the boxes in pixels, each from its top left to its bottom right."""
    across, down = (width, height) if labels.relative else (1, 1)
    boxes = []
    for class_id, x1, y1, x2, y2, line, crowd, shape in labels.boxes:
        if not math.isfinite(x1 + y1 + x2 + y2):
            raise FileError(labels.file, "has a coordinate that is not a number", line)
        if x2 < x1 or y2 < y1:
            (x1, x2), (y1, y2) = sorted((x1, x2)), sorted((y1, y2))
            message = "has a box whose corners are the wrong way round; they are swapped"
            problems.append(Problem.warning(labels.file, message, line))
        if shape and labels.relative and isinstance(shape, Polygons):
            shape = shape.scaled(width, height)
        corners = x1 * across, y1 * down, x2 * across, y2 * down
        boxes.append(Box(class_id, *corners, line, crowd, shape))
    is_tiny = not labels.relative and all(max(box[1:5]) < LARGEST_SHARE for box in boxes)
    if is_tiny and any(0 < box.x2 - box.x1 < 1 for box in boxes):
        # They are not scaled, since tools differ in whether they give the corner or the centre.
        cause = "has coordinates that are shares of the image, 0 to 1; they must be pixels"
        raise FileError(labels.file, cause)
    return boxes


def _tidied(
    boxes: list[Box], file: str, image: str, size: tuple[int, int], problems: list[Problem]
) -> list[Box]:
    """Return the boxes that can be learned and scored, cut to the image."""
    width, height = size
    kept: dict[tuple[float, ...], Box] = {}
    for box in boxes:
        class_id, x1, y1, x2, y2, line, crowd, shape = box
        trouble = None
        if x2 <= x1 or y2 <= y1:
            trouble = "has no area, and is left out"
        elif x2 <= 0 or y2 <= 0 or x1 >= width or y1 >= height:
            trouble = f"is out of bounds: it lies outside the {width}×{height} image"
        else:
            if x1 < 0 or y1 < 0 or x2 > width or y2 > height:
                if (overshoot := max(-x1, -y1, x2 - width, y2 - height)) > _ROUNDING_PX:
                    trouble = f"is {overshoot:.0f} px out of bounds, and is cut to the image"
                cut = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
                box = Box(class_id, *cut, line, crowd, shape)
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
    """Read the image's header. With `tidy` off, odd boxes are reported but stay as written."""
    size = width, height = image_size(image)
    if labels.stated_size and all(labels.stated_size) and labels.stated_size != size:
        stated = "{:g}×{:g}".format(*labels.stated_size)
        cause = "was it resized after labelling?"
        if labels.stated_size == size[::-1]:
            cause = "the labelling tool ignored its EXIF rotation, or it was turned since"
        message = f"labels a {stated} image, but {image} is {width}×{height} as displayed; {cause}"
        raise FileError(labels.file, message)
    boxes = _in_pixels(labels, width, height, problems)
    usable = _tidied(boxes, labels.file, image, size, problems)
    boxes = usable if tidy else boxes
    class_ids, *corners, _, crowds, shapes = (
        zip(*boxes, strict=True) if boxes else [()] * len(Box._fields)
    )
    sample = Sample(
        Path(image),
        name,
        width,
        height,
        np.array(corners, float).T.copy(),
        np.array(class_ids, int),
        labels.split,
        tuple(np.flatnonzero(crowds).tolist()) if any(crowds) else (),
        labels.coco_id,
        shapes=shapes if any(shapes) else (),
    )
    if labels.finished is None:
        return sample
    part = partly_done(sample, np.array(labels.finished).reshape(-1, 4))
    if labels.finished and (outside := sample.is_object.sum() - part.is_object.sum()):
        message = f"has {outside} objects outside its finished regions, which are left out"
        problems.append(Problem.warning(labels.file, message))
    return part
