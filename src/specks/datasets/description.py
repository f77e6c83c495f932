"""`data.yaml`, and the text files that list a split's images or a set's classes."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from specks.datasets.dataset import Problem
from specks.datasets.folder import Folder, split_named
from specks.datasets.labels import MAX_CLASSES, MAX_LABEL_FILE_MB
from specks.errors import FileError, wrap_file_errors
from specks.files import read_text, walk
from specks.sources.reader import is_image

_MAX_LIST_MB = 200
_CLASS_FILES = {"classes.txt", "classes.names", "obj.names"}


@dataclass(frozen=True)
class Description:
    file: str
    class_names: tuple[str, ...]
    splits: dict[str, list[str]]  # the folders and lists that it names, as written
    base: str
    has_keypoints: bool


def find_description(folder: Path) -> Path | None:
    """The folder's own data.yaml, under that name or any other."""
    found = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    ]
    found = [path for path in found if path.stem.lower() == "data"] or [
        path for path in found if "names:" in read_text(path, MAX_LABEL_FILE_MB).lower()
    ]
    if len(found) > 1:
        raise FileError(folder, f"holds both {found[0].name} and {found[1].name}; name one")
    return found[0] if found else None


def _class_names(file: Path, names: Any) -> tuple[str, ...]:
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        by_id = {int(key): name for key, name in names.items()}
        count = min(max(by_id, default=-1), MAX_CLASSES) + 1
        names = [by_id.get(index, str(index)) for index in range(count)]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise FileError(file, "`names` must be a list of class names, or numbers with names")
    return tuple(" ".join(name.split()) for name in names)


def read_description(file: Path) -> Description:
    with wrap_file_errors(file, "is not valid YAML", yaml.YAMLError, RecursionError):
        # The base loader keeps every value as text, so classes called "no" or "010" survive.
        content = yaml.load(read_text(file, MAX_LABEL_FILE_MB), yaml.BaseLoader)
    if not isinstance(content, dict):
        raise FileError(file, "must hold keys such as `train` and `names`")
    content = {
        key.lower(): value for key, value in content.items() if value not in ("", "null", "~")
    }
    splits = {}
    for key, value in content.items():
        if split := split_named(key):
            splits[split] = value if isinstance(value, list) else [value]
            if not all(isinstance(place, str) for place in splits[split]):
                raise FileError(file, f"`{key}` must be a path or a list of paths")
    names = _class_names(file, content.get("names", []))
    return Description(
        str(file), names, splits, str(content.get("path", "")), "kpt_shape" in content
    )


def _locate(written: str, *bases: str) -> str | None:
    """Where a path points here. One from another machine is looked for by its ending."""
    written = written.replace("\\", "/")
    parts = written.split("/")
    is_foreign = parts[0] in ("", "..", "data") or parts[0].endswith(":")
    for start in range(len(parts) if is_foreign else 1):
        for base in bases:
            path = os.path.abspath(os.path.join(base, "/".join(parts[start:])))
            if any(parts[start:]) and os.path.exists(path):
                return path
    return None


def listed(file: str) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(read_text(file, _MAX_LIST_MB).splitlines(), 1):
        if text := text.strip().strip('"'):
            yield line, text


def described_images(description: Description, problems: list[Problem]) -> dict[str, list[str]]:
    """The images of each split that the description names."""
    beside = os.path.dirname(description.file)
    # Beside the file comes first: a copied set must not read the original that `path` names.
    bases = [beside, os.path.join(beside, description.base.replace("\\", "/"))]
    if not os.path.isabs(description.base):
        bases.reverse()
    images: dict[str, list[str]] = {}
    for split, places in description.splits.items():
        found = images.setdefault(split, [])
        for written in places:
            if (place := _locate(written, *bases)) is None:
                named = os.path.join(description.base, written)
                message = f"`{split}` names {named}, which is neither there nor beside this file"
                problem = Problem.warning if split == "test" else Problem
                problems.append(problem(description.file, message))
            elif os.path.isdir(place):
                found += filter(is_image, walk(place))
            else:
                for line, text in listed(place):
                    if image := _locate(text, os.path.dirname(place), *bases):
                        found.append(image)
                    else:
                        problems.append(Problem(place, f"names {text}, which is missing", line))
    return images


def read_class_lists(folder: Folder) -> dict[str, list[str]]:
    """The names in each classes.txt. A blank line between names is no class."""
    return {
        file: [" ".join(name.split()) for _, name in listed(file)]
        for file in folder.files("txt") + folder.files("names")
        if file.rpartition(os.sep)[2].lower() in _CLASS_FILES
    }


def write_lines(path: Path, lines: Iterable[object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
