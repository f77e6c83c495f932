"""Finds and measures the droplets and crystals of one frame. This may run on another machine."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.crystals.droplets import Droplets, find_droplets
from specks.crystals.fields import NO_DROPLET
from specks.detections import Detections
from specks.measurement.circles import radial_profiles
from specks.measurement.objects import measure_objects
from specks.measurement.particles import Flatten, Window
from specks.sizing.analysis import ObjectAnalysis, grey_of
from specks.sizing.frames import frame_facts
from specks.sources.frame import Frame

_WALL = np.linspace(0.62, 1.02, 28)  # in radii: where a droplet's own shading is strong
_FILLS = 1.3  # A crystal of this many radii would be mistaken for that shading.


def _without_wall(circle: NDArray, wall: NDArray, crop: NDArray, window: Window) -> NDArray:
    """Removes the shading of the droplet's wall, and all beyond it, from the crop."""
    x, y, radius = circle.tolist()
    across = np.arange(crop.shape[1]) + (window[1].start + 0.5 - x)
    down = np.arange(crop.shape[0])[:, None] + (window[0].start + 0.5 - y)
    out = np.sqrt(across**2 + down**2) / radius
    flat = crop - (np.interp(out, _WALL, wall) - wall[0]).astype(np.float32)
    flat[out > 1] = wall[0]
    return flat


def _wall_remover(
    grey: NDArray, xyxy: NDArray, droplets: Droplets
) -> Callable[[int], Flatten | None]:
    circles, holder = droplets.circles, droplets.holder
    used = np.unique(holder[(holder != NO_DROPLET) & (not droplets.is_well)])
    profiles = zip(used.tolist(), radial_profiles(grey, circles[used], _WALL), strict=True)
    walls = {row: wall for row, wall in profiles if np.isfinite(wall).all()}

    def flatten_for(crystal: int) -> Flatten | None:
        row = int(holder[crystal])
        if row in walls and boxes.sides(xyxy[crystal]).min() < _FILLS * circles[row, 2]:
            return partial(_without_wall, circles[row], walls[row])
        return None

    return flatten_for


def frame_record(
    frame: Frame, found: Detections, ignored: Detections | None = None, seeks_droplets: bool = True
) -> dict[str, Any]:
    """Builds the record for `FieldOfView.of`, in pixels so that a job can resume at any scale."""
    grey, xyxy = grey_of(frame), found.xyxy.astype(float)
    droplets = Droplets.of(np.empty((0, 3)), xyxy)
    if seeks_droplets:
        droplets = find_droplets(grey, xyxy, ignored.xyxy if ignored else xyxy[:0])
    measured = measure_objects(grey, found, _wall_remover(grey, xyxy, droplets))
    held = zip(measured, droplets.holder.tolist(), strict=True)
    return frame_facts(frame) | {
        "circles": droplets.circles.round(2).tolist(),
        "is_well": droplets.is_well,
        "objects": [[*crystal.as_row(), droplet] for (crystal, _), droplet in held],
    }


@dataclass(frozen=True)
class FrameAnalysis(ObjectAnalysis):
    seeks_droplets: bool = True

    @property
    def settings(self) -> dict[str, object]:
        return super().settings | {"--no-droplets": not self.seeks_droplets}

    def record(self, frame: Frame, found: Detections, ignored: Detections) -> dict[str, Any]:
        return frame_record(frame, found, ignored, self.seeks_droplets)
