"""Outlines a compact object among others, along the edges that run round its box."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.measurement import templates
from specks.measurement.silhouettes import sampled

_STEPS = np.linspace(-1, 1, 21, dtype=np.float32)
_REACH = 0.25  # A point moves by at most this share of the object's thickness.
_STIFFNESS = 0.25  # This is what a move by the whole reach costs, where a perfect edge gains 1.
_ROUND_BONUS = 0.05  # Where no edge shows between neighbours, round is the best guess.
_WRAP = 8


class Blob(NamedTuple):
    outline: NDArray  # as x + iy
    support: float  # The edges along it have this strength, from 0 to 1.


def _outward(rings: NDArray) -> NDArray:
    return templates.normals(np.roll(rings, -1, -1) - np.roll(rings, 1, -1))


def _smoothed_round(rows: NDArray) -> NDArray:
    wrapped = np.concatenate([rows[-_WRAP:], rows, rows[:_WRAP]])
    return templates.smoothed(wrapped, 1.1)[_WRAP:-_WRAP]


def _beyond(places: NDArray, xyxy: NDArray) -> NDArray:
    x1, y1, x2, y2 = xyxy.tolist()
    x, y = places.real, places.imag
    return np.maximum(np.maximum(x1 - x, x - x2), np.maximum(y1 - y, y - y2)).clip(0)


def blob_in(crop: NDArray, xyxy: NDArray) -> Blob:
    """Picks the shape that follows the edges best, and moves its points onto those edges."""
    crop = cv2.GaussianBlur(crop, (0, 0), 1)
    dx, dy = cv2.Sobel(crop, -1, 1, 0), cv2.Sobel(crop, -1, 0, 1)
    # A faint edge towards a neighbour counts nearly as much as a strong one to the background.
    strength = cv2.magnitude(dx, dy)
    strength += strength.mean() + 1e-6
    dx, dy = dx / strength, dy / strength

    def slopes(places: NDArray, normals: NDArray) -> tuple[NDArray, NDArray]:
        """Returns the outward slope, and the cost of an edge that runs askew."""
        own = (sampled(dx, places) + 1j * sampled(dy, places)) * normals.conj()
        return own.real, abs(own.imag) / 2

    rings = templates.in_box(templates.blobs(), xyxy)
    normals = _outward(rings)
    outward, askew = (own.mean(1) for own in slopes(rings, normals))
    fits = abs(outward) - askew
    fits[0] += _ROUND_BONUS
    best = fits.argmax()
    ring, normal = rings[best, :, None], normals[best, :, None]
    thickness = cv2.contourArea(ring.view(np.float32)) / (np.pi / 2 * abs(ring - ring.mean()).max())
    reach = _REACH * thickness + 1e-6
    places = ring + normal * reach * _STEPS
    # A neighbour's edge slopes the other way, so the sign tells it from the object's own.
    slope, askew = slopes(places, normal)
    edges = slope * np.sign(outward[best]) - askew
    merits = _smoothed_round(edges) - _STIFFNESS * _STEPS**2 - _beyond(places, xyxy) / reach
    steps = merits.argmax(1)[:, None]
    moved = ring + normal * reach * _smoothed_round(_STEPS[steps])
    return Blob(moved[:, 0], float(np.take_along_axis(edges, steps, 1).mean()))
