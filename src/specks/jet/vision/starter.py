"""Runs the starter model on any rig, by showing it dark drops at the size it was trained on."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.detections import Detections
from specks.jet.vision.bodies import weighted_median
from specks.jet.vision.lighting import Levels
from specks.jet.vision.reading import SATELLITE
from specks.runtime.detector import Detector

STARTER = Path(__file__).with_name("starter.onnx")
LEAST_MAIN_PX = 7
# The model is shown main drops at half their size, but within these. Larger shows more satellites.
_WORKING_PX, _MOST_WORKING_PX = 16, 22
_MOST_WORKING_PIXELS = 8_000_000
_CONFIDENCE = 0.28
_TRAINED_LIGHT = 200
_SPECK_SHARE = 1 / 5  # Scales for drops under this share of the best one so far are skipped.
_MOST_CHECKED = 24  # findings at one scale


class Guess(NamedTuple):
    weight: float
    diameter: float
    is_inverted: bool


def scale_for(drop_px: float, size: tuple[int, int]) -> float:
    scale = min(max(drop_px / 2, _WORKING_PX), _MOST_WORKING_PX) / max(drop_px, LEAST_MAIN_PX)
    if math.isclose(halved := 2 ** round(math.log2(scale)), scale, rel_tol=0.13):
        scale = halved  # Halving is the fastest way to resize.
    return max(min(scale, math.sqrt(_MOST_WORKING_PIXELS / math.prod(size))), 4 / min(size))


def _shown(grey: NDArray, levels: Levels) -> NDArray:
    return levels.mapped(grey, 0, _TRAINED_LIGHT, cv2.CV_8U)


def _find(detector: Detector, shown: NDArray) -> Detections:
    return detector.find(shown, shown.shape[1], shown.shape[0], _CONFIDENCE)


def detect(detector: Detector, reduced: NDArray, levels: Levels, scale: float) -> Detections:
    """Finds the drops in a frame that was `reduced` by `scale`, in pixels of the whole frame."""
    found = _find(detector, _shown(reduced, levels))
    return replace(found, xyxy=found.xyxy / scale)


def _head(picture: NDArray, xyxy: NDArray) -> tuple[float, float] | None:
    """Measures the diameter and contrast of the dark disc in a box, if it is free or has one neck.

    At a wrong scale the detector takes nozzles, stretches of jet and whole trains for drops.
    """
    margin = 2 + 0.3 * min(xyxy[2:] - xyxy[:2])
    x1, y1, x2, y2 = np.maximum(xyxy + margin * np.array([-1, -1, 1, 1]), 0).round().astype(int)
    patch = cv2.blur(picture[y1:y2, x1:x2].astype(np.float32), (2, 2))
    values = np.sort(patch, axis=None)
    dark, light = values[len(values) // 32], values[len(values) * 3 // 4]
    wet = (patch < (dark + light) / 2).astype(np.uint8)
    outlines = cv2.findContours(wet, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        return None
    body = cv2.drawContours(np.zeros_like(wet), [max(outlines, key=cv2.contourArea)], 0, 1, -1)
    inner = cv2.distanceTransform(np.pad(body, 1), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    diameter = 2 * float(inner.max())
    held = int(body.sum()) - int(body[1:-1, 1:-1].sum())
    return (diameter, float(light - dark)) if held < 0.7 * diameter else None


def _heads(detector: Detector, grey: NDArray, level: int) -> Iterator[Guess]:
    for is_inverted in (False, True):
        if (levels := Levels.of(grey, is_inverted)).is_flat:
            continue
        found = _find(detector, picture := _shown(grey, levels))
        if level:
            found = found[found.labels != SATELLITE]
        for xyxy, confidence in zip(found.xyxy[:_MOST_CHECKED], found.confidence, strict=False):
            # A small drop is judged on the next finer frame.
            if (head := _head(picture, xyxy)) and (head[0] >= _WORKING_PX / 2 or not level):
                diameter, contrast = head[0] * 2**level, head[1] * (levels.light - levels.dark)
                yield Guess(float(confidence) * (diameter * contrast) ** 2, diameter, is_inverted)


def guesses(detector: Detector, grey: NDArray, least_px: float = 0) -> list[Guess]:
    """Estimates the main drops' size for dark and for bright liquid. The likelier comes first."""
    pyramid = [grey]
    while min(pyramid[-1].shape) >= 2 * _WORKING_PX:
        pyramid.append(images.rescaled(pyramid[-1], 0.5))
    heads: list[Guess] = []
    for level in reversed(range(len(pyramid))):
        speck_px = _SPECK_SHARE * max(heads).diameter if heads else 0
        if _WORKING_PX * 2**level < max(speck_px, least_px / math.sqrt(2)):
            break
        heads += (h for h in _heads(detector, pyramid[level], level) if h.diameter > least_px)
    pooled = []
    for is_inverted in {head.is_inverted for head in heads}:
        weights, diameters, _ = zip(
            *(h for h in heads if h.is_inverted == is_inverted), strict=True
        )
        pooled.append(Guess(sum(weights), weighted_median(diameters, weights), is_inverted))
    # A much weaker guess is dropped: with the contrast inverted, glints look like a train of drops.
    return [
        guess for guess in sorted(pooled, reverse=True) if 4 * guess.weight > max(pooled).weight
    ]
