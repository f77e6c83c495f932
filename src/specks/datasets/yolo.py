"""YOLO labels: a text file for each image, a row for each object."""

from pathlib import Path

import yaml

from specks.boxes import centres, sides
from specks.datasets.dataset import SPLITS, Problem, Sample
from specks.datasets.description import Description, read_class_lists, write_lines
from specks.datasets.folder import Folder
from specks.datasets.labels import MAX_CLASSES, MAX_LABEL_FILE_MB, Box, ImageLabels, Labels
from specks.errors import FileError
from specks.files import read_text

_SEPARATORS = str.maketrans(';"|', "   ")
_LARGEST_SHARE = 2.0  # anything larger is in pixels or per cent


def _numbers(row: str) -> list[float]:
    try:
        return list(map(float, row.split()))
    except ValueError:
        row = row.partition("#")[0].translate(_SEPARATORS)
    fields = row.split()
    decimal_commas = "." not in row and len(fields) > 1 and not fields[0].endswith(",")
    return list(map(float, row.replace(",", "." if decimal_commas else " ").split()))


def _box(values: list[float], line: int, has_keypoints: bool) -> Box:
    if len(values) in (5, 6) or (has_keypoints and len(values) > 5):  # a sixth is a confidence
        class_id, x, y, width, height = values = values[:5]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 7 and len(values) % 2:
        class_id, xs, ys = values[0], values[1::2], values[2::2]
        corners = min(xs), min(ys), max(xs), max(ys)
    else:
        raise ValueError(
            f"has {len(values)} values; expected `class x y width height`, or a polygon"
        )
    if not (class_id.is_integer() and 0 <= class_id < MAX_CLASSES):
        raise ValueError(f"unknown class {class_id:g}; expected 0 to {MAX_CLASSES - 1}")
    if (largest := max(values[1:])) > _LARGEST_SHARE:
        raise ValueError(
            f"{largest:g} is out of bounds; coordinates are shares of the image, 0 to 1"
        )
    return Box(int(class_id), *corners, line)


def parse(file: str, problems: list[Problem], has_keypoints: bool = False) -> list[Box]:
    boxes: list[Box] = []
    titles: list[Problem] = []
    for line, row in enumerate(read_text(file, MAX_LABEL_FILE_MB).splitlines(), 1):
        try:
            values = _numbers(row)
        except ValueError:
            problem = Problem(file, f"expected numbers, found {row.strip()[:60]!r}", line)
            words = row.translate(_SEPARATORS).replace(",", " ").split()
            is_title = not boxes and sum(word[-1].isdigit() for word in words) < 4
            (titles if is_title else problems).append(problem)
            continue
        try:
            if values:
                boxes.append(_box(values, line, has_keypoints))
        except ValueError as error:
            problems.append(Problem(file, str(error), line))
    if not boxes:  # words alone are no proof of an empty image
        problems += titles[:1]
    return boxes


def _is_label_file(file: str) -> bool:
    """Tells a label file that has lost its image from a note or a list."""
    try:
        return bool(parse(file, []))
    except FileError:
        return False


def _merged_names(
    lists: dict[str, list[str]], used: set[int], problems: list[Problem]
) -> list[str]:
    """The lists must agree on each class that the labels use."""
    longest = max(lists, key=lambda file: len(lists[file]))
    for file, names in lists.items():
        for index in sorted(used):
            if index < len(names) and names[index].casefold() != lists[longest][index].casefold():
                other = f"{longest} calls it {lists[longest][index]!r}"
                problems.append(
                    Problem(file, f"calls class {index} {names[index]!r}; {other}", index + 1)
                )
                break
    return lists[longest]


def read(folder: Folder, description: Description | None) -> Labels:
    labels, lists = Labels(), read_class_lists(folder)
    has_keypoints = bool(description and description.has_keypoints)
    files = [file for file in folder.files("txt") if file not in lists]
    for file, image in folder.pair(files, labels.problems).items():
        if image:
            try:
                boxes = parse(file, labels.problems, has_keypoints)
            except FileError as error:
                labels.problems.append(Problem.of(error))
                boxes = []
            labels.by_image[image] = ImageLabels(file, boxes, relative=True)
        elif _is_label_file(file):
            labels.problems.append(Problem.warning(file, "is an orphan: no image has its name"))

    used = {box.class_id for entry in labels.by_image.values() for box in entry.boxes}
    if description and description.class_names:
        lists = {description.file: list(description.class_names)} | lists
    if not lists:
        labels.class_names = tuple(map(str, range(max(used, default=-1) + 1)))
        return labels
    names = _merged_names(lists, used, labels.problems)
    if max(used, default=0) >= len(names):
        known = f"{next(iter(lists))} names {len(names)}, counted from 0"
        for entry in labels.by_image.values():
            labels.problems += [
                Problem(entry.file, f"unknown class {box.class_id}; {known}", box.line)
                for box in entry.boxes
                if box.class_id >= len(names)
            ]
            entry.boxes = [box for box in entry.boxes if box.class_id < len(names)]
    for index, name in enumerate(names):
        if index in used and any(names[other] == name for other in used if other < index):
            labels.problems.append(Problem(next(iter(lists)), f"names two classes {name!r}"))
    labels.class_names = tuple(names)
    return labels


def image_path(name: str, split: str | None) -> Path:
    return Path("images", split or "", name)


def write(out: Path, class_names: tuple[str, ...], samples: list[Sample]) -> None:
    folders = set()
    for sample in samples:
        size = sample.width, sample.height
        rows = zip(
            sample.class_id, centres(sample.xyxy) / size, sides(sample.xyxy) / size, strict=True
        )
        file = Path(out, "labels", sample.split or "", sample.name).with_suffix(".txt")
        write_lines(
            file, ("{} {:.8f} {:.8f} {:.8f} {:.8f}".format(c, *xy, *wh) for c, xy, wh in rows)
        )
        folders.add(file.parent)
    for folder in folders:  # where LabelImg looks for it
        write_lines(folder / "classes.txt", class_names)
    present = {sample.split for sample in samples}
    splits = {split: f"images/{split}" for split in SPLITS if split in present}
    description = (splits or {"train": "images"}) | {"names": list(class_names)}
    text = yaml.safe_dump(description, allow_unicode=True, sort_keys=False)
    (out / "data.yaml").write_text(text, encoding="utf-8")
