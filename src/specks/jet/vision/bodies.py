"""Matches a detector's findings with the outlines of the dark bodies that they lie on."""

from collections import defaultdict
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.detections import Detections
from specks.jet.vision.axis import Axis
from specks.jet.vision.reading import SATELLITE, STICK_TOGETHER, TRAILING_TAIL
from specks.measurement.silhouettes import Backlit, Silhouettes, trace

SATELLITE_SHARE = 0.6  # A satellite is under this share of the main drops' diameter.
# Liquid stops at least this share of the light. Anything paler is a stain, unless it forms a train.
LEAST_INK, _LEAST_INK_OF_A_TRAIN = 0.3, 0.1
SOLID = 0.6  # A body paler than this share of the ink is a stain, or smaller than its blur.
NO_BODY = -1


def weighted_median(values: NDArray, weights: NDArray) -> float:
    order = values.argsort()
    totals = weights[order].cumsum()
    return float(values[order[totals.searchsorted(totals[-1] / 2)]])


def main_diameter(diameters: NDArray) -> float:
    """Returns the median diameter by volume, so that many satellites cannot outvote the drops."""
    return weighted_median(diameters, diameters**3)


def usual_size(found: Detections) -> float:
    """Estimates the main drops' diameter from their boxes."""
    sides = boxes.sides(found.xyxy).min(1)
    is_main = found.labels != SATELLITE
    return main_diameter(sides[is_main] if is_main.any() else sides)


def _owners(found: Detections, bodies: Silhouettes) -> NDArray:
    centres = boxes.centres(found.xyxy).astype(np.float32)
    distance, nearest = cv2.batchDistance(centres, bodies.points[::3].copy(), cv2.CV_32F, K=1)
    reach = 0.6 * boxes.sides(found.xyxy).max(1) + 1
    owners = np.where(distance[:, 0] < reach, bodies.owner[3 * nearest[:, 0].astype(int)], NO_BODY)
    for row, label in enumerate(found.labels):
        if label == TRAILING_TAIL:  # a faint tail falls into pieces, and the head is the largest
            shared = boxes.intersection(found.xyxy[row], bodies.xyxy)
            shared *= shared > 0.5 * boxes.area(bodies.xyxy)
            if shared.max() > 0.2 * boxes.sides(found.xyxy[row]).min() ** 2:
                owners[row] = shared.argmax()
    return owners


class MatchedBodies:
    """`ink` is the share of light that a drop stops. `is_main` and `owners` go by finding."""

    def __init__(
        self, scene: Backlit, ink: float, bodies: Silhouettes, found: Detections, is_main: NDArray
    ) -> None:
        self.scene, self.ink, self.bodies, self.found = scene, ink, bodies, found
        self.size, self.labels = scene.size, found.labels
        self.owners = _owners(found, bodies)
        self.is_main = is_main & (self.owners != NO_BODY)
        self.findings: dict[int, list[int]] = defaultdict(list)  # by body
        for finding, body in enumerate(self.owners.tolist()):
            self.findings[body].append(finding)

    def is_in_the_light(self, body: int) -> bool:
        return bool(self.scene.is_in_the_light(self.bodies.xyxy[body, None])[0])

    def jet(self, axis: Axis) -> int | None:
        """Returns the body that is the jet, if any. A drop that the frame's edge cuts is no jet."""
        if (body := axis.root) is None or self.bodies.darkness[body] < 0.5 * self.ink:
            return None
        length = (axis.last[body] - axis.origin) / self.size
        labels = {self.labels[finding] for finding in self.findings.get(body, ())}
        if not labels and length < 2.5 and not self.is_in_the_light(body):
            return None  # It is the bore of a glass nozzle.
        if axis.nozzle is not None or length > 2.5 or (STICK_TOGETHER in labels and length > 1.3):
            return body
        width = np.ptp(axis.across[self.bodies.owner == body]) / self.size
        return body if not labels and 0.35 < width < min(0.8, length) else None


def match(picture: NDArray, found: Detections) -> MatchedBodies | None:
    """Traces and matches the bodies. Returns None if no finding is a well-lit, dark main drop."""
    scene = Backlit(picture, max(usual_size(found), 4))
    if not (is_lit := scene.is_in_the_light(found.xyxy)).all():
        found = found[is_lit]
    is_main = boxes.sides(found.xyxy).min(1) >= 0.9 * SATELLITE_SHARE * scene.size
    darkness = scene.darkest_in(found.xyxy[is_main])
    if darkness.max(initial=0) < _LEAST_INK_OF_A_TRAIN:
        return None
    is_solid = darkness > SOLID * darkness.max()
    is_main[is_main], ink = is_solid, median(darkness[is_solid].tolist())
    if (bodies := trace(scene, ink)) is None:
        return None
    matched = MatchedBodies(scene, ink, bodies, found, is_main)
    return matched if matched.is_main.any() else None
