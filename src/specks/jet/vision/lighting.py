"""Normalises a frame, so that nothing later depends on its exposure, contrast or polarity."""

from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.sources.depth import ValueRange
from specks.sources.frame import Frame

# A drop is seen above the first contrast, and measured above the second. Both are in sigmas.
VISIBLE, MEASURABLE = 3, 6
_SAMPLE_SIDE = 32


def noise_of(grey: NDArray) -> float:
    """Estimates the noise's sigma from the median step between pixels that are near each other."""
    here, beside = (images.sparse(part, _SAMPLE_SIDE) for part in (grey[:, 2:], grey[:, :-2]))
    steps = np.abs(np.subtract(here, beside, dtype=np.float32)).ravel()
    return _quantile(steps, 0.5)


def _quantile(values: NDArray, share: float) -> float:
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank]) if len(values) else 0


class Levels(NamedTuple):
    """The grey levels of the liquid and the backlight. Bright liquid makes `dark` the higher."""

    dark: float
    light: float
    noise: float

    @classmethod
    def of(cls, grey: NDArray, is_inverted: bool) -> Self:
        extremes = cv2.minMaxLoc(cv2.blur(grey, (3, 3)))[:2]
        sample = images.sparse(grey, _SAMPLE_SIDE).ravel()
        light = _quantile(sample, abs(is_inverted - 0.9))
        return cls(extremes[is_inverted], light, max(noise_of(grey), 1))  # Grey levels are whole.

    @property
    def is_flat(self) -> bool:
        """Nothing stands out from the noise."""
        return abs(self.light - self.dark) < VISIBLE * self.noise

    def mapped(self, grey: NDArray, dark: float, light: float, depth: int) -> NDArray:
        """Maps the two levels to `dark` and `light`, in a picture of this OpenCV depth."""
        gain = (light - dark) / (self.light - self.dark)
        return cv2.addWeighted(grey, gain, grey, 0, dark - gain * self.dark, dtype=depth)

    def normalised(self, grey: NDArray, gamma: float = 1) -> NDArray:
        """Returns float32 with dark liquid on a light of 1.

        Shadows are measured as ratios, so a floor keeps dim parts of the view from swelling them.
        """
        if gamma != 1:
            linear = self._replace(dark=self.dark ** (1 / gamma), light=self.light ** (1 / gamma))
            return linear.normalised(cv2.pow(grey.astype(np.float32), 1 / gamma))
        return self.mapped(grey, 0.12, 1, cv2.CV_32F)


def has_picture(frame: Frame, grey: NDArray) -> bool:
    """Returns False for a uniform, dark or glaring frame, as the camera or strobe has failed."""
    least, most = cv2.minMaxLoc(grey)[:2]
    white, light = ValueRange.of(frame, False).white, Levels.of(grey, False).light
    return bool(least < most and 0.08 * white < light and grey.mean() < 0.98 * white)
