"""The frames on offer, by the name that each has, or will have, in the set."""

import os
import re
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

from numpy.typing import NDArray

from specks import images
from specks.datasets.folder import MASK_FOLDERS, ROLES, folded, split_named
from specks.datasets.load import MISSING_MEANS_EMPTY, load_dataset
from specks.errors import FileError
from specks.files import read_bytes
from specks.labelling.records import FrameLabels
from specks.labelling.store import LabelStore
from specks.progress import log, reported
from specks.sources.folders import list_folder
from specks.sources.frame import Frame
from specks.sources.reader import (
    count_frames,
    holds_frames,
    is_image,
    is_live,
    read_frame_at,
    read_image,
)

_MAX_FILE_MB = 2000
_SET_FILES = ".yaml", ".yml", ".json", ".csv"
_LABEL_FILES = *_SET_FILES, ".txt", ".xml"
_NUMBERED = re.compile(r"(.+)/([0-9]{6,})\.png")
_UNWRITABLE = re.compile('[\\x00-\\x1f\\udc80-\\udcff<>:"\\\\|?*]|^\\.')


def _names_a_mask(paths: str) -> bool:
    return any(word in paths.lower() for word in ("_mask.", f"{os.sep}masks{os.sep}"))


@cache
def _plain_folders(path: str) -> str:
    """Folders such as `test` and `masks` would mean something else in a set."""
    parts = (_UNWRITABLE.sub("_", part) for part in path.replace(os.sep, "/").split("/") if part)
    special = ROLES | MASK_FOLDERS
    return "/".join(
        f"{part}_frames" if split_named(part) or part.lower() in special else part for part in parts
    )


