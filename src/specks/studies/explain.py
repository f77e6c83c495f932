"""What drove a detection: the confidence that it loses as each patch around it is hidden.

This needs only the model file, so it explains every detector, as deployed.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.detections import Detections
from specks.drawing import class_colour, outline
from specks.evaluation.stops import surest_on
from specks.progress import reported
from specks.runtime import tiles
from specks.runtime.card import Tiling
from specks.runtime.detector import Detector
from specks.sources.frame import Frame

_STEPS = 11  # patches across, and down
_REACH, _PATCH = 0.8, 0.55  # from the box's centre to the last patch's, and its side, in box sides
_LEAST_SIDE = 12  # of a box at working scale, or a patch would hide nothing
_FAINT = 0.01
_RIM_PX = 2


@dataclass(frozen=True, eq=False)
class Explanation:
    found: Detections
    heat: NDArray  # (H, W): the mean loss of confidence when a patch over this pixel is hidden
    hottest: NDArray  # (n, 4): for each detection, the patch that cost it most
    lost: NDArray  # (n,): and how much


def _patches(xyxy: NDArray, width: int, height: int) -> NDArray:
    """(boxes, patches, 4), in whole pixels."""
    sides = boxes.sides(xyxy)
    sides = np.maximum(sides, np.maximum(sides.max(1, keepdims=True) / 2, _LEAST_SIDE))[:, None]
    steps = np.linspace(-_REACH, _REACH, _STEPS)
    centres = boxes.centres(xyxy)[:, None] + sides * np.dstack(np.meshgrid(steps, steps)).reshape(
        -1, 2
    )
    patches = np.dstack([centres - _PATCH * sides / 2, centres + _PATCH * sides / 2])
    return boxes.clip(patches.round().astype(int), width, height)


def _extents(patches: NDArray) -> NDArray:
    return np.c_[patches[:, 0, :2], patches[:, -1, 2:]]


def _windows(patches: NDArray, width: int, height: int, tiling: Tiling) -> dict[tuple, list[int]]:
    """The least of the frame in which the boxes are found as in the whole, with their rows."""
    if tiling.pyramid_levels > 1:  # The coarsest level sees furthest.
        factor = 2 ** (tiling.pyramid_levels - 1)
        wider = {name: factor * getattr(tiling, name) for name in ("margin", "multiple")}
        tiling = tiling.model_copy(update=wider | {"tile_wh": (2**30, 2**30)})
    by_tile, by_reach = defaultdict(list), defaultdict(list)
    for row, extent in enumerate(_extents(patches)):
        x, y = boxes.centres(extent)
        tile = next(
            (across.start, down.start, across.stop, down.stop)
            for across, down in tiles.layout(width, height, tiling)
            if x <= across.core_stop and y <= down.core_stop
        )
        by_tile[tile].append(row)
        reach = extent + tiling.margin * np.array([-1, -1, 1, 1])
        reach = np.r_[reach[:2] // tiling.multiple, -(-reach[2:] // tiling.multiple)]
        by_reach[tuple(boxes.clip(reach * tiling.multiple, width, height))].append(row)
    if tiling.exact or not tiling.margin:  # the network pools over its whole input
        return by_tile
    return min(by_reach, by_tile, key=lambda windows: boxes.area(np.array(list(windows))).sum())


def _confidence(detector: Detector, pixels: NDArray, wanted: Detections) -> NDArray:
    found = detector.find(pixels, pixels.shape[1], pixels.shape[0], _FAINT)
    confidence = np.zeros(len(wanted))
    for class_id in np.unique(wanted.class_id):
        own = wanted.class_id == class_id
        confidence[own] = surest_on(wanted.xyxy[own], found[found.class_id == class_id], 0.3)[0]
    return confidence


def _apart(extents: NDArray) -> Iterator[list[int]]:
    """The rows, in groups whose extents do not touch."""
    left = list(range(len(extents)))
    while left:
        group: list[int] = []
        for row in left:
            if not boxes.intersection(extents[row], extents[group]).any():
                group.append(row)
        left = [row for row in left if row not in group]
        yield group


def _paint_out(pixels: NDArray, patch: NDArray) -> None:
    """The patch gets what its surroundings suggest."""
    x1, y1, x2, y2 = patch
    left, top = max(x1 - _RIM_PX, 0), max(y1 - _RIM_PX, 0)
    part = np.atleast_3d(pixels)[top : y2 + _RIM_PX, left : x2 + _RIM_PX]
    mask = np.zeros(part.shape[:2], np.uint8)
    mask[y1 - top : y2 - top, x1 - left : x2 - left] = 1
    for plane in part.transpose(2, 0, 1):  # OpenCV takes deep pixels only one channel at a time
        plane[:] = cv2.inpaint(plane.copy(), mask, _RIM_PX, cv2.INPAINT_NS)


def _losses(detector: Detector, pixels: NDArray, wanted: Detections, patches: NDArray) -> NDArray:
    """(boxes, patches). One pass hides a patch of each box in a group.

    Any one colour would look like a defect somewhere. So a patch is painted out from its rim, which
    removes what lies within it, and also flattened to its own mean, which removes edges through it.
    """
    extents = _extents(patches)
    whole, losses = _confidence(detector, pixels, wanted), np.zeros(patches.shape[:2])
    passes = list(product(_apart(extents), range(patches.shape[1]), (False, True)))
    for rows, patch, is_flat in reported(passes, len(passes), "hiding patches"):
        hidden = pixels.copy()
        for row in rows:
            x1, y1, x2, y2 = patches[row, patch]
            if x1 == x2 or y1 == y2:  # it lies outside the frame
                continue
            if is_flat:
                hidden[y1:y2, x1:x2] = hidden[y1:y2, x1:x2].mean((0, 1))
            else:
                _paint_out(hidden, patches[row, patch])
        losses[rows, patch] += (whole[rows] - _confidence(detector, hidden, wanted[rows])) / 2
    return losses


def _heat(patches: NDArray, losses: NDArray, shape: tuple[int, ...]) -> NDArray:
    heat = np.zeros(shape, np.float32)
    for own, lost, (left, top, right, bottom) in zip(
        patches, losses, _extents(patches), strict=True
    ):
        total, count = np.zeros((2, bottom - top, right - left), np.float32)
        for (x1, y1, x2, y2), amount in zip(own - (left, top) * 2, lost, strict=True):
            total[y1:y2, x1:x2] += amount
            count[y1:y2, x1:x2] += 1
        part = heat[top:bottom, left:right]
        np.maximum(part, total / np.maximum(count, 1), out=part)
    return heat


def explain(
    detector: Detector, frame: Frame, found: Detections, bits: int | None = None
) -> Explanation:
    """`found` holds the detections to explain, of those that `detector` made in `frame`."""
    card, prepared = detector.card, detector.prepare(frame, bits)
    scale, (height, width) = (
        card.preparation.scale_for(frame.width, frame.height),
        prepared.shape[:2],
    )
    as_it_is = card.preparation.model_copy(update={"scale": 1, "long_side": None})
    unscaled = Detector(card.model_copy(update={"preparation": as_it_is}), detector.network)
    patches = _patches(found.xyxy * scale, width, height)
    losses = np.zeros(patches.shape[:2])
    for (x1, y1, x2, y2), rows in _windows(patches, width, height, card.tiling).items():
        window, corner = prepared[y1:y2, x1:x2], (x1, y1) * 2
        wanted = replace(found[rows], xyxy=found.xyxy[rows] * scale - corner)
        inside = boxes.clip(patches[rows] - corner, window.shape[1], window.shape[0])
        losses[rows] = _losses(unscaled, window, wanted, inside)
    heat = cv2.resize(_heat(patches, losses, (height, width)), (frame.width, frame.height))
    hottest = patches[np.arange(len(found)), losses.argmax(1)] / scale
    return Explanation(found, heat, hottest, losses.max(1))


def heat_picture(pixels: NDArray, explanation: Explanation, *, close_up: bool = False) -> NDArray:
    """The frame in grey, and red to yellow where it matters. A close-up is shown plain too."""
    plain, xyxy = images.viewable(pixels), explanation.found.xyxy
    heat = explanation.heat / max(explanation.heat.max(), 1e-6)
    if close_up:
        margin = boxes.sides(xyxy).max() * np.array([-1, -1, 1, 1])
        extent = np.r_[xyxy[:, :2].min(0), xyxy[:, 2:].max(0)] + margin
        x1, y1, x2, y2 = boxes.clip(extent, *heat.shape[::-1]).astype(int)
        zoom = max(600 // max(x2 - x1, y2 - y1), 1)
        plain, heat = (
            cv2.resize(own[y1:y2, x1:x2], None, fx=zoom, fy=zoom) for own in (plain, heat)
        )
        xyxy = (xyxy - (x1, y1) * 2) * zoom
    grey = images.with_channels(images.with_channels(plain, 1), 3)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_AUTUMN)[..., ::-1]
    share = np.minimum(1.5 * heat, 0.75, dtype=np.float32)
    canvas = cv2.blendLinear(colours, grey, share, 1 - share)
    for box, class_id in zip(xyxy, explanation.found.class_id.tolist(), strict=True):
        outline(canvas, box, class_colour(class_id))
    return np.hstack([plain, canvas]) if close_up else canvas
