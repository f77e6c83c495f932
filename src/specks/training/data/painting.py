"""Paints made-up defects onto training crops, which teaches the detector the class `unknown`.

The defects are as varied as can be, so that the easiest thing to learn is what good frames look
like. They take after CutPaste (Li et al., 2021) and DRAEM (Zavrtanik et al., 2021).
"""

from typing import Annotated, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from specks.settings import StrictModel

Share = Annotated[float, Field(ge=0, le=1)]
# Planning takes these for the defects' width and height, as it takes labels for other classes.
TYPICAL_SIDES = np.array([[8.0], [14], [36], [56], [80]]).repeat(2, 1)
POINTS = 6
_SUBPIXEL_BITS = 4


class PaintingSettings(StrictModel):
    share: Share = 0.8  # of the crops that show no labelled object
    smallest_px: PositiveFloat = 6
    oversized: Share = 0.15  # These defects are larger than their crop, which shows a part.
    curves: Share = 0.3  # The other shapes are blobs.
    hard_edges: Share = 0.3
    least_contrast: PositiveFloat = 0.06  # of white: a fainter change is not a defect
    least_over_grain: PositiveFloat = 2  # the same, in units of the background's own texture
    least_severity: Share = 0.5


class Painted(NamedTuple):
    image: NDArray  # (n,), each defect's crop
    xyxy: NDArray  # (n, 4), around what visibly changed
    severity: NDArray  # (n,), up to 1 for a defect that nobody could overlook
    points: NDArray  # (n, POINTS, 2), at random on what visibly changed


def _shape(side: float, is_curve: bool, rng: np.random.Generator) -> tuple[NDArray, int]:
    """Returns the points of a shape about `side` long, and its stroke, which is 0 for a blob."""
    if is_curve:
        angles = rng.normal(rng.normal(0, 0.12), 0.5, 8).cumsum() * rng.random()
        points = np.exp(1j * angles).cumsum() * side / 7
        points, stroke = points - points[3], round(1.2 * max(side / 5, 1) ** rng.random())
    else:
        corners = int(3 * 8 ** rng.random())
        angles = (np.arange(corners) + rng.uniform(-0.4, 0.4, corners)) * 2 * np.pi / corners
        outline = np.exp(1j * angles) * (1 - 0.6 * rng.random() * rng.random(corners)) * side / 2
        points, stroke = outline.real + 1j * outline.imag * rng.uniform(0.3, 1), 0
    return (points * np.exp(2j * np.pi * rng.random())).view(float).reshape(-1, 2), stroke


