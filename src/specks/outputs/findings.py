"""What `specks detect` prints, and what it writes into its folder."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specks import images
from specks.datasets.dataset import Format, Sample
from specks.detections import Detections
from specks.drawing import draw
from specks.files import UniqueNames, require_empty
from specks.outputs.tables import Table
from specks.sources.frame import Frame
from specks.sources.reader import is_single_image, is_video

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
        require_empty(out)
        out.mkdir(parents=True, exist_ok=True)
        self._out, self._names = out, UniqueNames()
        self._folders = [source for source in sources if os.path.isdir(source)]
        self._table = Table(out / "detections.csv", _COLUMNS)
        self._lines = (out / "detections.jsonl").open("w", encoding="ascii", buffering=1)
        self._source, self._name, self._is_single = "", Path(), False
        self._video: VideoWriter | None = None
        self._dataset = None
        if label_format:
            from specks.datasets.writer import DatasetWriter

            self._dataset = DatasetWriter(out, label_format, class_names)

    def _begin(self, frame: Frame) -> None:
        """Outputs keep the subfolders of the folder that their source was found in."""
        self._end_video()
        parent = Path(frame.source).parent
        below = (parent.relative_to(top) for top in self._folders if parent.is_relative_to(top))
        self._source = frame.source
        self._name = self._names.claim(next(below, Path()) / frame.stem)
        self._is_single = is_single_image(frame.source)

    def add(self, frame: Frame, found: Detections) -> None:
        line = frame_record(frame, found)
        print(json.dumps(line), file=self._lines)
        self._table.add(
            [frame.source, frame.index, record["label"], record["confidence"], *record["xyxy"]]
            for record in line["detections"]
        )
        if frame.source != self._source:
            self._begin(frame)
        name = self._name.as_posix() + ("" if self._is_single else f"_{frame.index:06}")
        if self._dataset:
            source = Path(frame.source)
            name += source.suffix if self._is_single else ".png"
            sample = Sample(
                source, name, frame.width, frame.height, found.xyxy.astype(float), found.class_id
            )
            self._dataset.add(sample, None if self._is_single else frame.pixels)
        elif is_video(frame.source):
            if self._video is None:
                from specks.outputs.video import VideoWriter

                self._video = VideoWriter(
                    self._out / f"{self._name}.mp4", frame.width, frame.height
                )
            self._video.add(draw(frame.pixels, found), frame.time_s)
        else:
            images.save(draw(frame.pixels, found), self._out / f"{name}.jpg")

    def _end_video(self) -> None:
        if self._video:
            self._video.close()
            self._video = None

    def close(self) -> None:
        self._end_video()
        self._table.close()
        self._lines.close()
        if self._dataset:
            self._dataset.close()
