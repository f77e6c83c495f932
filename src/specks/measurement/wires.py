"""Outlines a thin object that others cross, as a ribbon along the ridge that spans its box."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.measurement import templates
from specks.measurement.silhouettes import sampled

_STEPS = np.linspace(-4, 4, 21, dtype=np.float32)  # in pixels of the resized crop
_DEPTHS = np.linspace(-1, 1, 121, dtype=np.float32) / 6  # in lengths of the wire
_MIDDLE, _FLANK = slice(48, 73), 15
_INWARDS = np.array([1, 1, -1, -1])


class Wire(NamedTuple):
    outline: NDArray  # as x + iy
    clutter: float  # What lies beside it has this share of its contrast.


def _midline(contrast: NDArray, xyxy: NDArray) -> tuple[NDArray, float]:
    """Returns a column of points on the ridge, and 1 if that is bright or -1 if it is dark."""
    inner = xyxy + _INWARDS * min(1.5, (xyxy[2:] - xyxy[:2]).min() / 3)
    contrast = cv2.GaussianBlur(contrast, (0, 0), 1)
    levels = sampled(contrast, templates.in_box(templates.arcs()[:, 1::4], inner))
    signs = np.sign(levels.sum(1))
    # The root favours an unbroken ridge over one that is strong in places.
    best = np.sqrt((levels * signs[:, None]).clip(0)).sum(1).argmax()
    line = templates.in_box(templates.arcs()[best, :, None], inner)
    normal = templates.normals(np.gradient(line, axis=0))
    merits = templates.smoothed(sampled(contrast, line + normal * _STEPS) * signs[best], 2)
    height = np.median(merits.max(1))
    # A crossing stands out twice as much as the wire, and must not draw the line aside.
    merits = np.minimum(merits, height) - 0.02 * height * _STEPS**2
    return line + normal * templates.smoothed(_STEPS[merits.argmax(1), None], 3), signs[best]


def wire_in(crop: NDArray, resized: NDArray, zoom: float, xyxy: NDArray) -> Wire | None:
    """The ridge is sought in the `resized` crop, and its width is measured in the crop itself."""
    background = np.median(resized[::3, ::3])
    line, sign = _midline(resized - background, xyxy * zoom)
    line = line / zoom
    normal = templates.normals(np.gradient(line, axis=0))
    depths = _DEPTHS * abs(np.diff(line, axis=0)).sum()
    cuts = (sampled(crop, line + normal * depths) - background) * sign
    profile = np.median(cuts, 0)
    top = _MIDDLE.start + profile[_MIDDLE].argmax()
    half = profile[top] / 2
    if half <= 0 or np.mean(cuts[2:-2, _MIDDLE].max(1) > half) < 0.9:
        return None
    low, high = top - (profile[top::-1] < half).argmax(), top + (profile[top:] < half).argmax()
    if top in (low, high) or high - low > len(depths) / 2:
        return None
    left, right = (
        np.interp(half, profile[rows], depths[rows]) for rows in ([low, low + 1], [high, high - 1])
    )
    ribbon = np.r_[line + normal * right, (line + normal * left)[::-1]][:, 0]
    beside = max(np.median(abs(flank)) for flank in (cuts[:, :_FLANK], cuts[:, -_FLANK:]))
    return Wire(templates.in_box(templates.in_unit_square(ribbon), xyxy), beside / profile[top])
