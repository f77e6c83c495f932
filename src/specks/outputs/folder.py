"""The folder that `specks detect --out` writes."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import NDArray

from specks import images
from specks.datasets.dataset import Format, Sample
from specks.datasets.shapes import Polygons
from specks.drawing import draw
from specks.errors import FileError
from specks.files import UniqueNames, fingerprint, fingerprint_of, walk
from specks.outputs.results import FrameResult
from specks.outputs.tables import PROBLEM_COLUMNS, PROBLEMS_FILE, Table, problem_row
from specks.sources.folders import RESULT_FILES
from specks.sources.frame import file_stem
from specks.sources.reader import holds_one_frame, is_image, is_video, public_name

if TYPE_CHECKING:  # PyAV is an extra
    from specks.outputs.video import VideoWriter

_COLUMNS = ("source", "frame", "label", "confidence", "x1", "y1", "x2", "y2")
_DATASET_FOLDERS = "images", "labels", "annotations", "JPEGImages", "Annotations", "ImageSets"
_FRAME_NUMBER = re.compile(r"_[0-9]{6,}$")


def output_names(files: Iterable[str], sources: Sequence[str]) -> dict[str, str]:
    """The name of each file's pictures. It keeps the subfolders below the source that was given."""
    tops = [source for source in sources if os.path.isdir(source)]
    unique, names = UniqueNames(), {}
    for file in dict.fromkeys(map(public_name, files)):
        parent = Path(file).parent
        below = next(
            (parent.relative_to(top) for top in tops if parent.is_relative_to(top)), Path()
        )
        names[file] = unique.claim(below / file_stem(file)).as_posix()
    taken = {name.casefold() for name in names.values()}
    for file, name in names.items():  # a_000001.png must not replace frame 1 of a.tif
        if (stack := _FRAME_NUMBER.sub("", name)) != name and stack.casefold() in taken:
            names[file] = unique.claim(Path(name)).as_posix()
    return names


def picture_suffix(width: int, height: int) -> str:
    return ".jpg" if max(width, height) <= images.MAX_JPEG_SIDE else ".png"


def remove_pictures(out: Path, names: Collection[str]) -> None:
    """Delete what an earlier run drew under these names."""
    for path in map(Path, walk(out) if names else ()):
        name = path.relative_to(out).with_suffix("").as_posix()
        is_named = name in names or _FRAME_NUMBER.sub("", name) in names
        if is_named and path.suffix in (".jpg", ".png", ".mp4"):
            path.unlink()
            if not any(path.parent.iterdir()):
                os.removedirs(path.parent)


def labels_fingerprint(out: Path) -> str:
    """This changes when a label file of the data set in `out` is edited, added or deleted."""
    folders = [out / name for name in _DATASET_FOLDERS if (out / name).is_dir()]
    files = (file for folder in folders for file in walk(folder) if not is_image(file))
    return fingerprint_of("".join(map(fingerprint, files)).encode())


class ResultsFolder:
    """Writes detections.csv and .jsonl, and drawn frames or, given a label format, a data set.

    `names` are the files' `output_names`. Tables and a data set of an earlier run are replaced.
    """

    def __init__(
        self,
        out: Path,
        names: Mapping[str, str],
        class_names: tuple[str, ...],
        label_format: Format | None,
    ) -> None:
        out.mkdir(parents=True, exist_ok=True)
        (out / PROBLEMS_FILE).unlink(missing_ok=True)
        self._out, self._names = out, names
        self._files = ExitStack()
        self._source, self._is_single = "", False
        self._problems: Table | None = None
        self._video: VideoWriter | None = None
        self._dataset = None
        if label_format:
            from specks.datasets.writer import DatasetWriter

            for name in _DATASET_FOLDERS:
                shutil.rmtree(out / name, ignore_errors=True)
            self._dataset = DatasetWriter(out, label_format, class_names)
            self._files.callback(self._dataset.close)
        table, lines = (out / name for name in RESULT_FILES)
        self._table = self._files.enter_context(closing(Table(table, _COLUMNS)))
        self._lines = self._files.enter_context(lines.open("w", encoding="ascii", buffering=1))
        self._files.callback(self.end_source)

    def add(self, result: FrameResult, pixels: NDArray | None, drawn: bytes | None) -> None:
        """With neither `pixels` nor a `drawn` image file, an earlier run has drawn the frame."""
        source, found, size = result.source, result.found, (result.width, result.height)
        xyxy, confidence = found.rounded()
        print(result.json, file=self._lines)
        rows = zip(found.labels, confidence.tolist(), xyxy.tolist(), strict=True)
        self._table.add([source, result.frame, label, sure, *box] for label, sure, box in rows)
        if source != self._source:
            self.end_source()
            self._source, self._is_single = source, holds_one_frame(source)
        stem = self._names[source]
        name = stem if self._is_single else f"{stem}_{result.frame:06}"
        if self._dataset:
            name += Path(source).suffix if self._is_single else ".png"
            outlines = (outline.astype(float).round(2) for outline in found.outlines or ())
            shapes = tuple(Polygons.of(outline) if len(outline) else None for outline in outlines)
            sample = Sample(Path(source), name, *size, xyxy, found.class_id, shapes=shapes)
            self._dataset.add(sample, None if self._is_single else pixels)
        elif drawn:
            path = self._out / (name + picture_suffix(*size))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(drawn)
        elif pixels is not None and is_video(source):
            if self._video is None:
                from specks.outputs.video import VideoWriter

                self._video = VideoWriter(self._out / f"{stem}.mp4", *size)
            self._video.add(draw(pixels, found), result.time_s)

    def add_problem(self, error: FileError) -> None:
        if self._problems is None:
            self._problems = Table(self._out / PROBLEMS_FILE, PROBLEM_COLUMNS)
            self._files.callback(self._problems.close)
        self._problems.add([problem_row(error)])

    def end_source(self) -> None:
        if self._video:
            self._video.close()
            self._video = None

    def close(self) -> None:
        self._files.close()
