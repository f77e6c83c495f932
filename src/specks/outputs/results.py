"""What was found in one frame, with all that is known of the frame but its pixels."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from specks.detections import Detections
from specks.runtime.inspection import Inspection
from specks.sources.frame import Frame

_FRAME_KEYS = "source", "frame", "width", "height", "time_s", "um_per_px", "position", "dropped"
_VERDICT_KEYS = "score", "stop", "fault"
_ROW = np.dtype([("xyxy", "<f4", 4), ("confidence", "<f4"), ("class_id", "<i8")])
_CORNER = np.dtype(("<f4", 2))


@dataclass(frozen=True, eq=False)
class FrameResult:
    source: str
    frame: int
    width: int
    height: int
    time_s: float | None
    um_per_px: float | None
    position: dict[str, int]
    dropped: int
    found: Detections
    score: float | None = None  # These three are what a station would say, if that was asked.
    stop: bool | None = None
    fault: str | None = None

    @classmethod
    def of(cls, frame: Frame, found: Detections, inspection: Inspection | None = None) -> Self:
        place = frame.source, frame.index, frame.width, frame.height
        result = cls(*place, frame.time_s, frame.um_per_px, frame.position, frame.dropped, found)
        if inspection is None:
            return result
        cause = inspection.fault.cause if inspection.fault else None
        return replace(result, score=round(inspection.score, 5), stop=inspection.stop, fault=cause)

    def _about_frame(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _FRAME_KEYS + _VERDICT_KEYS}

    @cached_property
    def json(self) -> str:
        """The line that `--json` prints and detections.jsonl holds."""
        return json.dumps(self._about_frame() | {"detections": self.found.to_records()})

    def pack(self) -> bytes:
        """An exact copy for a job's journal."""
        found = self.found
        rows = np.rec.fromarrays([found.xyxy, found.confidence, found.class_id], _ROW)
        header: list[object] = [self._about_frame(), found.class_names]
        body = [rows.tobytes()]
        if found.outlines is not None:
            header.append([len(outline) for outline in found.outlines])
            body += [outline.astype(_CORNER.base).tobytes() for outline in found.outlines]
        return b"".join([json.dumps(header).encode(), b"\n", *body])

    @classmethod
    def unpack(cls, packed: bytes, source: str) -> Self:
        """`source` is the file's name as this run spells it."""
        header, _, body = packed.partition(b"\n")
        about, class_names, *counts = json.loads(header)
        rows, outlines = np.frombuffer(body, _ROW, len(counts[0]) if counts else -1), None
        if counts:
            corners = np.frombuffer(body[rows.nbytes :], _CORNER)
            outlines = np.split(corners, np.cumsum(counts[0], dtype=int))[:-1]
        columns = rows["xyxy"], rows["confidence"], rows["class_id"]
        found = Detections(*columns, tuple(class_names), outlines)
        return cls(**about | {"source": source}, found=found)
