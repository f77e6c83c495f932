"""The objects that an inspection found, placed on the bag and counted once."""

from dataclasses import dataclass, replace

import numpy as np

from specks import boxes
from specks.detections import Detections
from specks.guard.settings import StationCamera

_SLACK_MM = 2.0  # Each box grows by this, for errors in the cameras' positions and the bag's bulge.


@dataclass(frozen=True)
class Sighting:
    """An object as one camera saw it."""

    camera: int
    label: str
    xyxy: list[float]


@dataclass(frozen=True)
class Finding:
    camera: int
    label: str
    confidence: float
    xyxy: list[float]
    xyxy_mm: list[float] | None = None  # This is on the bag, if the cameras' positions are known.
    also: tuple[Sighting, ...] = ()  # Other cameras saw the same object here.

    @property
    def sightings(self) -> tuple[Sighting, ...]:
        return Sighting(self.camera, self.label, self.xyxy), *self.also


def findings_in(found: Detections, index: int, camera: StationCamera) -> list[Finding]:
    xyxy, xyxy_mm = found.xyxy.astype(float).round(2), [None] * len(found)
    if camera.position_mm and camera.px_per_mm:
        xyxy_mm = (xyxy / camera.px_per_mm + camera.position_mm * 2).round(2).tolist()
    confidences = found.confidence.astype(float).round(5).tolist()
    rows = zip(map(str, found.labels), confidences, xyxy.tolist(), xyxy_mm, strict=True)
    return [Finding(index, *row) for row in rows]


def counted_once(findings: list[Finding]) -> list[Finding]:
    """Returns the most confident first. Another camera's view of an object goes into its `also`."""
    findings = sorted(findings, key=lambda finding: -finding.confidence)
    if len(findings) < 2 or findings[0].xyxy_mm is None:
        return findings
    grown = np.array([each.xyxy_mm for each in findings]) + _SLACK_MM * np.array([-1, -1, 1, 1])
    surer, other, overlap = boxes.overlapping_pairs(grown, 0.1)
    merged: set[int] = set()
    for pair in (-overlap).argsort(kind="stable"):
        kept, twin = findings[surer[pair]], findings[other[pair]]
        seen_by = {sighting.camera for sighting in kept.sightings}
        if not (twin.camera in seen_by or twin.also or {surer[pair], other[pair]} & merged):
            findings[surer[pair]] = replace(kept, also=kept.also + twin.sightings)
            merged.add(other[pair])
    return [finding for row, finding in enumerate(findings) if row not in merged]
