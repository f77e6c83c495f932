"""`data.yaml`, and the text files that list a split's images or a set's classes."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from specks.datasets.dataset import Problem
from specks.datasets.folder import Folder, split_named
from specks.datasets.labels import MAX_CLASSES, MAX_LABEL_FILE_MB
from specks.errors import FileError, wrap_file_errors
from specks.files import StrPath, read_bytes, read_text, walk
from specks.sources.folders import may_be_picture

_MAX_LIST_MB = 200
_CLASS_FILES = {"classes.txt", "classes.names", "obj.names"}
# These are read only where none of the above is, since they may hold something else.
_OTHER_CLASS_FILES = re.compile(
    r".*\.(names|labels)|_?(predefined_)?(class(es)?|labels?|names|categories)"
    r"([_-]?(names|list))?\.txt"
)
_NAMES_KEY = re.compile(rb"""(?:^|[{,\r\xbf\xfe])\s*["']?names["']?\s*:""", re.I | re.MULTILINE)
_NO_SUBSETS = "path", "names", "download"


@dataclass(frozen=True)
class Description:
    file: str
    class_names: tuple[str, ...]
    splits: dict[str, list[str]]  # the folders and lists that it names, as written
    base: str
    has_keypoints: bool
    subsets: dict[str, str]  # its other keys with a text value, which may name a subset


def is_description(file: StrPath) -> bool:
    """Look at the bytes, so that a file that is no part of the set need not even be text."""
    with suppress(FileError):
        return bool(_NAMES_KEY.search(read_bytes(file, MAX_LABEL_FILE_MB).replace(b"\0", b"")))
    return False


def find_description(folder: Path) -> Path | None:
    """Find the folder's own data.yaml, under that name or any other."""
    names = (name for name in os.listdir(folder) if name.lower().endswith((".yaml", ".yml")))
    found = [folder / name for name in sorted(names) if not name.startswith(".")]
    found = [p for p in found if p.stem.lower() == "data"] or list(filter(is_description, found))
    if len(found) > 1:
        raise FileError(folder, f"holds both {found[0].name} and {found[1].name}; name one")
    return found[0] if found else None


def descriptions_in(folder: Folder) -> list[Description]:
    files = filter(is_description, folder.files("yaml") + folder.files("yml"))
    return [read_description(Path(file)) for file in files]


def _class_names(file: Path, names: Any) -> tuple[str, ...]:
    if isinstance(names, dict) and all(key.isdecimal() for key in names):
        by_id = {int(key): name for key, name in names.items()}
        count = min(max(by_id, default=-1), MAX_CLASSES) + 1
        names = [by_id.get(index, str(index)) for index in range(count)]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise FileError(file, "`names` must be a list of class names, or numbers with names")
    return tuple(" ".join(name.split()) for name in names)


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, so that classes called "no" or "010" survive."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        for key, count in Counter(key.value for key, _ in node.value).items():
            if count > 1:
                raise yaml.YAMLError(f"`{key}` is given twice")
        return mapping


def read_description(file: Path) -> Description:
    with wrap_file_errors(file, "is not valid YAML", yaml.YAMLError, RecursionError):
        content = yaml.load(read_text(file, MAX_LABEL_FILE_MB), _Loader)
    if not isinstance(content, dict):
        raise FileError(file, "must hold keys such as `train` and `names`")
    content = {
        key.lower(): value for key, value in content.items() if value not in ("", "null", "~")
    }
    splits: dict[str, list[str]] = {}
    for key, value in content.items():
        if split := split_named(key):
            splits.setdefault(split, []).extend(value if isinstance(value, list) else [value])
            if not all(isinstance(place, str) for place in splits[split]):
                raise FileError(file, f"`{key}` must be a path or a list of paths")
    names = _class_names(file, content.get("names", []))
    subsets = {
        key: value
        for key, value in content.items()
        if isinstance(value, str) and key not in _NO_SUBSETS and not split_named(key)
    }
    base = str(content.get("path", ""))
    return Description(str(file), names, splits, base, "kpt_shape" in content, subsets)


def _locate(written: str, *bases: str) -> str | None:
    """Find where a path points. One from another machine is looked for by its ending."""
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
        if text := text.strip(" \t\xa0,;").strip('"').strip():
            yield line, text


def described_images(description: Description, problems: list[Problem]) -> dict[str, list[str]]:
    """Return the images of each split that the description names."""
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
                found += (pictures := list(filter(may_be_picture, walk(place))))
                if not pictures:
                    message = f"`{split}` names {place}, which holds no images"
                    problems.append(Problem.warning(description.file, message))
            elif place.lower().endswith((".json", ".xml", ".zip", ".yaml", ".yml")):
                message = f"`{split}` names {place}, which is no folder, image or list of images"
                problems.append(Problem(description.file, message))
            elif os.path.splitext(place)[1] and may_be_picture(place):
                found.append(place)
            else:
                for line, text in listed(place):
                    image = _locate(text, os.path.dirname(place), *bases)
                    if image and may_be_picture(image):
                        found.append(image)
                    else:
                        cause = "is no image" if image else "is missing"
                        problems.append(Problem(place, f"names {text}, which {cause}", line))
    for key, written in description.subsets.items() if images else ():
        if _locate(written, *bases):
            message = f"`{key}` is not train, val or test, so {written} is left out"
            problems.append(Problem.warning(description.file, message))
    return images


def is_class_list(file: str) -> bool:
    name = file.rpartition(os.sep)[2].lower()
    return name in _CLASS_FILES or bool(_OTHER_CLASS_FILES.fullmatch(name))


def read_class_lists(
    folder: Folder, description: Description | None, label_files: Container[str] | None = None
) -> dict[str, list[str]]:
    """Return the names in each file that lists the classes. A blank line is no class.

    Given YOLO's `label_files`, which hold no names, any other file of a likely name will do.
    """
    descriptions = [description] if description else descriptions_in(folder)
    lists = {each.file: list(each.class_names) for each in descriptions if each.class_names}
    texts = [file for suffix in ("txt", "names", "labels") for file in folder.files(suffix)]
    files = [file for file in texts if file.rpartition(os.sep)[2].lower() in _CLASS_FILES]
    if label_files is not None and not (files or lists):
        files = [file for file in texts if file not in label_files and is_class_list(file)]
    return lists | {file: [" ".join(name.split()) for _, name in listed(file)] for file in files}


def listed_classes(folder: Folder, description: Description | None) -> tuple[str, ...]:
    """Return the order of the classes, for formats whose labels have names."""
    names = next(iter(read_class_lists(folder, description).values()), [])
    return tuple(dict.fromkeys(filter(None, names)))


def write_lines(path: Path, lines: Iterable[object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
