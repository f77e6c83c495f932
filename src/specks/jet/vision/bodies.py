"""Matches a detector's findings with the outlines of the dark bodies that they lie on."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from statistics import median

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.detections import Detections
from specks.jet.vision.reading import SATELLITE
from specks.measurement.silhouettes import Backlit, Silhouettes, as_places, trace

SATELLITE_SHARE = 0.6  # A satellite is under this share of the main drops' diameter.
SOLID = 0.6  # A body paler than this share of the ink is a stain, or smaller than its blur.
SHARP = 0.8  # A body paler than this share of the ink is out of focus.
NO_BODY = -1


def weighted_median(values: Sequence[float], weights: Sequence[float]) -> float:
    ordered, shares = zip(*sorted(zip(values, weights, strict=True)), strict=True)
    half = sum(shares) / 2
    return next(v for v, total in zip(ordered, accumulate(shares), strict=True) if total >= half)


def main_diameter(diameters: Sequence[float]) -> float:
    """Returns the median diameter by volume, so that many satellites cannot outvote the drops."""
    return weighted_median(diameters, [diameter**3 for diameter in diameters])


def usual_size(found: Detections) -> float:
    """Estimates the main drops' diameter from their boxes."""
    sides = boxes.sides(found.xyxy).min(1)
    is_main = found.labels != SATELLITE
    return main_diameter((sides[is_main] if is_main.any() else sides).tolist())


class MatchedBodies:
    """`ink` is the share of light that a drop stops. `is_main` and `owners` go by finding."""

    def __init__(
        self, scene: Backlit, ink: float, bodies: Silhouettes, found: Detections, is_main: NDArray
    ) -> None:
        self.scene, self.ink, self.bodies, self.found = scene, ink, bodies, found
        self.size, self.labels = scene.size, found.labels.tolist()
        self.confidences = found.confidence.tolist()
        self.centres = as_places(boxes.centres(found.xyxy))
        self.is_solid = bodies.darkness > SOLID * ink
        # This is the share of each body's box that lies in each finding's.
        shared = boxes.intersection(found.xyxy[:, None], np.asfortranarray(bodies.xyxy))
        self.covered = shared / np.maximum(boxes.area(bodies.xyxy), 1)
        self.owners = self._owners(shared * (self.covered > 0.5))
        self.is_main = is_main & (self.owners != NO_BODY)
        self.findings: dict[int, list[int]] = defaultdict(list)  # by body
        for finding, body in enumerate(self.owners.tolist()):
            self.findings[body].append(finding)

    def _owners(self, inside: NDArray) -> NDArray:
        """A finding belongs to the largest body in its box, or else to the one that it lies on."""
        owners, sides = inside.argmax(1), boxes.sides(self.found.xyxy)
        for finding in np.flatnonzero(inside.max(1) <= (sides.min(1) / 2) ** 2).tolist():
            distances = np.abs(as_places(self.bodies.points) - self.centres[finding])
            is_near = distances[nearest := distances.argmin()] < sides[finding].max() / 2 + 2
            owners[finding] = self.bodies.owner[nearest] if is_near else NO_BODY
        return owners

    def is_in_the_light(self, body: int) -> bool:
        return bool(self.scene.is_in_the_light(self.bodies.xyxy[body, None])[0])


def main_drops(scene: Backlit, found: Detections) -> tuple[NDArray, float]:
    """Returns which findings are main drops, and their ink."""
    is_main = boxes.sides(found.xyxy).min(1) >= SATELLITE_SHARE * scene.size
    darkness = scene.darkest_in(found.xyxy[is_main])
    is_main[is_main] = is_solid = darkness > SOLID * darkness.max(initial=0)
    return is_main, median(darkness[is_solid].tolist() or [0])


def match(scene: Backlit, found: Detections, is_main: NDArray, ink: float) -> MatchedBodies | None:
    """Traces and matches the bodies. Returns None if no main drop has an outline."""
    if (bodies := trace(scene, ink)) is None:
        return None
    matched = MatchedBodies(scene, ink, bodies, found, is_main)
    return matched if matched.is_main.any() else None
