"""From whatever the user gave as DATA to a Dataset."""

import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from types import ModuleType

from specks.datasets import coco, labelme, masks, via, voc, yolo
from specks.datasets.dataset import SPLITS, Dataset, Problem, ReadFormat
from specks.datasets.description import (
    Description,
    described_images,
    descriptions_in,
    find_description,
    read_description,
)
from specks.datasets.folder import Folder
from specks.datasets.labels import ImageLabels, Labels, to_sample
from specks.datasets.lists import read_split_lists
from specks.errors import FileError
from specks.files import StrPath, walk
from specks.progress import reported
from specks.sources.folders import may_be_picture

FORMATS: dict[ReadFormat, ModuleType] = {
    "yolo": yolo,
    "voc": voc,
    "coco": coco,
    "labelme": labelme,
    "via": via,
}
MISSING_MEANS_EMPTY = "has no label file, and counts as showing nothing"


def _mirror(directory: str) -> str | None:
    """Find the labels/ folder that goes with a folder in images/, if there is one."""
    parts = directory.split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == "images":
            for name in ("labels", "Labels"):
                if os.path.isdir(os.sep.join([*parts[:index], name])):
                    return os.sep.join([*parts[:index], name, *parts[index + 1 :]])
    return None


def _outermost(directories: Iterable[str | None]) -> list[str]:
    kept: list[str] = []
    for directory in sorted(
        {path + os.sep for path in directories if path and os.path.isdir(path)}
    ):
        if not kept or not directory.startswith(kept[-1]):
            kept.append(directory)
    return kept


def _description_for(path: Path) -> Description | None:
    if path.is_file():
        return read_description(path) if path.suffix.lower() in (".yaml", ".yml") else None
    if file := find_description(path):
        return read_description(file)
    # A folder such as images/train, given alone, takes only the class names of its set.
    for above in path.parents[:2]:
        names = map(str.lower, (*path.relative_to(above).parts, *os.listdir(path)))
        if "images" in names and (file := find_description(above)):
            return replace(read_description(file), splits={})
    return None


def _gather(path: Path, described: dict[str, list[str]], *also: str) -> Folder:
    if path.is_file() and path.suffix.lower() in (".json", ".csv"):
        root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
        others = filter(may_be_picture, walk(root))
        return Folder(str(root), [str(path), *others])
    root = path.parent if path.is_file() else path
    directories = {os.path.dirname(image) for image in chain(*described.values())} or {str(root)}
    tops = _outermost([*also, *directories, *map(_mirror, directories)])
    return Folder(str(root), chain.from_iterable(map(walk, tops)))


def _as_on_disk(folder: Folder, described: dict[str, list[str]]) -> dict[str, list[str]]:
    """On Windows and macOS, a list may spell a name in another case than its file has."""
    known = set(folder.images)
    return {
        split: [
            image if image in known else folder.find(image, named_in=image, split=split) or image
            for image in images
        ]
        for split, images in described.items()
    }


def _read_labels(folder: Folder, description: Description | None) -> tuple[ReadFormat, Labels]:
    """Read the format that labels the most images. Another may only repeat some of those."""
    readings = {name: module.read(folder, description) for name, module in FORMATS.items()}
    chosen = max(
        readings, key=lambda name: (len(readings[name].by_image), len(readings[name].problems))
    )
    labels = readings[chosen]
    if not labels.by_image and (masked := masks.read(folder, description)).by_image:
        masked.problems += labels.problems
        return "masks", masked
    if folder.masks and labels.by_image:
        message = f"and the other masks are not read, as the set has {chosen} labels"
        labels.problems.append(Problem.warning(folder.masks[0], message))
    for name, other in readings.items():
        if other.by_image and name != chosen:
            extra = [
                entry for image, entry in other.by_image.items() if image not in labels.by_image
            ]
            file = (extra or list(other.by_image.values()))[0].file
            message = f"is a {name} label in a set of {chosen} labels"
            labels.problems.append(
                Problem(file, f"{message}; keep one format in a folder")
                if extra
                else Problem.warning(file, f"{message}; the {name} ones are ignored")
            )
        elif name != chosen:  # A file that could not be read may hold labels that are missed.
            labels.problems += [replace(problem, severity="warning") for problem in other.problems]
    return chosen, labels


def _unnamed_subsets(folder: Folder) -> list[Problem]:
    """Find the folders of labels that data.yaml passes over, as labels/test or test/labels."""
    read = {file.rpartition(os.sep)[0] for file in folder.files("txt")}
    read |= {str(above) for directory in read for above in Path(directory).parents}
    root = Path(folder.root)
    return [
        Problem.warning(directory, "belongs to no split that the set names, and is left out")
        for directory in sorted([*root.glob("labels/*/"), *root.glob("*/labels/")])
        if str(directory) not in read and any(directory.glob("*.txt"))
    ]


