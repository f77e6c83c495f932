"""YOLO labels: a text file for each image, a row for each object."""

import math
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from specks.boxes import centres, sides
from specks.datasets.dataset import SPLITS, Problem, Sample, spread_over
from specks.datasets.description import Description, listed, read_class_lists, write_lines
from specks.datasets.folder import Folder, folded
from specks.datasets.labels import (
    LARGEST_SHARE,
    MAX_CLASSES,
    MAX_LABEL_FILE_MB,
    Box,
    ImageLabels,
    Labels,
)
from specks.datasets.shapes import Mask, Polygons
from specks.errors import FileError
from specks.files import read_text

_CLASSES_FILE = f"{os.sep}classes.txt"
_ROWS_JUDGED = 1000
_CONFIDENCE = "a confidence"
_ENDS_IN_ZEROS = re.compile(r"\.0+\W*$")
_HEADING = re.compile(r"#\s.*|sep=.?|```.*|class(es|[ _]?names?)?|names|labels|.*:", re.IGNORECASE)
_SEPARATORS = str.maketrans(';"|', "   ")


def _numbers(row: str) -> list[float]:
    try:
        return list(map(float, row.split()))
    except ValueError:
        row = row.partition("#")[0].translate(_SEPARATORS)
    fields = row.split()
    decimal_commas = "." not in row and len(fields) > 1 and not fields[0].endswith(",")
    return list(map(float, row.replace(",", "." if decimal_commas else " ").split()))


class _LongRow(NamedTuple):
    """A row of more than five values, whose meaning only the whole set shows."""

    values: Sequence[float]  # It is packed, as a set may hold millions.
    line: int
    ends_in_integer: bool


def _class_id(number: float, largest: float) -> int:
    """Check a row's class and its largest coordinate."""
    if not (number.is_integer() and 0 <= number < MAX_CLASSES):
        raise ValueError(f"unknown class {number:g}; expected 0 to {MAX_CLASSES - 1}")
    if largest > LARGEST_SHARE:
        raise ValueError(
            f"{largest:g} is out of bounds; coordinates are shares of the image, 0 to 1"
        )
    return int(number)


def _box(values: Sequence[float], line: int) -> Box:
    if len(values) == 5:
        number, x, y, width, height = values
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return Box(_class_id(number, max(x, y, width, height)), *corners, line)
    if len(values) < 7 or len(values) % 2 == 0:
        expected = "expected `class x y width height`, or a polygon"
        raise ValueError(f"has {len(values)} values; {expected}")
    xs, ys = sorted(values[1::2]), sorted(values[2::2])  # This is quicker than min and max.
    if math.isnan(sum(xs) + sum(ys)):
        raise ValueError("has a coordinate that is not a number")
    class_id = _class_id(values[0], max(xs[-1], ys[-1]))
    shape = Polygons((np.asarray(values)[1:].reshape(-1, 2),))
    return Box(class_id, xs[0], ys[0], xs[-1], ys[-1], line, False, shape)


def _parse(file: str, problems: list[Problem]) -> tuple[list[Box], list[_LongRow]]:
    boxes: list[Box] = []
    long_rows: list[_LongRow] = []
    titles: list[Problem] = []
    for line, row in enumerate(read_text(file, MAX_LABEL_FILE_MB).splitlines(), 1):
        try:
            values = _numbers(row)
        except ValueError:
            problem = Problem(file, f"expected numbers, found {row.strip()[:60]!r}", line)
            words = row.translate(_SEPARATORS).replace(",", " ").split()
            is_title = not (boxes or long_rows) and sum(word[-1].isdigit() for word in words) < 4
            (titles if is_title else problems).append(problem)
            continue
        try:
            if len(values) > 5:
                is_integer = values[-1].is_integer() and not _ENDS_IN_ZEROS.search(row)
                long_rows.append(_LongRow(array("d", values), line, is_integer))
            elif values:
                boxes.append(_box(values, line))
        except ValueError as error:
            problems.append(Problem(file, str(error), line))
    if not (boxes or long_rows):  # Words alone are no proof of an empty image.
        problems += titles[:1]
    return boxes, long_rows


