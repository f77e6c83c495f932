"""Finds and measures the droplets and crystals of one frame. This may run on another machine."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from specks import images
from specks.crystals.droplets import find_droplets
from specks.crystals.outlines import measure
from specks.detections import Detections
from specks.errors import FileError
from specks.jobs.model import SharedModel
from specks.sources.frame import Frame

_LONGEST_SIDE = 32_766  # OpenCV cannot resample a longer side.


def frame_record(frame: Frame, found: Detections, seeks_droplets: bool = True) -> dict[str, Any]:
    """Builds the record for `FieldOfView.of`, in pixels so that a job can resume at any scale."""
    grey = images.with_channels(frame.pixels, 1).astype(np.float32)
    circles = find_droplets(grey, found.xyxy) if seeks_droplets else np.empty((0, 3))
    return {
        "frame": frame.index,
        "size_wh": (frame.width, frame.height),
        "position": frame.position,
        "time_s": frame.time_s,
        "um_per_px": frame.um_per_px,
        "circles": circles.round(2).tolist(),
        "crystals": [list(crystal) for crystal in measure(grey, found, circles)],
    }


@dataclass(frozen=True)
class FrameAnalysis:
    model: SharedModel
    min_confidence: float | None = None
    bits: int | None = None
    seeks_droplets: bool = True

    def __call__(self, frame: Frame) -> tuple[dict[str, Any], None]:
        if max(frame.width, frame.height) > _LONGEST_SIDE:
            size = f"{frame.width}×{frame.height} pixels"
            raise FileError(frame.source, f"has {size}; a screen takes {_LONGEST_SIDE:,} a side")
        found = self.model.detector(frame, min_confidence=self.min_confidence, bits=self.bits)
        return frame_record(frame, found, self.seeks_droplets), None
