"""The set that is being labelled: a copy of each frame, and a LabelMe file beside it."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from specks import boxes
from specks.datasets import labelme
from specks.datasets.dataset import Sample
from specks.datasets.description import listed
from specks.datasets.folder import folded
from specks.datasets.labelme import HOLE, IGNORED, State
from specks.datasets.labels import MAX_CLASSES
from specks.datasets.shapes import Polygons
from specks.errors import FileError, SpecksError, require_readable, validated, wrap_file_errors
from specks.files import fingerprint_of, read_bytes, read_text, walk, write_atomically
from specks.labelling.records import FrameLabels
from specks.settings import StrictModel
from specks.sources.reader import image_size, is_image

VERSION = 1
_INDEX, _LOCK, _CLASSES = ".labelling.json", ".labelling.lock", "classes.txt"
_LONGEST_NAME = 100


class EditConflict(SpecksError):
    """The frame has changed since the editor read it."""


class _Index(StrictModel):
    version: int = VERSION
    sources: dict[str, str] = {}  # This gives the folder in the set for each source folder.


class Saved(NamedTuple):
    labels: FrameLabels
    revision: str  # It identifies the file's content, and is empty where there is no file.


def _check_class(name: str) -> None:
    is_plain = name.isprintable() and name == " ".join(name.split()).strip(' ,;"')
    if not (name and is_plain and len(name) <= _LONGEST_NAME) or name in (HOLE, IGNORED):
        raise SpecksError(f"{name!r} cannot be the name of a class")


class LabelStore:
    """A frame's name is its path in the set. Every change is on disk when its method returns."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.RLock()
        self._index, self.classes = _Index(), tuple[str, ...]()
        if (file := folder / _INDEX).exists():
            with wrap_file_errors(file, "is damaged", ValueError, KeyError, TypeError):
                content = json.loads(read_text(file, 100))
                require_readable(file, content["version"], VERSION)
            with validated(file):
                self._index = _Index(**content)
        else:
            self._write_index()
        if (file := folder / _CLASSES).exists():
            self.classes = tuple(name for _, name in listed(str(file)))
        images = filter(is_image, walk(folder))
        self.names = {Path(path).relative_to(folder).as_posix(): None for path in images}
        self._read: dict[str, Saved] = {}

    @classmethod
    @contextmanager
    def opened(cls, folder: Path) -> Iterator[LabelStore]:
        """One process at a time owns a set. The system frees the lock of a killed one."""
        folder = Path(os.path.abspath(folder))
        with wrap_file_errors(folder, "cannot be written"):
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / _INDEX).exists() and next(walk(folder), None):
                cure = "to work on a copy of a set, give it as the source and choose a new folder"
                raise FileError(folder, f"holds files that `specks label` did not write; {cure}")
            try:
                lock = FileLock(folder / _LOCK).acquire(timeout=0)
            except Timeout:
                raise FileError(folder, "is open in another `specks label`") from None
        with lock:
            yield cls(folder)

    def _write_index(self) -> None:
        write_atomically(self.folder / _INDEX, json.dumps(self._index.model_dump()).encode())

    def prefix_for(self, source: str, wanted: str) -> str:
        """Returns the folder for a source folder's frames, which is the same in every session."""
        sources = self._index.sources
        if source not in sources:
            taken = set(map(folded, sources.values()))
            choices = (wanted, *(f"{wanted}-{number}" for number in range(2, len(taken) + 2)))
            sources[source] = next(name for name in choices if folded(name) not in taken)
            self._write_index()
        return sources[source]

    def add_classes(self, names: Iterable[str]) -> None:
        """A name that differs from a known one only in case means that class."""
        with self._lock:
            classes = {folded(name): name for name in self.classes}
            for name in names:
                _check_class(name)
                classes.setdefault(folded(name), name)
            self._write_classes(tuple(classes.values()))

    def _write_classes(self, classes: tuple[str, ...]) -> None:
        if len(classes) > MAX_CLASSES:
            raise SpecksError(f"a set can have up to {MAX_CLASSES:,} classes")
        write_atomically(self.folder / _CLASSES, "".join(f"{own}\n" for own in classes).encode())
        self.classes = classes

    def rename_class(self, old: str, new: str) -> None:
        """Another class's name merges the two. An empty name removes an unused class."""
        with self._lock:
            users = [name for name in self.names if any(self._labelled(name, old))]
            if not new and users:
                raise SpecksError(f"{len(users)} frames have labels of {old}")
            if new:
                _check_class(new)
                new = next((c for c in self.classes if c != old and folded(c) == folded(new)), new)
            renamed = tuple(dict.fromkeys(new if own == old else own for own in self.classes))
            # Both names are listed meanwhile, so a kill leaves a sound set.
            self._write_classes(tuple(filter(None, dict.fromkeys((*self.classes, new)))))
            for name in users:
                labels, revision = self.read(name)
                change = {old: {"label": new}}
                shapes = [s.model_copy(update=change.get(s.label)) for s in labels.shapes]
                self.save(name, labels.model_copy(update={"shapes": shapes}), revision)
            self._write_classes(tuple(filter(None, renamed)))

    def _labelled(self, name: str, label: str) -> Iterator[bool]:
        return (shape.label == label for shape in self.latest(name).labels.shapes)

    def _file(self, name: str) -> Path:
        return (self.folder / name).with_suffix(".json")

    def read(self, name: str) -> Saved:
        """Reads from the disk, where another program may have changed the file."""
        with self._lock:
            if name not in self.names or not (file := self._file(name)).exists():
                self._read.pop(name, None)
                return Saved(FrameLabels(), "")
            revision = fingerprint_of(content := read_bytes(file, labelme.MAX_FILE_MB))
            if name not in self._read or self._read[name].revision != revision:
                self._read[name] = Saved(FrameLabels.of_file(content, file), revision)
            return self._read[name]

    def latest(self, name: str) -> Saved:
        """Returns what was last read or saved. A broken file says so when its frame is opened."""
        try:
            return self._read.get(name) or self.read(name)
        except FileError:
            return Saved(FrameLabels(), "")

    def state(self, name: str) -> State:
        return self.latest(name).labels.state if name in self.names else "unlabelled"

    def all(self) -> dict[str, Saved]:
        return {name: self.latest(name) for name in list(self.names)}

    def save(
        self, name: str, labels: FrameLabels, base: str, image: Callable[[], bytes] = bytes
    ) -> str:
        """Replaces the labels of revision `base`. `image` gives a new frame's file."""
        with self._lock:
            if unknown := {shape.label for shape in labels.shapes} - {*self.classes, IGNORED}:
                raise EditConflict(f"there is no class {unknown.pop()!r}")
            if (before := self.read(name)).revision != base:
                if before.labels == labels:  # The answer to an earlier try was lost.
                    return before.revision
                raise EditConflict("this frame was changed in another tab or program")
            path = self.folder / name
            if name not in self.names:
                with wrap_file_errors(path.parent, "cannot be written"):
                    path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, image())
                self.names[name] = None
            size = image_size(path)
            if (boxes.area(boxes.clip(labels.xyxy, *size)) <= 0).any():
                raise SpecksError("a shape has no area, or lies outside the frame")
            write_atomically(self._file(name), content := labels.to_file(path.name, size))
            self._read[name] = Saved(labels, fingerprint_of(content))
            return self._read[name].revision

    def sample(self, name: str, labels: FrameLabels, classes: tuple[str, ...]) -> Sample:
        """Returns all of a frame's shapes, whether they lie in a finished region or not."""
        ids = {own: index for index, own in enumerate(classes)}
        size = image_size(self.folder / name)
        shapes = tuple(Polygons.of(s.points) if len(s.points) > 2 else None for s in labels.shapes)
        return Sample(
            self.folder / name,
            name,
            *size,
            boxes.clip(labels.xyxy, *size),
            np.array([ids.get(shape.label, 0) for shape in labels.shapes], int),
            crowd=tuple(row for row, shape in enumerate(labels.shapes) if shape.label not in ids),
            shapes=shapes if any(shapes) else (),
        )
