"""Splits the bodies into pieces that are one drop each."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.jet.vision.axis import Axis
from specks.jet.vision.bodies import NO_BODY, MatchedBodies
from specks.jet.vision.reading import TRAILING_TAIL
from specks.measurement.revolution import Rows

SHARP = 0.8  # A body paler than this share of the ink is out of focus.


class Piece(NamedTuple):
    body: int
    start: int
    stop: int
    finding: int | None  # None if the detector missed it
    is_part: bool = False
    has_lost_tail: bool = False


def apart(xyxy: NDArray, rows: list[int]) -> list[int]:
    """Returns `rows` without the boxes that mostly overlap an earlier one."""
    kept: list[int] = []
    for row in rows:
        smaller = np.minimum(boxes.area(xyxy[kept]), boxes.area(xyxy[row]))
        if not (boxes.intersection(xyxy[kept], xyxy[row]) > 0.5 * smaller).any():
            kept.append(row)
    return kept


def _distinct(matched: MatchedBodies, findings: list[int], is_jet: bool) -> list[int]:
    """Returns those findings on one body that are separate drops."""
    mains = [finding for finding in findings if matched.is_main[finding]]
    if is_jet or any(matched.labels[finding] == TRAILING_TAIL for finding in mains):
        findings = mains  # a bead on a ligament is no satellite yet
    elif not mains:
        return findings[:1]
    return apart(matched.found.xyxy, sorted(findings, key=lambda row: not matched.is_main[row]))


def _split(
    matched: MatchedBodies, axis: Axis, rows: Rows, body: int, findings: list[int], is_jet: bool
) -> list[Piece]:
    """Splits a body of joined drops at the necks between them."""
    start, stop = int(rows.start[body]), int(rows.stop[body])
    along = axis.place(boxes.centres(matched.found.xyxy[findings]))[0] - rows.along[start]
    middles = (start + np.sort(along)).clip(start, stop - 2).astype(int).tolist()
    spans = pairwise([max(middles[0] - round(1.2 * matched.size), start), *middles])
    necks = [low + int(rows.width[low : high + 1].argmin()) for low, high in spans]
    starts = [necks[0] if is_jet else start, *necks[1:]]
    stops = [*(neck + 1 for neck in necks[1:]), stop]
    return [
        Piece(body, low, high, findings[row], is_part=True)
        for low, high, row in zip(starts, stops, along.argsort(), strict=True)
        if high - low > 2
    ]


def _unfound(matched: MatchedBodies, axis: Axis, jet: int | None) -> list[int]:
    """Returns the bodies that the detector missed, but that are dark and lie in the train."""
    bodies, xyxy = matched.bodies, matched.bodies.xyxy
    if matched.is_main.sum() + (jet is not None) < 2:
        return []
    is_liquid = axis.is_on_line & (bodies.darkness > SHARP * matched.ink) & ~bodies.is_cut
    is_liquid &= axis.first > axis.origin + 0.3 * matched.size
    return [
        body
        for body in np.flatnonzero(is_liquid).tolist()
        if body != jet
        and body not in matched.findings
        and matched.is_in_the_light(body)
        and boxes.intersection(xyxy[body], matched.found.xyxy).max() < 0.5 * boxes.area(xyxy[body])
    ]


def _pinched_off(matched: MatchedBodies, axis: Axis, finding: int) -> list[int]:
    """Returns the bodies in a tail's box that have separated from the drop's head."""
    if matched.labels[finding] != TRAILING_TAIL:
        return []
    bodies, head = matched.bodies, matched.owners[finding]
    if axis.last[head] - axis.first[head] > 1.3 * matched.size:
        return []
    shared = boxes.intersection(matched.found.xyxy[finding], bodies.xyxy)
    is_inside = (shared > 0.3 * boxes.area(bodies.xyxy)) & (bodies.darkness > SHARP * matched.ink)
    return [
        body
        for body in np.flatnonzero(is_inside).tolist()
        if body != head
        and (body in matched.findings or axis.first[head] - axis.last[body] < 0.15 * matched.size)
    ]


def pieces_of(matched: MatchedBodies, axis: Axis, rows: Rows, jet: int | None) -> list[Piece]:
    starts, stops = rows.start.tolist(), rows.stop.tolist()
    pieces, unfound = [], set(_unfound(matched, axis, jet))
    for body, findings in matched.findings.items():
        if body == NO_BODY or (axis.nozzle is not None and axis.last[body] < axis.nozzle + 2):
            continue
        if len(findings) > 1 or body == jet:
            findings = _distinct(matched, findings, body == jet)
        if len(findings) > 1 or (findings and body == jet):
            pieces += _split(matched, axis, rows, body, findings, body == jet)
        elif findings:
            lost = _pinched_off(matched, axis, findings[0])
            unfound.update(lost)
            pieces.append(Piece(body, starts[body], stops[body], findings[0], False, bool(lost)))
    unfound -= {jet, *matched.findings}
    return pieces + [Piece(body, starts[body], stops[body], None) for body in sorted(unfound)]
