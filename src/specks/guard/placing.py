"""Findings in millimetres on the bag."""

from typing import Any

import numpy as np

from specks import boxes
from specks.guard.settings import StationCamera

_SLACK_MM = 2.0  # around each box, for errors in the cameras' positions and the bag's bulge


def on_the_bag(xyxy: list[float], camera: StationCamera) -> list[float] | None:
    if camera.position_mm is None or camera.px_per_mm is None:
        return None
    return (np.array(xyxy) / camera.px_per_mm + camera.position_mm * 2).round(2).tolist()


def counted_once(findings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The surest first. Another camera's sight of the same object goes into its `also`."""
    findings = [
        finding | {"also": []} for finding in sorted(findings, key=lambda f: -f["confidence"])
    ]
    if len(findings) < 2 or findings[0]["xyxy_mm"] is None:
        return findings
    grown = np.array([f["xyxy_mm"] for f in findings]) + _SLACK_MM * np.array([-1, -1, 1, 1])
    surer, other, overlap = boxes.overlapping_pairs(grown, 0.1)
    merged: set[int] = set()
    for pair in (-overlap).argsort(kind="stable"):
        kept, twin = findings[surer[pair]], findings[other[pair]]
        seen_by = {sight["camera"] for sight in (kept, *kept["also"])}
        if (
            twin["camera"] not in seen_by
            and not twin["also"]
            and not {surer[pair], other[pair]} & merged
        ):
            kept["also"].append({key: twin[key] for key in ("camera", "label", "xyxy")})
            merged.add(other[pair])
    return [finding for row, finding in enumerate(findings) if row not in merged]
