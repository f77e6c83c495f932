"""Finds and measures the nozzles, by looking upstream from the drops."""

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.measurement.silhouettes import Backlit, sampled

# The light is sampled this many drop diameters to each side of a jet, which only a nozzle covers.
BESIDE = np.array([-0.56, 0.56])


def faces(beside: NDArray, size: float, ink: float) -> list[float | None]:
    """Finds how far behind its drop each nozzle's face lies, or None if that is out of view.

    `beside` is the light beside each jet, in shape (jets, pixels upstream of the first drop).
    A face is the nearest step into a shadow over a drop long, and half as deep as the ink's.
    """
    length, passed = round(size), 1 - ink / 2
    reach = max(length // 4, 2)
    beside = cv2.GaussianBlur(beside, (reach | 1, 1), 0)  # Noise falls faster than a soft edge.
    brightest = cv2.dilate(beside, np.ones((1, length), np.uint8), anchor=(length - 1, 0))
    is_step = (beside < passed * brightest)[:, 3 * reach :]
    found: list[float | None] = [None] * len(beside)
    for jet in np.flatnonzero(is_step.any(1)).tolist():
        light, step = beside[jet], int(is_step[jet].argmax()) + 3 * reach
        falls, near = light[:-1] - light[1:], max(step - length, reach)
        face = near + int(falls[near : step + 2 * reach].argmax())
        behind = np.sort(light[face + 1 : face + 2 * length])
        if behind[len(behind) // 2] < passed * light[: face + 1].max():  # Else it is a stain.
            edge = np.maximum(falls[face - 2 : face + 3], 0)
            found[jet] = face - 1.5 + float(edge @ np.arange(len(edge)) / edge.sum())
    return found


def outer_width(scene: Backlit, face: complex, forward: complex) -> float | None:
    """Measures a nozzle's outer width just behind its face, if both sides are in view."""
    reach = max(scene.picture.shape)
    across = face + 1j * forward * np.arange(-reach, reach + 1)[:, None]
    behind, ahead = (
        cv2.blur(sampled(scene.picture, across + shift * forward), (1, 3))
        for shift in (-3, scene.size)
    )
    # The reference light is taken from beside the jet, since the jet darkens the middle.
    passed = (behind / cv2.dilate(ahead, np.ones((2 * round(scene.size) + 1, 1))))[:, 0]
    level = (1 + float(passed[reach - 2 : reach + 3].mean())) / 2
    sides = []
    for side in (passed[reach:], passed[reach::-1]):
        if not (edge := int((side > level).argmax())):
            return None
        sides.append(edge - (side[edge] - level) / (side[edge] - side[edge - 1]))
    return float(sum(sides))