class Catalogue:
    """`files` has the path of each image, video and stack. A set among the sources is copied.

    Frame 7 of the video or stack `a.tif` is called `a.tif/000007.png`.
    """

    def __init__(self, sources: Sequence[str], store: LabelStore) -> None:
        self._store, self.files = store, dict[str, str]()
        self._stems = {folded(name.rpartition(".")[0]): name for name in store.names}
        self.read, self._count = lru_cache(3)(self._read), cache(count_frames)
        for source in sources:
            self._add_source(source)
        for name in store.names:  # These came from the sources of earlier sessions.
            if self.place(name)[0] not in self.files:
                self.files[name] = str(store.folder / name)
        if not self.files:
            raise FileError(store.folder, "holds no frames yet; name a folder or video to label")
        self.order = list(self.files)

    def _add_source(self, source: str) -> None:
        if is_live(source):
            raise FileError("a live source", "cannot be labelled; save frames with `data frames`")
        if not os.path.exists(path := os.path.realpath(source)):
            raise FileError(source, "no such file or folder")
        if Path(path).is_relative_to(self._store.folder.resolve()):
            return
        root, files, is_set = path, list[str](), path.lower().endswith(_SET_FILES)
        if os.path.isdir(path):

            def is_wanted(file: str) -> bool:
                nonlocal is_set
                if holds_frames(file):
                    return True
                is_set |= file.lower().endswith(_LABEL_FILES)
                return False

            files = list_folder(path, is_wanted, self._store.folder)
            is_set |= _names_a_mask("".join(files))
            if not files and not is_set:
                raise FileError(source, "holds no images or videos")
        else:
            root, name = os.path.split(os.path.abspath(source))
            root = os.path.realpath(root)
            if not is_set:
                files = [os.path.join(root, name)]
                if not holds_frames(name):
                    read_image(source)  # This says which kinds can be read.
        prefix = self._store.prefix_for(root, _plain_folders(os.path.basename(root)) or "frames")
        copied = self._copy_set(path, prefix) if is_set else set()
        for file in files:
            if file not in copied and not (copied and _names_a_mask(file[len(root) :])):
                self._add_file(file, prefix, file[len(root) :])

    def _add_file(self, path: str, prefix: str, relative: str) -> str:
        """Returns its name. Files that would share a label file get a number."""
        folder, _, file = relative.replace(os.sep, "/").rpartition("/")
        place = "/".join(filter(None, (prefix, _plain_folders(folder), _UNWRITABLE.sub("_", file))))
        stem, _, suffix = place.rpartition(".")
        while (
            self._stems.setdefault(folded(stem), name := f"{stem}.{suffix}") != name
            or self.files.setdefault(name, path) != path
        ):
            stem += "-2"
        return name

    def _copy_set(self, path: str, prefix: str) -> set[str]:
        """Copies the labelled frames that the store lacks, and returns the set's images."""
        dataset, store = load_dataset(path), self._store
        out = store.folder.resolve()
        samples = [own for own in dataset.samples if not own.image.is_relative_to(out)]
        # A folder of raw frames may hold notes or tables, and is no set for that.
        if not samples and os.path.isdir(path):
            errors = [own for own in dataset.problems if own.severity == "error"]
            if errors and errors[0].file != path:
                log.warning("no labels are read: %s", errors[0])
            return set()
        if out.is_relative_to(path):
            raise FileError(store.folder, f"lies inside {path}, whose images it would double")
        dataset.require_sound()
        store.add_classes(dataset.class_names)
        known = {folded(name): name for name in store.classes}
        classes = tuple(known[folded(name)] for name in dataset.class_names)
        guessed = {own.file for own in dataset.problems if own.message == MISSING_MEANS_EMPTY}
        if guessed:
            log.info("%d images have no label file, so they open as unlabelled", len(guessed))
        for sample in reported(samples, len(samples), "copying the set"):
            folder = "/".join(filter(None, (prefix, sample.split)))
            name = self._add_file(str(sample.image), folder, sample.name)
            if str(sample.image) not in guessed and not store.read(name).revision:
                labels = FrameLabels.of_sample(sample, classes)
                store.save(name, labels, "", partial(self.image_file, name))
        return {str(sample.image) for sample in samples}

    def place(self, name: str) -> tuple[str, int | None]:
        """Returns a frame's file, and its number if that is a video or stack."""
        if name not in self.files and (match := _NUMBERED.fullmatch(name)):
            return match[1], int(match[2])
        return name, None

    def count(self, file: str) -> int:
        return 1 if file in self._store.names else self._count(self.files[file])

    def frame_name(self, file: str, index: int = 0) -> str:
        if file not in self.files:
            raise FileError(file, "is not among the frames to label")
        if is_image(file) and self.count(file) == 1:
            return file
        return f"{file}/{index % max(self.count(file), 1):06}.png"

    def _require_known(self, name: str) -> None:
        file, index = self.place(name)
        if self.frame_name(file, index or 0) != name:
            raise FileError(name, "is not among the frames to label")

    def _read(self, name: str) -> Frame:
        """The set's copy comes first, since the labels belong to it."""
        if name in self._store.names:
            return read_image(self._store.folder / name)
        self._require_known(name)
        file, index = self.place(name)
        path = self.files[file]
        return read_image(path) if index is None else read_frame_at(path, index)

    def pixels(self, name: str) -> NDArray:
        return self.read(name).pixels

    def read_once(self, name: str) -> Frame:
        """Reads a frame without pushing the one that is open out of memory."""
        return self._read(name)

    def image_file(self, name: str) -> bytes:
        self._require_known(name)
        if name in self.files:
            return read_bytes(self.files[name], _MAX_FILE_MB)
        return images.encode(self.pixels(name), ".png")

    def neighbour(self, name: str, step: int) -> str:
        """Returns the next or the previous frame. After the last comes the first."""
        file, index = self.place(name)
        if index is not None and 0 <= index + step < self.count(file):
            return self.frame_name(file, index + step)
        file = self.order[(self.order.index(file) + step) % len(self.order)]
        try:
            return self.frame_name(file, min(step, 0))
        except FileError:
            return file  # Opening it will say what is wrong.
