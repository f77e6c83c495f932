"""The files of a data set, and which belong together. Paths are strings here, for speed."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property

from specks.datasets.dataset import Problem
from specks.sources.reader import is_image

_ROLES = {"images", "image", "img", "imgs", "jpegimages", "labels", "label", "annotations"}
_MASKS = {"masks", "segmentationclass", "segmentationobject"}
_SPLIT_WORD = r"(train|val|test)(?:ing|id|idation)?(?:20\d\d)?"
_SPLIT_FOLDER = re.compile(rf"(?:obj_)?{_SPLIT_WORD}(?:[_-]?(?:data|images|labels|set))?")
_SPLIT_IN_NAME = re.compile(rf"(?<![a-z]){_SPLIT_WORD}(?![a-z])")


def split_named(name: str) -> str | None:
    """train, val or test, for the many spellings of a split's folder or list."""
    match = _SPLIT_FOLDER.fullmatch(name.lower())
    return match[1] if match else None


def split_in_name(name: str) -> str | None:
    match = _SPLIT_IN_NAME.search(name.lower())
    return match[1] if match else None


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


@cache
def _without_roles(directory: str) -> str:
    return "/".join(part for part in directory.split(os.sep) if part.lower() not in _ROLES)


def _place(path: str) -> str:
    """The same for images/train/a.jpg and labels/train/a.txt."""
    directory, _, name = path.rpartition(os.sep)
    return f"{_without_roles(directory)}/{name.rpartition('.')[0]}"


def _grouped(paths: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return groups


class Folder:
    def __init__(self, root: str, files: Iterable[str]) -> None:
        self.root = root
        in_order = dict.fromkeys(files)
        self._by_suffix = _grouped(in_order, lambda path: path.rpartition(".")[2].lower())
        self._parts = cache(self._relative_parts)
        self._split_and_prefix = cache(self._place_of)
        pictures = {
            path for paths in self._by_suffix.values() if is_image(paths[0]) for path in paths
        }
        is_wanted = cache(lambda folder: _MASKS.isdisjoint(map(str.lower, self._parts(folder))))
        self.images = [p for p in in_order if p in pictures and is_wanted(p.rpartition(os.sep)[0])]

    def files(self, suffix: str) -> list[str]:
        return self._by_suffix.get(suffix, [])

    def _relative_parts(self, directory: str) -> list[str]:
        parts, above = directory.split(os.sep), self.root.split(os.sep)
        return parts[len(os.path.commonprefix([parts, above])) :]

    def _place_of(self, directory: str) -> tuple[str | None, str]:
        parts = self._parts(directory)
        own = [part for part in parts if part.lower() not in _ROLES and not split_named(part)]
        return next(filter(None, map(split_named, parts)), None), "/".join([*own, ""])

    def split_of(self, path: str) -> str | None:
        return self._split_and_prefix(path.rpartition(os.sep)[0])[0]

    def name_of(self, image: str) -> str:
        directory, _, name = image.rpartition(os.sep)
        return self._split_and_prefix(directory)[1] + name

    def pair(self, label_files: list[str], problems: list[Problem]) -> dict[str, str | None]:
        """The image that each label file belongs to, or None."""
        pairs: dict[str, str | None] = dict.fromkeys(label_files)
        waiting = label_files
        for key in (_place, lambda path: _folded(_place(path)), None):
            if key is None:  # labels in a folder of their own, whatever it is called
                key = lambda path: _folded(stem(path))  # noqa: E731
                matched = {os.path.dirname(file) for file, image in pairs.items() if image}
                waiting = [file for file in waiting if os.path.dirname(file) not in matched]
            if not waiting:
                break
            taken = set(pairs.values())
            free = _grouped((image for image in self.images if image not in taken), key)
            unmatched = []
            for file in waiting:
                candidates = free.pop(key(file), [])
                if len(candidates) > 1:
                    problems.append(Problem(file, f"fits both {candidates[0]} and {candidates[1]}"))
                if candidates:
                    pairs[file] = candidates[0]
                else:
                    unmatched.append(file)
            waiting = unmatched
        return pairs

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        endings = defaultdict(list)
        for image in self.images:
            directory, name = os.path.split(image)
            for last in (name, stem(name)):
                parts = [*self._parts(directory), last]
                for start in range(len(parts)):
                    endings[_folded("/".join(parts[start:]))].append(image)
        return endings

    def find(self, written: str, *, named_in: str, split: str | None) -> str | None:
        """The one image that a list or label file means, even by another machine's path."""
        parts = _folded(written).replace("\\", "/").split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        candidates = next(filter(None, map(self._by_ending.get, endings)), [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        beside = os.path.dirname(named_in).split(os.sep)

        def fit(image: str) -> tuple[bool, int, int]:
            steps = image.split(os.sep)
            near = len(os.path.commonprefix([steps, beside]))
            return self.split_of(image) == split, near, -len(steps)

        best, second = sorted(candidates, key=fit, reverse=True)[:2]
        return best if fit(best) > fit(second) else None
