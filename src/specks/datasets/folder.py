"""The files of a data set, and which belong together. Paths are strings here, for speed."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from urllib.parse import unquote

from specks.datasets.dataset import SPLITS, Problem
from specks.errors import FileError
from specks.files import read_bytes
from specks.sources.folders import may_be_picture
from specks.sources.reader import is_image

ROLES = {"images", "image", "img", "imgs", "jpegimages", "labels", "label", "annotations"}
MASK_FOLDERS = {"masks", "segmentationclass", "segmentationobject"}
_SPLIT_WORD = r"(train|val|test)(?:ing|id|idation)?(?:20\d\d)?"
_SPLIT_FOLDER = re.compile(rf"(?:obj_)?{_SPLIT_WORD}(?:[_-]?(?:data|images|labels|set))?")
_SPLIT_IN_NAME = re.compile(rf"(?<![a-z]){_SPLIT_WORD}(?![a-z])")
_FILLER = re.compile(r"instances|annotations?|labels?|coco|via|json|csv|[\W\d_]")
_UPLOAD_PREFIX = re.compile(r"(?:^|(?<=/))[0-9a-f]{8}(?:-|__)(?=[^/]*$)")
_MAX_JSON_MB = 1000
# A file is of the first kind for which it has one word of each group.
_JSON_KINDS = {
    "via": [(b"region_shape_attributes", b'"regions"'), (b"filename",)],
    "coco": [(b'"file_name"',), (b'"images"', b'"annotations"')],
    "labelme": [(b'"shapes"',), (b'"points"', b'"imagePath"')],
}


def split_named(name: str) -> str | None:
    """Return train, val or test, for the many spellings of a split's folder or list."""
    match = _SPLIT_FOLDER.fullmatch(name.lower())
    return match[1] if match else None


def split_in_name(name: str) -> str | None:
    match = _SPLIT_IN_NAME.search(name.lower())
    return match[1] if match else None


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def folded(text: str) -> str:
    """Remove differences of case, and of how accents are stored."""
    return unicodedata.normalize("NFC", text).casefold()


def _underscored(name: str) -> str:
    return folded(name).replace(" ", "_")


def _uploaded(name: str) -> str:
    """Undo what Label Studio does to a name: a prefix of 8 hex digits, and escaped characters."""
    return _UPLOAD_PREFIX.sub("", _underscored(unquote(name)))


@cache
def _without_roles(directory: str) -> str:
    return "/".join(part for part in directory.split(os.sep) if part.lower() not in ROLES)


def _place(path: str) -> str:
    """Return the same key for images/train/a.jpg and labels/train/a.txt."""
    directory, _, name = path.rpartition(os.sep)
    return f"{_without_roles(directory)}/{name.rpartition('.')[0]}"


