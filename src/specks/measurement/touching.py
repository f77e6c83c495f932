"""Outlines an object that touches or crosses others, from its box and the edges that show.

No grey level parts such an object from its neighbours. So it is fitted both as a blob and as a
wire, and the fit that explains the pixels is kept.
"""

import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.measurement.blobs import blob_in
from specks.measurement.particles import Flatten, crop_around
from specks.measurement.wires import wire_in

_WORKING_SIDE = 64
_LEAST_SUPPORT = 0.3  # Noise alone gives about 0.22.
# The rim of a blob is a ridge too. The better the blob fits, the clearer a wire must stand.
_SUPPORTS, _MOST_CLUTTER = (0.3, 0.55, 0.6), (0.25, 0.07, 0)


def _scaled_to(ring: NDArray, xyxy: NDArray) -> NDArray:
    """Where a soft edge ends is a convention, and the box follows that of the training labels.

    A loose box follows none, so it does not move the outline.
    """
    sides, own = xyxy[2:] - xyxy[:2], np.ptp(ring.real) + np.ptp(ring.imag)
    if (sides.sum() - own) / 4 > 1 + 0.03 * sides.max():
        return ring
    return ring.mean() + (ring - ring.mean()) * sides.sum() / own


def separated_outline(grey: NDArray, xyxy: NDArray, flatten: Flatten | None) -> NDArray | None:
    """Returns (n, 2) points in a float32 picture, or None if its pixels show no such object."""
    sides = xyxy[2:] - xyxy[:2]
    crop, window = crop_around(grey, xyxy, 3 + 0.15 * sides.max(), flatten)
    if sides.min() < 1 or min(crop.shape) < 3:
        return None
    corner = [window[1].start, window[0].start]
    box, zoom = xyxy - corner * 2, min(max(_WORKING_SIDE / sides.max(), 3 / min(crop.shape)), 3)
    resized = images.rescaled(crop, zoom)
    blob = blob_in(resized, box * zoom)
    most_clutter = np.interp(blob.support, _SUPPORTS, _MOST_CLUTTER)
    if most_clutter and (wire := wire_in(crop, resized, zoom, box)) and wire.clutter < most_clutter:
        ring = wire.outline
    elif blob.support >= _LEAST_SUPPORT:
        ring = _scaled_to(blob.outline / zoom, box)
    else:
        return None
    return np.c_[ring.real, ring.imag] + corner