def _assign(path: Path, members: dict[str, list[str]], problems: list[Problem]) -> dict[str, str]:
    """Return each listed image's split. An image in several stays in the earliest."""
    assigned: dict[str, str] = {}
    for split in SPLITS:
        images = members.get(split, [])
        leaked = [
            image for image in images if assigned.setdefault(image, split) == "train" != split
        ]
        if leaked:
            message = f"leak: {len(leaked)} {split} images, such as {leaked[0]}, are in train too"
            problems.append(Problem.warning(path, f"{message}; they count as train only"))
    return assigned


def _unlabelled(image: str, missing_means_empty: bool, labels: Labels) -> ImageLabels | None:
    mirror = _mirror(os.path.dirname(image))
    is_background = missing_means_empty and mirror is not None and os.path.isdir(mirror)
    if is_background:
        message = MISSING_MEANS_EMPTY
    else:
        message = "has no labels, and is left out; an empty label file means it shows nothing"
    labels.problems.append(Problem.warning(image, message))
    return ImageLabels(image, []) if is_background else None


@contextmanager
def _without_collector() -> Iterator[None]:
    """Pause the garbage collector, which would sweep the growing heap of boxes again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collector()
def load_dataset(data: StrPath, *, tidy: bool = True) -> Dataset:
    """Read labels and image headers. What is wrong is listed in `problems`, not raised.

    With `tidy`, empty and doubled boxes are left out and the others are cut to their image.
    """
    path = Path(os.path.abspath(data))
    if not path.exists():
        raise FileError(data, "no such file or folder")
    if path.is_file() and path.suffix.lower() not in (".yaml", ".yml", ".json", ".csv"):
        raise FileError(data, "expected a folder, a data.yaml, or a COCO or VIA file")
    problems: list[Problem] = []
    description = _description_for(path)
    described = described_images(description, problems) if description else {}
    folder = _gather(path, described)
    if not description and (below := descriptions_in(folder)):
        if len(below) == 1:
            description = below[0]
            described = described_images(description, problems)
            folder = _gather(path, described, str(path))
        elif any(each.splits for each in below):
            message = f"holds {len(below)} sets; their splits are taken from their folders' names"
            problems.append(Problem.warning(path, message))
    for file, *others in folder.unread_pictures():
        more = f", as are {len(others):,} more like it" if others else ""
        message = f"is a kind of file that Specks cannot train on, and is left out{more}"
        problems.append(Problem.warning(file, message))
    for file in folder.json_files("empty"):
        problems.append(Problem.warning(file, "is an empty file, so it labels no image"))
    label_format, labels = _read_labels(folder, description)
    label_files = {entry.file for entry in labels.by_image.values()}
    members = _as_on_disk(folder, described) or read_split_lists(folder, label_files, problems)
    if described:
        problems += _unnamed_subsets(folder)
    assigned = _assign(path, members, problems)

    if not labels.by_image:
        found = f"{len(folder.images)} images but no YOLO, Pascal VOC or COCO labels for them"
        found += ", nor LabelMe or VIA files, nor masks"
        problems += labels.problems
        if not any(problem.severity == "error" for problem in problems):
            problems.append(Problem(str(path), f"holds {found if folder.images else 'no images'}"))
        return Dataset(path, label_format, labels.class_names, [], problems)
    # In images/ and labels/, empty images have no file, unless the set shows otherwise.
    missing_means_empty = (
        label_format == "yolo"
        and not labels.has_orphans
        and all(
            entry.boxes and entry.file.rpartition(os.sep)[0] != image.rpartition(os.sep)[0]
            for image, entry in labels.by_image.items()
        )
    )
    samples, unlisted = [], []
    for image in reported(folder.images, len(folder.images), "reading labels"):
        if image not in assigned and (described or "train" in members):
            if image in labels.by_image:
                unlisted.append(Problem.warning(image, "is in no split list, and is left out"))
            continue
        if entry := labels.by_image.get(image) or _unlabelled(image, missing_means_empty, labels):
            entry.split = assigned.get(image) or entry.split or folder.split_of(image)
            with labels.noting_errors():
                sample = to_sample(image, folder.name_of(image), entry, labels.problems, tidy=tidy)
                # Only a person's word makes a frame a good one, even if its regions cover it.
                if entry.finished is None or (entry.finished and len(sample.xyxy)):
                    samples.append(sample)
                else:
                    message = "is not marked as done or good, and is left out"
                    labels.problems.append(Problem.warning(image, message))
    problems = list(dict.fromkeys([*problems, *labels.problems, *unlisted]))
    return Dataset(
        path, label_format, labels.class_names, samples, problems, labels.coco_categories
    )
