"""From a frame and a detector's boxes to drops and their measurements.

The detector says what is a drop, and whether it has a tail. Outlines give every size, and say
what is attached to the jet and what is small enough to be a satellite.
"""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.detections import Detections
from specks.jet.axis import Axis, direction_of, heading_of, line_through, slope_of, tilt_deg
from specks.jet.reading import (
    BALL,
    DIRECTIONS,
    SATELLITE,
    STICK_TOGETHER,
    TRAILING_TAIL,
    Direction,
    Drop,
    Reading,
)
from specks.measurement.revolution import Rows, sphere_diameter
from specks.measurement.silhouettes import Backlit, Silhouettes, trace

SATELLITE_SHARE = 0.6  # of the main drops' diameter
LEAST_INK = 0.3  # anything paler is a stain
_LEAST_SHADOW = 0.08  # of a satellite that is out of focus
_LEAST_LIGHT = 0.25  # of the brightest: anything darker is the nozzle or its mount
_SHARP = 0.8  # of the ink; a paler body is smaller than its blur


class Piece(NamedTuple):
    """The rows of a body that are one drop."""

    body: int
    start: int
    stop: int
    finding: int | None
    is_part: bool = False


def usual_size(found: Detections) -> float:
    """A first guess at the main drops' diameter, from their boxes."""
    sides = boxes.sides(found.xyxy).min(1)
    is_main = np.array(found.labels) != SATELLITE
    return _weighted_median(sides[is_main] if is_main.any() else sides)


def _weighted_median(diameters: NDArray) -> float:
    """By volume, so that any number of satellites cannot outvote the drops."""
    ordered = np.sort(diameters)
    volumes = (ordered**3).cumsum()
    return float(ordered[volumes.searchsorted(volumes[-1] / 2)])


def _darkness(scene: Backlit, xyxy: NDArray) -> list[float]:
    cells = (xyxy / scene.cell).astype(int).tolist()
    shadow = scene.coarse_shadow
    return [float(shadow[y1 : y2 + 1, x1 : x2 + 1].max(initial=0)) for x1, y1, x2, y2 in cells]


def _owners(found: Detections, bodies: Silhouettes) -> NDArray:
    """The body that each finding is on, or -1."""
    centres = boxes.centres(found.xyxy).astype(np.float32)
    distance, nearest = cv2.batchDistance(centres, bodies.points, cv2.CV_32F, K=1)
    reach = 0.6 * boxes.sides(found.xyxy).max(1) + 1
    owners = np.where(distance[:, 0] < reach, bodies.owner[nearest[:, 0]], -1)
    for row, label in enumerate(found.labels):
        if label == TRAILING_TAIL:  # a faint tail falls into pieces, and the head is the largest
            shared = boxes.intersection(found.xyxy[row], bodies.xyxy)
            shared *= shared > 0.5 * boxes.area(bodies.xyxy)
            if shared.max() > 0.2 * boxes.sides(found.xyxy[row]).min() ** 2:
                owners[row] = shared.argmax()
    return owners


