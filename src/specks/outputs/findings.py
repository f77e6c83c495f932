"""What `specks detect` prints, and what it writes into its folder."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import Format, Sample
from specks.detections import Detections
from specks.drawing import draw
from specks.errors import FileError
from specks.files import UniqueNames
from specks.outputs.tables import PROBLEM_COLUMNS, PROBLEMS_FILE, Table, problem_row
from specks.sources.frame import Frame, file_stem
from specks.sources.reader import holds_one_frame, is_video

if TYPE_CHECKING:
    from specks.outputs.video import VideoWriter

_COLUMNS = ("source", "frame", "label", "confidence", "x1", "y1", "x2", "y2")


def frame_record(frame: Frame, found: Detections) -> dict[str, Any]:
    return {
        "source": frame.source,
        "frame": frame.index,
        "width": frame.width,
        "height": frame.height,
        "time_s": frame.time_s,
        "um_per_px": frame.um_per_px,
        "position": frame.position,
        "dropped": frame.dropped,
        "detections": found.to_records(),
    }


class FindingsFolder:
    """detections.csv and .jsonl, and either drawn frames or, given a label format, a data set."""

    def __init__(
        self,
        out: Path,
        sources: Iterable[str],
        class_names: tuple[str, ...],
        label_format: Format | None,
    ) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self._out, self._names, self._class_names = out, UniqueNames(), class_names
        self._folders = [source for source in sources if os.path.isdir(source)]
        self._table = Table(out / "detections.csv", _COLUMNS)
        self._lines = (out / "detections.jsonl").open("w", encoding="ascii", buffering=1)
        self._source, self._name, self._is_single = "", Path(), False
        self._video: VideoWriter | None = None
        self._problems: Table | None = None
        self._dataset = None
        (out / PROBLEMS_FILE).unlink(missing_ok=True)  # of an interrupted run
        if label_format:
            from specks.datasets.writer import DatasetWriter

            self._dataset = DatasetWriter(out, label_format, class_names)

    def _begin(self, source: str) -> None:
        """Outputs keep the subfolders of the folder that their source was found in."""
        self.end_source()
        parent = Path(source).parent
        below = (parent.relative_to(top) for top in self._folders if parent.is_relative_to(top))
        self._source = source
        self._name = self._names.claim(next(below, Path()) / file_stem(source))
        self._is_single = holds_one_frame(source)

    def _found(self, records: list[dict[str, Any]]) -> Detections:
        return Detections(
            np.array([record["xyxy"] for record in records], float).reshape(-1, 4),
            np.array([record["confidence"] for record in records], float),
            np.array([self._class_names.index(record["label"]) for record in records], int),
            self._class_names,
        )

    def add(self, line: dict[str, Any], pixels: NDArray | None, drawn_jpeg: bytes | None) -> None:
        """`line` is a `frame_record`. With no picture, an earlier run has written the frame's."""
        print(json.dumps(line), file=self._lines)
        source, size = line["source"], (line["width"], line["height"])
        self._table.add(
            [source, line["frame"], record["label"], record["confidence"], *record["xyxy"]]
            for record in line["detections"]
        )
        if source != self._source:
            self._begin(source)
        name = self._name.as_posix() + ("" if self._is_single else f"_{line['frame']:06}")
        if self._dataset:
            found = self._found(line["detections"])
            name += Path(source).suffix if self._is_single else ".png"
            sample = Sample(Path(source), name, *size, found.xyxy, found.class_id)
            self._dataset.add(sample, None if self._is_single else pixels)
        elif drawn_jpeg:
            (path := self._out / f"{name}.jpg").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(drawn_jpeg)
        elif pixels is not None and is_video(source):
            if self._video is None:
                from specks.outputs.video import VideoWriter

                self._video = VideoWriter(self._out / f"{self._name}.mp4", *size)
            self._video.add(draw(pixels, self._found(line["detections"])), line["time_s"])

    def add_problem(self, error: FileError) -> None:
        self._problems = self._problems or Table(self._out / PROBLEMS_FILE, PROBLEM_COLUMNS)
        self._problems.add([problem_row(error)])

    def end_source(self) -> None:
        if self._video:
            self._video.close()
            self._video = None

    def close(self) -> None:
        self.end_source()
        self._table.close()
        self._lines.close()
        if self._problems:
            self._problems.close()
        if self._dataset:
            self._dataset.close()
