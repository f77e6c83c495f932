"""Text files that list the images of a split, in a set with no `data.yaml` to name them."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from itertools import islice

from specks.datasets.dataset import Problem
from specks.datasets.description import is_class_list, listed
from specks.datasets.folder import Folder, split_in_name, split_named, stem
from specks.errors import FileError

LIST_SUFFIXES = "txt", "lst", "list"
_TABLE_SUFFIXES = "csv", "tsv", "json"
_BOTH = "trainval"
_NEXT_CELL = re.compile(r'"?[\s,;]')


def _split_of(file: str) -> tuple[str | None, bool]:
    """Return the split that a list's name speaks of, and whether the name is nothing else."""
    name = stem(file).lower()
    if re.sub(r"[\W_]", "", name) == _BOTH:
        return _BOTH, True
    return split_in_name(name) or split_named(name), split_named(name) is not None


def _read(folder: Folder, file: str, split: str, problems: list[Problem]) -> list[str]:
    images, missing = [], []
    for line, text in listed(file):
        # A row may go on after the name, with a mask's path or a class.
        names = text, _NEXT_CELL.split(text)[0]
        found = (folder.find(name, named_in=file, split=split) for name in names)
        if image := next(filter(None, found), None):
            images.append(image)
        else:
            missing.append(Problem.warning(file, f"no one image fits the name {text}", line))
    if not images:
        missing = [
            Problem.warning(file, "names no image of this set, so it is not used as a split")
        ]
    problems += missing
    return images


def _names_images(file: str, stems: set[str]) -> bool:
    with suppress(FileError):
        rows = (text.replace("\\", "/") for _, text in islice(listed(file), 3))
        return any(stem(row) in stems for row in rows)
    return False


def read_split_lists(
    folder: Folder, label_files: set[str], problems: list[Problem]
) -> dict[str, list[str]]:
    """Return the images of each split. A file that may be a list, but is not used, is named."""
    texts, tables = (
        [f for s in suffixes for f in folder.files(s) if f not in label_files]
        for suffixes in (LIST_SUFFIXES, _TABLE_SUFFIXES)
    )
    texts = [file for file in texts if not is_class_list(file)]
    # Beside its main lists, Pascal VOC has lists for each class and for its other tasks.
    if main := {f for f in texts if f"{os.sep}Main{os.sep}" in f and _split_of(f)[1]}:
        texts = [file for file in texts if file in main or "ImageSets" not in file]
    plain: dict[str | None, list[str]] = defaultdict(list)
    others: dict[str | None, list[str]] = defaultdict(list)
    for file in texts:
        split, is_plain = _split_of(file)
        (plain if is_plain else others)[split].append(file)
    # train_list.txt is the list unless there is a train.txt, or another such as train_fold2.txt.
    lists = {split: files for split, files in others.items() if len(files) == 1} | plain
    images = {
        split: [image for file in files for image in _read(folder, file, split, problems)]
        for split, files in lists.items()
        if split
    }
    if both := images.pop(_BOTH, None):
        if not images.get("train"):
            held = set(images.get("val", ()))
            images["train"] = [image for image in both if image not in held]
        elif not images.get("val"):
            images["val"] = list(set(both) - set(images["train"]))

    used = {file for split, files in lists.items() if split for file in files}
    unused = [file for file in texts if file not in used]
    stems = set(map(stem, folder.images)) if unused else set()
    unused = [file for file in unused if _split_of(file)[0] or _names_images(file, stems)]
    unused += [file for file in tables if _split_of(file)[1] or "split" in stem(file).lower()]
    message = "may list a split, but is not used; Specks reads train.txt, val.txt and test.txt"
    problems += [Problem.warning(file, message) for file in unused]
    return {split: members for split, members in images.items() if members}
