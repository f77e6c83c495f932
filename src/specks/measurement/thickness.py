"""Measures the width of a thin particle, to a fraction of a pixel.

An outline is made of whole pixels and follows its box, which adds about one pixel to a width.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.measurement.feret import Size, size_of
from specks.measurement.particles import Particle
from specks.measurement.silhouettes import as_places, sampled

_THIN_PX = 10, 13  # the outline takes over between these widths, so that sizes have no gap
_SLENDER = 2.5  # A slender particle is at least this many widths long.
_CUTS, _STEP_PX, _BESIDE_PX = 32, 0.125, 2.5


def _thicknesses(particle: Particle, width: float) -> NDArray:
    """Returns the full width at half height of each cut that crosses the particle."""
    pieces = cv2.findContours(particle.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    outline = as_places(max(pieces, key=len)[:, 0]) + (0.5 + 0.5j)
    rows, reach = np.arange(_CUTS) * len(outline) // _CUTS, round(4 * particle.zoom)
    tangent = outline.take(rows + reach, mode="wrap") - outline.take(rows - reach, mode="wrap")
    inward = -1j * particle.zoom * tangent / np.maximum(abs(tangent), 0.1)
    depths = np.arange(-_BESIDE_PX, width + _BESIDE_PX, _STEP_PX, dtype=np.float32)
    cuts = sampled(particle.contrast, outline[rows, None] + inward[:, None] * depths)
    beside = np.sort(cuts[:, [0, -1]], None)[_CUTS]
    is_inside = cuts > (cuts.max(1, keepdims=True) + beside) / 2
    is_inside = is_inside[~is_inside[:, 0] & ~is_inside[:, -1]]
    return (len(depths) - is_inside.argmax(1) - is_inside[:, ::-1].argmax(1)) * _STEP_PX


def particle_size(particle: Particle) -> Size:
    size = size_of(particle.outline, cv2.countNonZero(particle.mask) / particle.zoom**2)
    if size.width >= _THIN_PX[1] or size.length < _SLENDER * size.width:
        return size
    if len(cuts := np.sort(_thicknesses(particle, size.width))) < _CUTS // 4:
        return size
    # A Feret width is a needle's widest part, but the very widest cuts are slanted or noisy.
    thickness = cuts[len(cuts) // 2 if size.is_curved else len(cuts) * 2 // 3]
    width = float(np.interp(size.width, _THIN_PX, (thickness, size.width)))
    return size._replace(width=width, area=min(size.area, size.length * width))
