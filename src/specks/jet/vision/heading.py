"""Decides which way a jet runs."""

import math
from statistics import median

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.jet.vision.axis import Axis, heading_of, line_through
from specks.jet.vision.bodies import SOLID, MatchedBodies
from specks.jet.vision.reading import DIRECTIONS, TRAILING_TAIL, Direction

# These are the scores for each sign of a heading. A jet adds its length in drops, up to four.
_NOZZLE, _TAILS, _JET, _CERTAIN = 1, 1.6, 3, 6


def _possible(matched: MatchedBodies, centres: NDArray, known: Direction | None) -> list[float]:
    """Lists candidate headings: along a train, along a slanted jet or tail, or else all four."""
    bodies, size = matched.bodies, matched.size
    if np.ptp(centres, axis=0).max() > size:
        line = line_through(centres)
        return [line, line + math.pi]
    lengths = boxes.sides(bodies.xyxy).max(1) * (bodies.darkness > SOLID * matched.ink)
    if lengths[longest := int(lengths.argmax())] > 2 * size:
        outline = bodies.points[bodies.owner == longest]
        x, y = cv2.fitLine(outline, cv2.DIST_L2, 0, 0.01, 0.01)[:2, 0]
        miss = (centres[0] - boxes.centres(bodies.xyxy[longest])) @ (-y, x)
        if abs(miss) < size and min(abs(x), abs(y)) > 0.05:
            return [math.atan2(y, x), math.atan2(-y, -x)]
    return [heading_of(name) for name in ((known,) if known else DIRECTIONS)]


def _tails_point_upstream(matched: MatchedBodies, axis: Axis) -> bool:
    leads = []
    for finding in np.flatnonzero(matched.is_main).tolist():
        if matched.labels[finding] == TRAILING_TAIL:
            outline = matched.bodies.owner == (body := matched.owners[finding])
            along, across = axis.along[outline], axis.across[outline]
            widest = (along[across.argmin()] + along[across.argmax()]) / 2
            ahead, behind = axis.last[body] - widest, widest - axis.first[body]
            # This leaves out a ligament that has pinched off, and the head that it has left.
            if 0.7 * matched.size < np.ptp(across) < ahead + behind:
                leads.append((behind - ahead) / matched.size)
    return bool(leads) and median(leads) > 0.3


def _evidence(matched: MatchedBodies, axis: Axis) -> float:
    """Scores the signs that the jet runs this way. A nearer dark body is the likelier nozzle."""
    score = 0.0 if axis.nozzle is None else _NOZZLE + 1 / (2 - axis.nozzle / matched.size)
    if (jet := matched.jet(axis)) is not None:
        return score + _JET + min((axis.last[jet] - axis.origin) / matched.size, 4)
    return score + _TAILS * _tails_point_upstream(matched, axis)


def find_axis(matched: MatchedBodies, known: Direction | None, usual: Direction) -> Axis:
    """Uses the `known` direction if given, and else the `usual` one unless the frame disagrees."""
    centres = boxes.centres(matched.found.xyxy[matched.is_main])
    wanted, scores = heading_of(known or usual), dict[Axis, float]()
    for heading in sorted(_possible(matched, centres, known), key=lambda h: -math.cos(h - wanted)):
        axis = Axis(matched.scene, matched.bodies, matched.ink, centres, heading)
        scores[axis] = _evidence(matched, axis)
        if known or scores[axis] > _CERTAIN:
            return axis
    return max(scores, key=scores.__getitem__)