def _coverage(
    crop_wh: NDArray, side: float, settings: PaintingSettings, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Places a shape in a crop. Returns a window's corner, and its coverage from 0 to 1."""
    points, stroke = _shape(side, rng.random() < settings.curves, rng)
    centre = crop_wh * rng.uniform(0.08, 0.92, 2)
    points += centre
    is_hard = rng.random() < settings.hard_edges
    blur = 0.3 + 0.6 * rng.random() + 0.1 * min(stroke or side, 30) * rng.random() ** 4
    margin = stroke / 2 + 2 * blur + 2
    low = np.maximum(points.min(0).clip(None, centre) - margin, 0).astype(int)
    high = np.minimum(points.max(0).clip(centre) + margin + 1, crop_wh).astype(int)
    mask = np.zeros((high - low)[::-1], np.uint8)
    path = [((points - low) * 2**_SUBPIXEL_BITS).astype(np.int32)]
    line = cv2.LINE_8 if is_hard else cv2.LINE_AA
    if stroke:
        cv2.polylines(mask, path, False, 255, stroke, line, _SUBPIXEL_BITS)
    else:
        cv2.fillPoly(mask, path, 255, line, _SUBPIXEL_BITS)
    coverage = mask * np.float32(1 / 255)
    return low, coverage if is_hard else cv2.GaussianBlur(coverage, (0, 0), blur)


def _foreign_fill(under: NDArray, rng: np.random.Generator) -> NDArray:
    """Returns a stain, which keeps the texture below it, or an object with its own."""
    height, width, channels = under.shape
    tint = 1 + rng.uniform(-1, 1, channels) * rng.random() ** 2 * (channels > 1)
    if rng.random() < 0.25:
        return under * (tint * 3 ** rng.uniform(-1, 0.7)).astype(np.float32)
    cells = rng.random([1 + int(side ** rng.random()) for side in (height, width)], np.float32)
    texture = 1 + (cv2.resize(cells, (width, height))[..., None] - 0.5) * rng.random() ** 2
    return texture * (tint * rng.random()).astype(np.float32)


def _own_fill(under: NDArray, other: NDArray, rng: np.random.Generator) -> NDArray:
    """Returns a piece of the product from elsewhere, or its colour, as where a track is broken."""
    if rng.random() < 0.4:
        return other
    height, width, channels = under.shape
    colours = other[:: height // 3 + 1, :: width // 3 + 1].reshape(-1, channels)
    return colours[np.abs(colours - under[height // 2, width // 2]).sum(1).argmax()]


def _severity(strength: NDArray, under: NDArray, settings: PaintingSettings) -> float:
    """Rates a change by its contrast and its area. It gives 0 for one that cannot be seen."""
    # The median leaves out edges, beside which a defect is as plain as anywhere.
    steps = np.abs(under[2::2, 2::2, 0] - under[:-2:2, :-2:2, 0]).ravel()
    grain = np.partition(steps, len(steps) // 2)[len(steps) // 2] if len(steps) else 0
    least = max(settings.least_contrast, settings.least_over_grain * grain)
    visible = strength[strength > least]
    # A small change needs more contrast than a large one.
    energy = visible @ visible / (2 * settings.smallest_px * least) ** 2
    if energy < 1 or len(visible) < 1.5 * settings.smallest_px:
        return 0
    return min(settings.least_severity + (1 - settings.least_severity) * np.log10(energy) / 2, 1)


def _paint_one(
    crop: NDArray, other: NDArray, white: int, settings: PaintingSettings, rng: np.random.Generator
) -> tuple[float, ...] | None:
    """Returns a defect's box, severity and points. If it would not show, nothing is painted."""
    crop_wh, longest = np.array(crop.shape[1::-1]), max(crop.shape[:2])
    is_oversized, smallest = rng.random() < settings.oversized, settings.smallest_px
    shortest, most = (longest, 3 * longest) if is_oversized else (smallest, longest)
    side = shortest * (most / shortest) ** rng.random()
    (left, top), coverage = _coverage(crop_wh, side, settings, rng)
    window = np.s_[top : top + coverage.shape[0], left : left + coverage.shape[1]]
    under = crop[window] * np.float32(1 / white)
    # Within one crop, a large piece of the product would look just like the product.
    if is_oversized or rng.random() < 0.55:
        fill = _foreign_fill(under, rng)
    else:
        fill = _own_fill(under, other[window] * np.float32(1 / white), rng)
    change = (fill.clip(0, 1) - under) * coverage[..., None]
    strength = np.abs(change).transpose(2, 0, 1).copy().max(0)
    if not (severity := _severity(strength, under, settings)):
        return None
    crop[window] = (under + change) * white + 0.5
    shown = cv2.findNonZero((strength > strength.max() / 3).view(np.uint8)).reshape(-1, 2)
    x, y, width, height = cv2.boundingRect(shown)
    points = shown[rng.integers(len(shown), size=POINTS)] + (left + 0.5, top + 0.5)
    return left + x, top + y, left + x + width, top + y + height, severity, *points.ravel()


def paint(
    crops: NDArray, free: NDArray, white: int, settings: PaintingSettings, rng: np.random.Generator
) -> Painted:
    """Paints one defect each, in place, on some of the crops whose rows are in `free`.

    The crops are (B, H, W) or (B, H, W, C), of whole numbers up to `white`.
    """
    crops = crops if crops.ndim == 4 else crops[..., None]
    originals, found = crops.copy(), []
    for row in free[rng.random(len(free)) < settings.share].tolist():
        other = originals[rng.integers(len(crops))]
        if defect := _paint_one(crops[row], other, white, settings, rng):
            found.append((row, *defect))
    table = np.array(found, float).reshape(-1, 6 + 2 * POINTS)
    points = table[:, 6:].reshape(-1, POINTS, 2)
    return Painted(table[:, 0].astype(int), table[:, 1:5], table[:, 5], points)
