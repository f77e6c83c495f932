"""Proposes circles at the places that many edges face from one distance."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

_PAD = 12  # keeps the far side of the picture out of the widest ring
_LEAST_RESPONSE = 0.2
_NEIGHBOURS = np.ones((5, 5), np.uint8)


def _orientations(dx: NDArray, dy: NDArray) -> list[NDArray]:
    """Turns each edge into a unit vector at twice its angle, so that a rim's two sides add up."""
    power, cos = dx * dx, dy * dy
    power += cos
    sample = np.sort(power[::7, ::7], None)
    weak, strong = sample[len(sample) // 5], sample[len(sample) * 99 // 100]
    # This works in place, because fresh memory costs more than the arithmetic.
    cv2.scaleAdd(cos, -2, power, cos)
    power += 6 * weak + 0.004 * strong + 1e-12
    cos /= power
    cv2.divide(dx, power, power, 2)
    power *= dy
    return [cv2.pyrDown(cos), cv2.pyrDown(power)]


@lru_cache(64)
def _ring_spectra(height: int, width: int, radius: float) -> list[NDArray]:
    steps = np.arange(-_PAD, _PAD + 1)
    place = steps + 1j * steps[:, None]
    ring = np.exp(-(((abs(place) - radius) / (0.5 + 0.05 * radius)) ** 2))
    ring = ring / ring.sum() * np.exp(2j * np.angle(place))
    spectra = []
    for part in (ring.real, ring.imag):
        kernel = np.zeros((height, width), np.float32)
        kernel[np.ix_(steps, steps)] = part
        # The ring is symmetric, so its spectrum is real: a plain factor for each packed number.
        spectra.append(cv2.mulSpectrums(np.ones_like(kernel), cv2.dft(kernel), 0))
    return spectra


def likely_circles(dx: NDArray, dy: NDArray, radii: NDArray) -> NDArray:
    """Returns rows of x, y and radius from a picture's gradients. `radii` are 6 to 20 pixels."""
    fields = _orientations(dx, dy)
    height, width = fields[0].shape
    rows, columns = (cv2.getOptimalDFTSize(side + _PAD + 1) for side in (height, width))
    margins = 0, rows - height, 0, columns - width
    spectra = [cv2.dft(cv2.copyMakeBorder(f, *margins, cv2.BORDER_CONSTANT)) for f in fields]
    responses, best = [], np.zeros((height, width), np.float32)
    for radius in radii.tolist():
        cos, sin = _ring_spectra(rows, columns, radius / 2)
        product = cv2.accumulateProduct(spectra[1], sin, spectra[0] * cos)
        response = cv2.idft(product, product, cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
        responses.append(response[:height, :width])
        np.maximum(best, responses[-1], out=best)
    is_peak = (best >= cv2.dilate(best, _NEIGHBOURS)) & (best > _LEAST_RESPONSE)
    y, x = np.divmod(np.flatnonzero(is_peak), width)
    fitting = np.argmax([response[y, x] for response in responses], 0)
    return np.column_stack([2 * x, 2 * y, radii[fitting]]).astype(np.float32)