def _have_keypoints(rows: list[Sequence[float]], is_described: bool) -> bool:
    """Tell boxes with keypoints from polygons, where no `kpt_shape` does."""
    if len({len(row) for row in rows}) != 1:
        return False
    table = np.array(spread_over(rows, _ROWS_JUDGED))
    centre, size, rest = table[:, None, 1:3], table[:, None, 3:5], table[:, 5:]
    if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all():
        # Every third value says if a point is visible. A 2 is no share of an image.
        return bool((rest[:, 2::3] == 2).any() or len(rest[:, 2::3].flat) > 3)
    if is_described or rest.shape[1] % 2:
        return False
    # Keypoints lie in their box and around its centre, as a polygon's corners seldom do.
    offsets = rest.reshape(len(rest), -1, 2) - centre
    inside = (np.abs(offsets) <= size / 2 + 1e-3).all((1, 2))
    around = ((offsets.min(1) < 0) & (offsets.max(1) > 0)).all(1)
    return bool((inside & around).mean() > 0.5)


def _extras(rows: list[_LongRow], description: Description | None) -> str | None:
    """Return what follows the box in rows of over six values, or None if they are polygons."""
    if description and description.has_keypoints:
        return "keypoints"
    rows = [row for row in rows if len(row.values) > 6]
    if rows and all(len(row.values) == 7 and row.ends_in_integer for row in rows):
        return "a confidence and a track's number"
    if _have_keypoints([row.values for row in rows], description is not None):
        return "keypoints"
    return None


def _add_long_rows(
    long_rows: list[tuple[ImageLabels, list[_LongRow]]],
    description: Description | None,
    problems: list[Problem],
) -> None:
    extras = _extras([row for _, rows in long_rows for row in rows], description)
    notes: dict[str, Problem] = {}
    for entry, rows in long_rows:
        for values, line, _ in rows:
            try:
                extra = extras if len(values) > 6 else _sixth(values[5])
                entry.boxes.append(_box(values[:5] if extra else values, line))
            except ValueError as error:
                problems.append(Problem(entry.file, str(error), line))
                continue
            if extra and extra != _CONFIDENCE and extra not in notes:
                message = f"this row and its like are read as a box and {extra}; the box is kept"
                notes[extra] = Problem.warning(entry.file, message, line)
        entry.boxes.sort(key=lambda box: box.line or 0)
    problems[:0] = notes.values()


def _sixth(value: float) -> str:
    if 0 <= value <= 1:
        return _CONFIDENCE
    if value > 0 and value.is_integer():
        return "a track's number, not an angle"
    raise ValueError(f"ends in {value:g}, which is no confidence; give a turned box as 4 corners")


def _is_label_file(file: str) -> bool:
    """Tell a label file that has lost its image from a note or a list."""
    try:
        return any(_parse(file, []))
    except FileError:
        return False


def _merged_names(
    lists: dict[str, list[str]], used: set[int], problems: list[Problem]
) -> list[str]:
    """The lists must agree on each class that the labels use."""
    longest = max(lists, key=lambda file: len(lists[file]))
    for file, names in lists.items():
        for index in sorted(used):
            if index < len(names) and folded(names[index]) != folded(lists[longest][index]):
                other = f"{longest} calls it {lists[longest][index]!r}"
                problems.append(
                    Problem(file, f"calls class {index} {names[index]!r}; {other}", index + 1)
                )
                break
    return lists[longest]


def _may_have_heading(file: str) -> bool:
    """Tell whether a class list starts with a usual heading, or a line that is set apart."""
    if file.lower().endswith((".yaml", ".yml")):
        return False
    lines, names = zip(*listed(file), strict=True)
    gaps = np.diff(lines) > 1
    return bool(_HEADING.fullmatch(names[0]) or (gaps[:2].any() and not gaps.all()))


