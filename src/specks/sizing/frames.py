"""A measured frame, and the JSON record in which a job keeps it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from specks.measurement.distribution import SizeSample
from specks.measurement.objects import MeasuredObject
from specks.sources.frame import Frame


def frame_facts(frame: Frame) -> dict[str, Any]:
    return {
        "frame": frame.index,
        "size_wh": (frame.width, frame.height),
        "position": frame.position,
        "time_s": frame.time_s,
        "um_per_px": frame.um_per_px,
    }


def pack_outlines(outlines: Sequence[NDArray | None]) -> list[str]:
    """As text, an outline takes a tenth of the memory and time that lists of numbers would."""
    arrays = (np.asarray(() if own is None else own, "<f4") for own in outlines)
    return [base64.b64encode(own.tobytes()).decode() for own in arrays]


def unpack_outline(packed: str) -> NDArray:
    """Returns (corners, 2), with no corners for an object whose outline was not found."""
    return np.frombuffer(base64.b64decode(packed), "<f4").reshape(-1, 2)


def size_unit(um_per_px: float | None) -> str:
    return "um" if um_per_px else "px"


@dataclass(frozen=True, eq=False)
class MeasuredFrame:
    source: str
    frame: int
    size_wh: tuple[int, int]
    position: dict[str, int]
    time_s: float | None
    um_per_px: float | None
    is_unfamiliar: bool
    objects: Sequence[MeasuredObject]

    @classmethod
    def of(cls, source: str, record: dict[str, Any], um_per_px: float | None = None) -> Self:
        """Reads a job's record. `um_per_px` replaces the file's own pixel size."""
        return cls(
            source=source,
            frame=record["frame"],
            size_wh=tuple(record["size_wh"]),
            position=record["position"],
            time_s=record["time_s"],
            um_per_px=um_per_px or record["um_per_px"],
            is_unfamiliar=record.get("is_unfamiliar", False),
            **cls._contents(record),
        )

    @staticmethod
    def _contents(record: dict[str, Any]) -> dict[str, Any]:
        return {"objects": [MeasuredObject(*row) for row in record["objects"]]}

    def sizes_by_class(self, classes: int) -> list[SizeSample]:
        samples = [SizeSample() for _ in range(classes)]
        for own in self.objects:
            samples[own.class_id].add(own, self.size_wh, self.um_per_px or 1)
        return samples
