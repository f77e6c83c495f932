"""Splits the bodies into pieces that are one drop each."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.jet.vision.bodies import SATELLITE_SHARE, SHARP
from specks.jet.vision.layout import ON_LINE, Axis, Layout
from specks.jet.vision.reading import TRAILING_TAIL
from specks.measurement.revolution import Rows

ROUND = 1.3  # A ball is at most this many widths long.


class Piece(NamedTuple):
    body: int
    start: int
    stop: int
    finding: int | None  # None if the detector missed it
    is_part: bool = False
    has_lost_tail: bool = False


def apart(xyxy: NDArray, rows: list[int]) -> list[int]:
    """Returns `rows` without the boxes that mostly overlap an earlier one."""
    if len(rows) < 2:
        return rows
    own = xyxy[rows]
    areas, shared = boxes.area(own), boxes.intersection(own[:, None], own)
    overlaps, kept = (2 * shared > np.minimum(areas[:, None], areas)).tolist(), list[int]()
    for row, others in enumerate(overlaps):
        if not any(others[earlier] for earlier in kept):
            kept.append(row)
    return [rows[row] for row in kept]


def _distinct(layout: Layout, findings: list[int], is_jet: bool) -> list[int]:
    """Returns those findings on one body that are separate drops."""
    matched = layout.matched
    mains = [finding for finding in findings if matched.is_main[finding]]
    # A bead that hangs on a drop or a jet is no satellite yet.
    return apart(matched.found.xyxy, mains) if mains or is_jet else findings[:1]


def _split(layout: Layout, rows: Rows, body: int, findings: list[int], is_jet: bool) -> list[Piece]:
    """Splits a body of joined drops at the necks between them."""
    start, stop = int(rows.start[body]), int(rows.stop[body])
    along = layout.turned(layout.matched.centres[findings]).real + (start - rows.along[start])
    ordered = sorted(zip(along.tolist(), findings, strict=True))
    middles = [int(min(max(middle, start), stop - 2)) for middle, _ in ordered]
    spans = pairwise([max(middles[0] - round(ROUND * layout.size), start), *middles])
    necks = [low + int(rows.width[low : high + 1].argmin()) for low, high in spans]
    starts = [necks[0] if is_jet else start, *necks[1:]]
    stops = [*(neck + 1 for neck in necks[1:]), stop]
    return [
        Piece(body, low, high, finding, is_part=True)
        for low, high, (_, finding) in zip(starts, stops, ordered, strict=True)
        if high - low > 2
    ]


def _is_missed_drop(layout: Layout, axis: Axis, body: int) -> bool:
    """Tells whether a dark body that the detector missed lies on a jet or in a tail's box."""
    matched = layout.matched
    if layout.first[body] < axis.origin + ON_LINE * layout.size or matched.bodies.is_cut[body]:
        return False
    if matched.covered[:, body].max() > ON_LINE:
        finding = int(matched.covered[:, body].argmax())
        return matched.labels[finding] == TRAILING_TAIL and _is_round(
            layout, matched.owners[finding]
        )
    is_train = axis.drops + (axis.jet is not None) > 1
    is_behind_drop = axis.nozzle is not None and layout.last[body] < axis.start.real
    return (
        (is_train or is_behind_drop) and layout.is_on_line[body] and matched.is_in_the_light(body)
    )


def _count_wide(layout: Layout, rows: Rows, parts: list[Piece]) -> int:
    """Counts the parts that are as wide as a drop. The detector may take a tail for one."""
    least = SATELLITE_SHARE * layout.size
    return sum(rows.width[part.start : part.stop].max() > least for part in parts)


def _is_round(layout: Layout, body: int) -> bool:
    return bool(layout.last[body] - layout.first[body] < ROUND * layout.size)


def pieces_of(layout: Layout, rows: Rows) -> list[Piece]:
    matched, starts, stops = layout.matched, rows.start.tolist(), rows.stop.tolist()
    is_sharp, pieces = matched.bodies.darkness > SHARP * matched.ink, []
    # A tail has pinched off if its box holds a second sharp body.
    is_split = (np.count_nonzero(matched.covered[:, is_sharp] > ON_LINE, 1) > 1).tolist()
    for body, (number, last) in enumerate(
        zip(layout.axis_of.tolist(), layout.last.tolist(), strict=True)
    ):
        axis, findings = layout.axes[number], matched.findings.get(body, [])
        if axis.nozzle is not None and last < axis.nozzle + 2:
            continue
        if (is_jet := body == axis.jet) or len(findings) > 1:
            findings = _distinct(layout, findings, is_jet)
        has_parts = len(findings) > 1 or (findings and is_jet)
        parts = _split(layout, rows, body, findings, is_jet) if has_parts else []
        if is_jet or _count_wide(layout, rows, parts) > 1:
            pieces += parts
        elif findings:
            found = findings[0]
            pieces.append(Piece(body, starts[body], stops[body], found, False, is_split[found]))
        elif is_sharp[body] and _is_missed_drop(layout, axis, body):
            pieces.append(Piece(body, starts[body], stops[body], None))
    return pieces
