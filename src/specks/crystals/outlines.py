"""Measures each crystal, and flags the sizes that cannot be trusted."""

from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.crystals.droplets import holders
from specks.crystals.fields import NO_DROPLET, Crystal
from specks.detections import Detections
from specks.measurement.circles import radial_profiles
from specks.measurement.particles import Particle, Window, particle_in
from specks.measurement.thickness import particle_size

_WALL = np.linspace(0.62, 1.02, 28)  # in radii: where a droplet's own shading is strong
_FILLS = 1.3  # A crystal of this many radii would be mistaken for that shading.
_LEAST_FIT = 0.6
_BORDER_PX = 1


def _without_wall(circle: NDArray, wall: NDArray, crop: NDArray, window: Window) -> NDArray:
    """Removes the shading of the droplet's wall, and all beyond it, from the crop."""
    x, y, radius = circle.tolist()
    across = np.arange(crop.shape[1]) + (window[1].start + 0.5 - x)
    down = np.arange(crop.shape[0])[:, None] + (window[0].start + 0.5 - y)
    out = np.sqrt(across**2 + down**2) / radius
    flat = crop - (np.interp(out, _WALL, wall) - wall[0]).astype(np.float32)
    flat[out > 1] = wall[0]
    return flat


def _particles(
    grey: NDArray, xyxy: NDArray, circles: NDArray, holder: NDArray
) -> list[Particle | None]:
    used = np.unique(holder[holder != NO_DROPLET])
    profiles = zip(used.tolist(), radial_profiles(grey, circles[used], _WALL), strict=True)
    walls = {row: wall for row, wall in profiles if np.isfinite(wall).all()}
    particles = []
    for box, row in zip(xyxy, holder.tolist(), strict=True):
        flatten = None
        if row in walls and min(box[2:] - box[:2]) < _FILLS * circles[row, 2]:
            flatten = partial(_without_wall, circles[row], walls[row])
        particles.append(particle_in(grey, box, flatten))
    return particles


def _touch(first: Particle, second: Particle) -> bool:
    scale = first.zoom / second.zoom
    x, y = (second.corner - first.corner) * first.zoom + (scale - 1) / 2
    matrix = np.array([[scale, 0, x], [0, scale, y]])
    other = cv2.warpAffine(second.mask, matrix, first.mask.shape[::-1], flags=cv2.INTER_NEAREST)
    return bool((other & first.mask).any())


def _overlapping(xyxy: NDArray, particles: list[Particle | None]) -> set[int]:
    """Returns the rows whose outlines touch each other, or something that was not detected."""
    rows = {row for row, particle in enumerate(particles) if particle and particle.runs_on}
    near = boxes.overlapping_pairs(xyxy + np.array([-1, -1, 1, 1]), 1e-9)
    for a, b in zip(near[0].tolist(), near[1].tolist(), strict=True):
        first, second = particles[a], particles[b]
        if not (first and second) or _touch(first, second):
            rows |= {a, b}
    return rows


def measure(grey: NDArray, found: Detections, circles: NDArray) -> list[Crystal]:
    """`grey` is the frame as captured, in float32, and `circles` are its droplets."""
    xyxy = found.xyxy.astype(float)
    holder = holders(circles, xyxy)
    particles = _particles(grey, xyxy, circles, holder)
    overlapping = _overlapping(xyxy, particles)
    is_cut = np.c_[xyxy[:, :2], grey.shape[::-1] - xyxy[:, 2:]].min(1) < _BORDER_PX
    crystals = []
    for row, particle in enumerate(particles):
        if is_cut[row] or (particle and particle.meets_border(grey.shape)):
            flag = "cut"
        elif particle and row in overlapping:
            flag = "overlapping"
        else:
            flag = "" if particle and particle.fit >= _LEAST_FIT else "unclear"
        box, confidence = xyxy[row].round(2).tolist(), round(float(found.confidence[row]), 4)
        crystal = Crystal(box, int(found.class_id[row]), confidence, int(holder[row]), flag)
        if particle:
            *numbers, is_curved = particle_size(particle)
            length, width, area, angle = (round(number, 2) for number in numbers)
            crystal = Crystal(*crystal[:5], length, width, area, angle % 180, is_curved)
        crystals.append(crystal)
    return crystals