def read(folder: Folder, description: Description | None) -> Labels:
    labels, long_rows = Labels(), []
    files = [file for file in folder.files("txt") if not file.lower().endswith(_CLASSES_FILE)]
    for file, image in folder.pair(files, labels.problems).items():
        if image:
            entry = labels.by_image[image] = ImageLabels(file, [], relative=True)
            try:
                entry.boxes, rows = _parse(file, labels.problems)
            except FileError as error:
                labels.problems.append(Problem.of(error))
                continue
            if rows:
                long_rows.append((entry, rows))
        elif _is_label_file(file):
            labels.add_orphan(file)
    if not labels.by_image:
        return labels
    _add_long_rows(long_rows, description, labels.problems)

    lists = read_class_lists(folder, description, {e.file for e in labels.by_image.values()})
    used = {box.class_id for entry in labels.by_image.values() for box in entry.boxes}
    empty = [file for file, names in lists.items() if not names]
    labels.problems += [Problem.warning(file, "names no classes") for file in empty]
    if len(empty) == len(lists):
        labels.class_names = tuple(map(str, range(max(used, default=-1) + 1)))
        return labels
    names = _merged_names(lists, used, labels.problems)
    file = next(file for file in lists if lists[file])
    if len(names) > max(used, default=0) + 1 and _may_have_heading(file):
        cause = f"starts with {names[0]!r}, which may be a heading or class 0"
        fix = "remove it, or name the classes in a data.yaml"
        labels.problems.append(Problem(file, f"{cause}; {fix}"))
    if max(used, default=0) >= len(names):
        known = f"{file} names {len(names)}, counted from 0"
        for entry in labels.by_image.values():
            labels.problems += [
                Problem(entry.file, f"unknown class {box.class_id}; {known}", box.line)
                for box in entry.boxes
                if box.class_id >= len(names)
            ]
            entry.boxes = [box for box in entry.boxes if box.class_id < len(names)]
    for index, name in enumerate(names):
        if not name:
            labels.problems.append(Problem(file, f"class {index} has no name"))
        if index in used and name == str(index) and not all(map(str.isdecimal, names)):
            labels.problems.append(Problem.warning(file, f"gives class {index} no other name"))
        if index in used and any(names[other] == name for other in used if other < index):
            labels.problems.append(Problem(file, f"names two classes {name!r}"))
    labels.class_names = tuple(names)
    return labels


def image_path(name: str, split: str | None) -> Path:
    return Path("images", split or "", name)


def losses(samples: list[Sample]) -> str | None:
    shapes = (shape for sample in samples for shape in sample.shapes if shape)
    if count := sum(isinstance(shape, Mask) or len(shape.parts) > 1 for shape in shapes):
        return (
            f"YOLO holds one polygon for each object, so {count} masks or objects in several parts "
            "become that, with thin cuts to their holes and parts"
        )
    return None


def _rows(sample: Sample) -> Iterator[str]:
    size = sample.width, sample.height
    boxes = np.c_[centres(sample.xyxy) / size, sides(sample.xyxy) / size]
    for row, class_id in enumerate(sample.class_id):
        values = (shape.outline() / size).ravel() if (shape := sample.shape(row)) else boxes[row]
        yield " ".join([str(class_id), *map("{:.8f}".format, values.tolist())])


def write(out: Path, class_names: tuple[str, ...], samples: list[Sample]) -> None:
    folders = set()
    for sample in samples:
        file = Path(out, "labels", sample.split or "", sample.name).with_suffix(".txt")
        write_lines(file, _rows(sample))
        folders.add(file.parent)
    for folder in folders:  # where LabelImg looks for it
        write_lines(folder / "classes.txt", class_names)
    present = {sample.split for sample in samples}
    splits = {split: f"images/{split}" for split in SPLITS if split in present}
    description = (splits or {"train": "images"}) | {"names": list(class_names)}
    text = yaml.safe_dump(description, allow_unicode=True, sort_keys=False)
    (out / "data.yaml").write_text(text, encoding="utf-8")