def _grouped(paths: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return groups


def _json_kind(file: str) -> str:
    """Look at the bytes, so that a file that is no part of the set need not even be text."""
    with suppress(FileError):
        content = read_bytes(file, _MAX_JSON_MB).replace(b"\0", b"")
        found = (
            kind
            for kind, groups in _JSON_KINDS.items()
            if all(any(word in content for word in group) for group in groups)
        )
        return next(found, "") if content.strip() else "empty"
    return "coco" if file.lower().endswith(".json") else ""  # Its reader will name the cause.


class Folder:
    def __init__(self, root: str, files: Iterable[str]) -> None:
        self.root = root
        in_order = dict.fromkeys(files)
        self._by_suffix = _grouped(in_order, lambda path: path.rpartition(".")[2].lower())
        self.parts = cache(self._relative_parts)
        self._split_and_prefix = cache(self._place_of)
        pictures = {
            path for paths in self._by_suffix.values() if is_image(paths[0]) for path in paths
        }
        is_wanted = cache(
            lambda folder: MASK_FOLDERS.isdisjoint(map(str.lower, self.parts(folder)))
        )
        self.images = [p for p in in_order if p in pictures and is_wanted(p.rpartition(os.sep)[0])]
        self.masks = sorted(pictures.difference(self.images))

    def files(self, suffix: str) -> list[str]:
        return self._by_suffix.get(suffix, [])

    def unread_pictures(self) -> list[list[str]]:
        """Return the files that may be pictures but are not images to Specks, by their kind."""
        kinds = self._by_suffix.values()
        return [paths for paths in kinds if may_be_picture(paths[0]) and not is_image(paths[0])]

    @cached_property
    def _by_kind(self) -> dict[str, list[str]]:
        return _grouped(self.files("json") + self.files("csv"), _json_kind)

    def json_files(self, kind: str) -> list[str]:
        """Return the files that are `coco`, `labelme`, `via` (whose CSV holds JSON) or `empty`."""
        return self._by_kind.get(kind, [])

    def _relative_parts(self, directory: str) -> list[str]:
        parts, above = directory.split(os.sep), self.root.split(os.sep)
        return parts[len(os.path.commonprefix([parts, above])) :]

    def _place_of(self, directory: str) -> tuple[str | None, str]:
        parts = self.parts(directory)
        own = [part for part in parts if part.lower() not in ROLES and not split_named(part)]
        return next(filter(None, map(split_named, parts)), None), "/".join([*own, ""])

    def split_of(self, path: str) -> str | None:
        return self._split_and_prefix(path.rpartition(os.sep)[0])[0]

    def name_of(self, image: str) -> str:
        directory, _, name = image.rpartition(os.sep)
        return self._split_and_prefix(directory)[1] + name

    def pair(self, label_files: list[str], problems: list[Problem]) -> dict[str, str | None]:
        """Return the image that each label file belongs to, or None."""
        pairs: dict[str, str | None] = dict.fromkeys(label_files)
        waiting = label_files
        steps: list[tuple[Callable[[str], str], Callable[[str], str], Callable[[str], str]]] = [
            (_place, str, str),
            (_place, folded, folded),
            (_place, _uploaded, _underscored),
            (stem, folded, folded),
            (stem, _uploaded, _underscored),
        ]
        for step, (key, spell_label, spell_image) in enumerate(steps):
            if step == 3:  # What remains are labels in a folder of their own, whatever its name.
                matched = {os.path.dirname(file) for file, image in pairs.items() if image}
                waiting = [file for file in waiting if os.path.dirname(file) not in matched]
            if not waiting:
                break
            taken, free = set(pairs.values()), defaultdict(list)
            for image in self.images:
                if image not in taken:
                    free[spell_image(key(image))].append(image)
            unmatched = []
            for file in waiting:
                candidates = free.pop(spell_label(key(file)), [])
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
            for last in {name, stem(name), name.replace(" ", "_")}:
                parts = [*self.parts(directory), last]
                for start in range(len(parts)):
                    endings[folded("/".join(parts[start:]))].append(image)
        return endings

    def find(self, written: str, *, named_in: str, split: str | None) -> str | None:
        """Find the one image that a list or label file means, even by another machine's path."""
        written = written.replace("\\", "/")
        spellings = (spell(written).split("/") for spell in (folded, _uploaded))
        endings = ("/".join(parts[at:]) for parts in spellings for at in range(len(parts)))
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


def splits_of_files(folder: Folder, files: list[str]) -> dict[str, str | None]:
    """Return the split of each file that labels many images, with the training files first.

    drop_test.json is a test split only beside a file that is named for another split.
    """
    named = {file: split_in_name(stem(file)) for file in files}
    if len(set(named.values()) - {None}) < 2:
        named = {file: split_named(_FILLER.sub("", stem(file).lower())) for file in files}
    splits = {file: split or folder.split_of(file) for file, split in named.items()}
    return dict(sorted(splits.items(), key=lambda item: (*SPLITS, None).index(item[1])))
