"""Finds and measures the objects of one frame. This may run on another machine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.detections import Detections
from specks.errors import FileError, UnknownName
from specks.jobs.model import SharedModel
from specks.measurement.objects import measure_objects
from specks.runtime.detector import Detector
from specks.runtime.textures import Patches
from specks.sizing.frames import frame_facts, pack_outlines
from specks.sources.frame import Frame

_LONGEST_SIDE = 32_766  # OpenCV cannot resample a longer side.


def is_unfamiliar(detector: Detector, frame: Frame, bits: int | None = None) -> bool:
    """Tells whether a frame is unlike the training frames. Its size alone does not count."""
    normal, white = detector.card.appearance, detector.card.preparation.white
    prepared = detector.prepare(frame, bits)
    if normal.textures:
        return not normal.textures.knows(Patches.of(prepared, white))
    return normal.fit(prepared, white, (frame.width, frame.height)).distance > normal.limit


def grey_of(frame: Frame) -> NDArray:
    return images.with_channels(frame.pixels, 1).astype(np.float32)


@dataclass(frozen=True)
class ObjectAnalysis:
    model: SharedModel
    min_confidence: float | None = None
    bits: int | None = None
    ignored: Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        # A call with no frames checks the options.
        self.model.detector([], min_confidence=self.min_confidence, bits=self.bits)
        names = self.model.detector.class_names
        for name in self.ignored:
            if name not in names:
                raise UnknownName(f"cannot ignore {name!r}; the classes are {', '.join(names)}")
        if not self.class_names:
            raise UnknownName("every class is ignored, so there is nothing to measure")

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.model.detector.class_names if name not in self.ignored)

    @property
    def settings(self) -> dict[str, object]:
        """All that decides a frame's record, and so must not change when a job resumes."""
        return {
            "model": self.model.fingerprint,
            "--min-confidence": self.min_confidence,
            "--bits": self.bits,
            "--ignore": sorted(set(self.ignored)),
        }

    def record(self, frame: Frame, found: Detections, ignored: Detections) -> dict[str, Any]:
        """Builds the record for `MeasuredFrame.of`, in pixels so that any scale can follow."""
        measured = list(measure_objects(grey_of(frame), found))
        return frame_facts(frame) | {
            "objects": [own.as_row() for own, _ in measured],
            "outlines": pack_outlines([outline for _, outline in measured]),
        }

    def __call__(self, frame: Frame) -> tuple[dict[str, Any], None]:
        if max(frame.width, frame.height) > _LONGEST_SIDE:
            size = f"{frame.width}×{frame.height} pixels"
            raise FileError(
                frame.source, f"has {size}; at most {_LONGEST_SIDE:,} a side are measured"
            )
        detector = self.model.detector
        found = detector(frame, min_confidence=self.min_confidence, bits=self.bits)
        is_wanted = np.isin(found.class_names, self.class_names)
        wanted, ignored = found[is_wanted[found.class_id]], found[~is_wanted[found.class_id]]
        class_id = is_wanted.cumsum()[wanted.class_id] - 1
        wanted = replace(wanted, class_id=class_id, class_names=self.class_names)
        record = self.record(frame, wanted, ignored)
        return record | {"is_unfamiliar": is_unfamiliar(detector, frame, self.bits)}, None