class _Measurement:
    def __init__(
        self, scene: Backlit, ink: float, bodies: Silhouettes, found: Detections, is_main: NDArray
    ) -> None:
        self.scene, self.ink, self.bodies, self.found = scene, ink, bodies, found
        self.size, self.labels = scene.size, found.labels
        self.owners = _owners(found, bodies)
        self.is_main = is_main & (self.owners >= 0)
        self.findings: dict[int, list[int]] = defaultdict(list)
        for finding, body in enumerate(self.owners.tolist()):
            self.findings[body].append(finding)

    def _headings(self, centres: NDArray, known: Direction | None) -> list[float]:
        """Those that the drops allow."""
        if np.ptp(centres, axis=0).max() > self.size:
            line = line_through(centres)
            return [line, line + math.pi]
        headings = [heading_of(name) for name in ((known,) if known else DIRECTIONS)]
        middles, sides = boxes.centres(self.bodies.xyxy), boxes.sides(self.bodies.xyxy)
        lengths = sides.max(1) * (self.bodies.darkness > 0.6 * self.ink)
        if lengths[longest := int(lengths.argmax())] > 2 * self.size:
            outline = self.bodies.points[self.bodies.owner == longest]
            x, y = cv2.fitLine(outline, cv2.DIST_L2, 0, 0.01, 0.01)[:2, 0]
            miss = (centres[0] - middles[longest]) @ (-y, x)
            if abs(miss) < self.size and min(abs(x), abs(y)) > 0.05:  # a slanted jet or tail
                return [math.atan2(y, x), math.atan2(-y, -x)]
        return headings

    def jet(self, axis: Axis) -> int | None:
        """The body that is the jet. A drop that the frame's edge cuts is not."""
        if (body := axis.root) is None or self.bodies.darkness[body] < 0.5 * self.ink:
            return None
        length = (axis.last[body] - axis.origin) / self.size
        labels = {self.labels[finding] for finding in self.findings.get(body, ())}
        if axis.nozzle is not None or length > 2.5 or (STICK_TOGETHER in labels and length > 1.3):
            return body
        width = np.ptp(axis.across[self.bodies.owner == body]) / self.size
        return body if not labels and 0.35 < width < min(0.8, length) else None

    def _evidence(self, axis: Axis) -> float:
        """That the jet runs this way: tails point upstream, and so does the way to a nozzle."""
        score = 0.0 if axis.nozzle is None else 1 + 1 / (2 - axis.nozzle / self.size)
        if (jet := self.jet(axis)) is not None:
            return score + 3 + min((axis.last[jet] - axis.origin) / self.size, 4)
        leads = []
        for finding in np.flatnonzero(self.is_main).tolist():
            if self.labels[finding] == TRAILING_TAIL:
                outline = self.bodies.owner == (body := self.owners[finding])
                along, across = axis.along[outline], axis.across[outline]
                widest = (along[across.argmin()] + along[across.argmax()]) / 2
                leads.append((2 * widest - axis.first[body] - axis.last[body]) / self.size)
        return score + (1.6 if leads and median(leads) > 0.3 else 0)

    def find_axis(self, known: Direction | None, usual: Direction) -> Axis:
        centres = boxes.centres(self.found.xyxy[self.is_main])
        wanted, best = heading_of(known or usual), None
        headings = sorted(self._headings(centres, known), key=lambda h: -math.cos(h - wanted))
        for heading in headings:
            axis = Axis(self.scene, self.bodies, self.ink, centres, heading)
            if known:
                return axis
            score = self._evidence(axis)
            if best is None or score > best[0]:
                best = score, axis
            if score > 6:  # a long jet settles it
                break
        assert best is not None
        return best[1]

    def _distinct(self, findings: list[int], is_jet: bool) -> list[int]:
        """Those of a body's findings that are drops of their own."""
        mains = [finding for finding in findings if self.is_main[finding]]
        if is_jet or any(self.labels[finding] == TRAILING_TAIL for finding in mains):
            findings = mains  # a bead on a ligament is no satellite yet
        elif not mains:
            return findings[:1]
        xyxy, kept = self.found.xyxy, list[int]()
        for finding in sorted(findings, key=lambda finding: not self.is_main[finding]):
            smaller = np.minimum(boxes.area(xyxy[kept]), boxes.area(xyxy[finding]))
            if not (boxes.intersection(xyxy[kept], xyxy[finding]) > 0.5 * smaller).any():
                kept.append(finding)
        return kept

    def _split(
        self, body: int, findings: list[int], axis: Axis, rows: Rows, is_jet: bool
    ) -> list[Piece]:
        """Drops that are joined end at the necks between them."""
        start, stop = int(rows.start[body]), int(rows.stop[body])
        along = axis.place(boxes.centres(self.found.xyxy[findings]))[0] - rows.along[start]
        middles = (start + along).clip(start, stop - 2).astype(int).tolist()
        middles, findings = map(
            list, zip(*sorted(zip(middles, findings, strict=True)), strict=True)
        )
        lows = [max(middles[0] - round(1.2 * self.size), start), *middles[:-1]]
        necks = [
            low + int(rows.width[low : high + 1].argmin())
            for low, high in zip(lows, middles, strict=True)
        ]
        necks[0] = necks[0] if is_jet else start
        return [
            Piece(body, low, high, finding, True)
            for low, high, finding in zip(
                necks, [*(n + 1 for n in necks[1:]), stop], findings, strict=True
            )
            if high - low > 2
        ]

    def _pieces(self, axis: Axis, rows: Rows, jet: int | None) -> list[Piece]:
        pieces, starts, stops = [], rows.start.tolist(), rows.stop.tolist()
        for body, findings in self.findings.items():
            if body < 0 or (axis.nozzle is not None and axis.last[body] < axis.nozzle + 2):
                continue
            if len(findings) > 1 or body == jet:
                findings = self._distinct(findings, body == jet)
            if len(findings) > 1 or (findings and body == jet):
                pieces += self._split(body, findings, axis, rows, body == jet)
            elif findings:
                pieces.append(Piece(body, starts[body], stops[body], findings[0]))
        # What is as dark as ink and lies in a train of drops is liquid, whatever its shape.
        if self.is_main.sum() + (jet is not None) > 1:
            is_liquid = axis.is_on_line & (self.bodies.darkness > _SHARP * self.ink)
            is_liquid &= ~self.bodies.is_cut & (axis.first > axis.origin + 0.3 * self.size)
            for body in np.flatnonzero(is_liquid).tolist():
                if body != jet and body not in self.findings:
                    box = self.bodies.xyxy[body]
                    if boxes.intersection(box, self.found.xyxy).max() < 0.5 * boxes.area(box):
                        pieces.append(Piece(body, starts[body], stops[body], None))
        return pieces

    def _pale_volume(self, xyxy: NDArray) -> float | None:
        """Blur spreads a small drop's shadow, but keeps its sum."""
        margin = 2 + 0.3 * float(boxes.sides(xyxy).min())
        shadow = self.scene.shadow_in(xyxy + np.array([-margin, -margin, margin, margin]))
        if shadow.max() < _LEAST_SHADOW:
            return None
        area = float(shadow[shadow > -_LEAST_SHADOW].sum()) / self.ink
        return 4 / 3 * math.pi * (area / math.pi) ** 1.5 if area > 0 else None

    def _shape(self, piece: Piece, rows: Rows, width: float) -> str:
        """Ball or trailing-tail. The detector sees faint tails, and outlines see long ones."""
        said = None if piece.finding is None else self.labels[piece.finding]
        if said == TRAILING_TAIL:
            return TRAILING_TAIL
        if piece.stop - piece.start < 1.3 * width:
            return BALL
        thin = np.count_nonzero(rows.width[piece.start : piece.stop] < 0.5 * width) / width
        return TRAILING_TAIL if thin > (0.8 if said == BALL else 0.45) else BALL

    def drops(self, axis: Axis, rows: Rows, jet: int | None, least_main: float) -> list[Drop]:
        if not (pieces := self._pieces(axis, rows, jet)):
            return []
        owner, start, stop = np.array([piece[:3] for piece in pieces]).T
        solids = rows.solids(start, stop, self.bodies.blur[owner])
        centres = (np.array([solids.along, solids.across]).T @ axis.axes + axis.anchor).tolist()
        diameters, darkness = sphere_diameter(solids.volume), self.bodies.darkness[owner]
        is_cut = self.bodies.is_cut[owner] & (owner != jet)
        is_sized = (darkness > 0.6 * self.ink) & ~is_cut
        main = _weighted_median(diameters[is_sized]) if is_sized.any() else self.size
        ink = median(darkness[diameters >= min(main, diameters.max())].tolist())
        is_train = self.is_main.sum() > 2
        drops = []

        def add(
            label: str,
            finding: int | None,
            xyxy: NDArray,
            centre: list[float],
            volume: float | None,
            along: float,
            across: float,
            is_pale: bool,
        ) -> None:
            is_in_line = not is_train or abs(across) < main
            if is_in_line or not is_pale:  # beside a train, a pale spot is a stain
                confidence = None if finding is None else float(self.found.confidence[finding])
                along -= axis.origin
                drops.append(
                    Drop(label, confidence, xyxy.tolist(), centre, volume, along, is_in_line)
                )

        columns = (column.tolist() for column in (*solids, diameters, darkness, is_cut))
        for piece, centre, *values in zip(pieces, centres, *columns, strict=True):
            volume, along, across, width, diameter, dark, cut = values
            said = None if piece.finding is None else self.labels[piece.finding]
            xyxy = self.bodies.xyxy[piece.body]
            if piece.finding is not None:
                box = self.found.xyxy[piece.finding]
                is_tail_unseen = said == TRAILING_TAIL and piece.stop - piece.start < 1.3 * width
                if piece.is_part or is_tail_unseen or dark < 0.6 * ink:
                    xyxy = box
            smallest = max((0.7 if said == SATELLITE else SATELLITE_SHARE) * main, least_main)
            if piece.body == jet:
                label = STICK_TOGETHER
            elif cut and width < SATELLITE_SHARE * main:
                continue  # it may be a sliver of anything
            elif not cut and diameter < smallest:
                label = SATELLITE
                if (
                    dark < _SHARP * ink
                    and not piece.is_part
                    and piece.stop - piece.start < 2 * width
                ):
                    volume = self._pale_volume(xyxy) or volume
            elif dark < 0.55 * ink:
                continue
            else:
                label = self._shape(piece, rows, width)
            volume = None if cut else volume
            add(label, piece.finding, xyxy, centre, volume, along, across, dark < 0.6 * ink)
        for finding in self.findings.get(-1, ()):
            box = self.found.xyxy[finding]
            along, across = axis.place(centre := boxes.centres(box)).tolist()
            if self.labels[finding] == SATELLITE and along > axis.origin:
                if volume := self._pale_volume(box):
                    add(SATELLITE, finding, box, centre.tolist(), volume, along, across, True)
        return sorted(drops, key=lambda drop: drop.along)


def _spacing(along: NDArray) -> float:
    """A drop that is missing from the train leaves a gap of two."""
    gaps = np.diff(along)
    usual = max(float(np.sort(gaps)[(len(gaps) - 1) // 2]), 1e-6)
    return slope_of(np.append(0, np.maximum(np.rint(gaps / usual), 1).cumsum()), along)


def _reading(drops: list[Drop], axis: Axis, rows: Rows, jet: int | None) -> Reading:
    mains, size = [drop for drop in drops if drop.is_main], axis.scene.size
    # A tail holds its drop's centre of mass back, and may be too thin to be measured in full.
    balls = [drop for drop in mains if drop.label == BALL]
    chosen = balls if len(balls) > 1 else mains
    spacing = slope = breakoff = jet_width = None
    if len(chosen) > 1:
        along, across = axis.place(np.array([drop.centre for drop in chosen]))
        if along[-1] - along[0] > size / 2:
            spacing, slope = _spacing(along), slope_of(along, across)
    if jet is not None:
        length = float(axis.last[jet]) - axis.origin
        breakoff = length if axis.last[jet] < axis.exit - 2 else None
        own = np.arange(rows.start[jet], rows.stop[jet])
        ahead = rows.along[own] - max(axis.origin, axis.first[jet])
        column = own[(ahead > 0.3 * size) & (ahead < min(length / 2, length - size))]
        if len(column) > 0.3 * size:
            jet_width = float(np.median(rows.width[column]))
        if slope is None and len(column) > size:
            slope = slope_of(rows.along[column], rows.middle[column])
    heading = axis.heading + math.atan(slope or 0)
    return Reading(
        tuple(drops),
        has_jet=jet is not None,
        direction=direction_of(heading),
        angle_deg=None if slope is None else tilt_deg(heading),
        volume=median(drop.volume or 0 for drop in chosen) if chosen else None,
        spacing=spacing,
        breakoff=breakoff,
        jet_width=jet_width,
        has_nozzle=axis.nozzle is not None,
        origin=(axis.anchor + axis.origin * axis.axes[0]).tolist(),
        length=axis.exit - axis.origin,
    )


def measure(
    picture: NDArray,
    found: Detections,
    *,
    usual: Direction,
    known: Direction | None = None,
    least_main: float = 0,
    wants_nozzle: bool = False,
) -> Reading:
    """`picture` is float32, with dark liquid. The jet runs the `usual` way unless it shows
    otherwise. Drops under `least_main` across are satellites even if they are the largest."""
    if not len(found):
        return Reading()
    scene = Backlit(picture, max(usual_size(found), 4))
    found = found[scene.light_at(boxes.centres(found.xyxy)) > _LEAST_LIGHT * scene.brightest]
    is_main = boxes.sides(found.xyxy).min(1) >= 0.9 * SATELLITE_SHARE * scene.size
    darkness = np.array(_darkness(scene, found.xyxy[is_main]))
    if not len(darkness) or darkness.max() < LEAST_INK:
        return Reading()
    is_dark = darkness > 0.6 * darkness.max()
    is_main[is_main], ink = is_dark, median(darkness[is_dark].tolist())
    if (bodies := trace(scene, ink)) is None:
        return Reading()
    work = _Measurement(scene, ink, bodies, found, is_main)
    if not work.is_main.any():
        return Reading()
    axis = work.find_axis(known, usual)
    rows, jet = Rows(bodies, axis.along, axis.across), work.jet(axis)
    reading = _reading(work.drops(axis, rows, jet, least_main), axis, rows, jet)
    return replace(reading, nozzle_width=axis.nozzle_width()) if wants_nozzle else reading
