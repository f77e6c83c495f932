"""Sorts the drops into jets that run at a given heading, and finds where each jet starts.

A place is x + iy. Turned by the heading, it is its distance along the jets + i times that across.
"""

import cmath
import math
from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from specks.jet.vision import nozzles
from specks.jet.vision.bodies import MatchedBodies, weighted_median
from specks.jet.vision.geometry import slope_of
from specks.jet.vision.reading import STICK_TOGETHER, TRAIN
from specks.measurement.silhouettes import WET, as_places, sampled

# These are in drop diameters.
LONG = 2.5  # A body of this length is no drop.
ON_LINE = 0.3  # What is this close to a jet's line lies on it.


@dataclass(eq=False)
class Axis:
    """The line of one jet, in turned places."""

    start: complex  # its first drop
    slope: float | None  # None unless its drops show one
    drops: int
    entry: float = 0  # into the frame
    exit: float = 0
    nozzle: float | None = None  # the face, if it is in view
    jet: int | None = None  # the body that is attached to the nozzle

    @property
    def origin(self) -> float:
        return self.entry if self.nozzle is None else self.nozzle

    @property
    def step(self) -> complex:
        return complex(1, self.slope or 0)

    def at(self, along: float) -> complex:
        return self.start + (along - self.start.real) * self.step

    def distance(self, place: complex) -> float:
        place -= self.start
        return abs(place.imag - (self.slope or 0) * place.real)


def _chains(places: list[complex], size: float) -> list[list[complex]]:
    """Follows the drops downstream. Each joins the chain that ends most nearly behind it."""
    chains: list[list[complex]] = []  # in order across the view
    ends: list[float] = []
    for place in sorted(places, key=lambda place: place.real):
        at = nearest = bisect(ends, across := place.imag)
        if at and (at == len(ends) or across - ends[at - 1] < ends[at] - across):
            nearest -= 1
        if ends and abs(ends[nearest] - across) < size:
            chains[nearest].append(place)
            ends[nearest] = across
        else:
            chains.insert(at, [place])
            ends.insert(at, across)
    return chains


def _axis_through(chain: list[complex], size: float) -> Axis:
    along, across = [place.real for place in chain], [place.imag for place in chain]
    slope = slope_of(along, across) if along[-1] - along[0] > size else None
    first = median([y - (slope or 0) * (x - along[0]) for x, y in zip(along, across, strict=True)])
    drops = 1 + sum(b - a > size / 2 for a, b in pairwise(along))  # A drop may be found twice.
    return Axis(complex(along[0], first), slope, drops)


class Layout:
    """Holds the `axes` of the jets in order across the view. `expected` is the user's count."""

    def __init__(self, matched: MatchedBodies, heading: float, expected: int | None) -> None:
        self.matched, self.heading, self.size = matched, heading, matched.size
        self.forward, bodies = cmath.rect(1, heading), matched.bodies
        outlines = self.turned(as_places(bodies.points))
        self.along, self.across = outlines.real.astype(float), outlines.imag.astype(float)
        self.first, self.last = bodies.extents(self.along)
        left, right = bodies.extents(self.across)
        self.width, self.middle = right - left, (self.first + self.last + 1j * (left + right)) / 2

        chains = _chains(self.turned(matched.centres[matched.is_main]).tolist(), self.size)
        self.axes = [_axis_through(chain, self.size) for chain in chains]
        self._assign()
        # An unbroken jet has no drops to show where it is.
        is_column = matched.is_solid & (self.last - self.first > LONG * self.size)
        if columns := np.flatnonzero(is_column & ~self.is_on_line).tolist():
            self.axes += [Axis(complex(self.middle[body]), None, 0) for body in columns]
            self.axes.sort(key=lambda axis: axis.start.imag)
            self._assign()
        self._find_origins()
        if len(kept := self._without_strays(expected)) < len(self.axes):
            self.axes = kept
            self._assign()
        self._share_face()

    def turned(self, places: NDArray) -> NDArray:
        return places * self.forward.conjugate()

    def nearest(self, places: NDArray) -> tuple[NDArray, NDArray]:
        """Returns the nearest axis to each turned place, and the distance from it."""
        lines = np.array([(axis.at(0).imag, axis.slope or 0) for axis in self.axes])
        distances = np.abs(places.imag - lines[:, :1] - lines[:, 1:] * places.real)
        return distances.argmin(0), distances.min(0)

    def _assign(self) -> None:
        self.axis_of, self.distance = self.nearest(self.middle)
        self.is_on_line = self.distance < self.width / 2 + ON_LINE * self.size

    def _light(self, turned: NDArray) -> NDArray:
        return sampled(self.matched.scene.picture, turned * self.forward)

    def _span(self, axis: Axis) -> tuple[float, float]:
        """Returns where an axis enters the frame and where it leaves."""
        point, step = axis.at(0) * self.forward, axis.step * self.forward
        height, width = self.matched.scene.picture.shape
        sides = (point.real, step.real, width), (point.imag, step.imag, height)
        limits = [sorted((-at / by, (end - at) / by)) for at, by, end in sides if by]
        return max(low for low, _ in limits), min(high for _, high in limits)

    def _find_origins(self) -> None:
        for axis in self.axes:
            axis.entry, axis.exit = self._span(axis)
        back = np.arange(max(max(axis.start.real - axis.entry for axis in self.axes), 1))
        starts, steps = np.array([(axis.start, axis.step) for axis in self.axes]).T[..., None]
        lanes = 1j * self.size * nozzles.BESIDE[:, None, None]
        beside = self._light(starts - back * steps + lanes).max(0)
        faces = nozzles.faces(beside, self.size, self.matched.ink)
        for axis, face in zip(self.axes, faces, strict=True):
            if face is not None and axis.start.real - face > axis.entry:
                axis.nozzle = axis.start.real - face
        origins = np.array([axis.origin for axis in self.axes])[self.axis_of]
        is_root = self.is_on_line & self.matched.is_solid & (self.first < origins + self.size)
        roots = np.flatnonzero(is_root & (self.last > origins + self.size / 2)).tolist()
        for body in sorted(roots, key=self.last.__getitem__):
            if self._is_jet(axis := self.axes[self.axis_of[body]], body):
                axis.jet = body

    def _share_face(self) -> None:
        """A blurred face is hard to place, so a row's drops on demand are timed from one line."""
        axes = [axis for axis in self.axes if axis.jet is None]
        faces = [axis.nozzle for axis in axes if axis.nozzle is not None]
        if 2 * len(faces) > len(axes) > 1:
            face = median(faces)
            for axis in axes:
                is_near = axis.nozzle is None or abs(axis.nozzle - face) < self.size
                if is_near and face < axis.start.real:
                    axis.nozzle = face

    def _is_joined(self, axis: Axis, body: int) -> bool:
        """The nozzle's shade cuts an outline short, so the gap itself is checked for liquid."""
        if not (gap := np.arange(axis.origin + 2, self.first[body])).size:
            return True
        lanes = np.r_[nozzles.BESIDE, np.linspace(-ON_LINE, ON_LINE, 11)] * self.size
        light = self._light(axis.at(0) + gap * axis.step + 1j * lanes[:, None])
        return bool((light[2:].min(0) < (1 - WET * self.matched.ink) * light[:2].max(0)).all())

    def _is_jet(self, axis: Axis, body: int) -> bool:
        """Tells a jet from a drop at the frame's edge or near the nozzle, and from a glass bore."""
        matched, length = self.matched, (self.last[body] - axis.origin) / self.size
        if not (
            matched.bodies.is_cut[body] if axis.nozzle is None else self._is_joined(axis, body)
        ):
            return False
        if length > LONG:
            return True
        if labels := [matched.labels[finding] for finding in matched.findings.get(body, ())]:
            return axis.nozzle is not None or (STICK_TOGETHER in labels and length > LONG / 2)
        is_stub = ON_LINE < self.width[body] / self.size < min(length, 1 - ON_LINE)
        return (axis.nozzle is not None or is_stub) and matched.is_in_the_light(body)

    def _without_strays(self, expected: int | None) -> list[Axis]:
        """Dust and stray drops make chains too, but those are short or start from nothing."""
        counts = [axis.drops for axis in self.axes]
        usual = weighted_median(counts, counts)
        axes = [a for a in self.axes if a.jet is not None or 2 * a.drops >= usual]
        rooted = [a for a in axes if a.jet is not None or a.nozzle is not None]
        if len(rooted) == 1 and (expected or 1) == 1:
            return [a for a in axes if a in rooted or a.drops >= TRAIN]
        return axes

    @cached_property
    def lane(self) -> float:
        """The width of the view that belongs to one jet."""
        gaps = np.diff([axis.at(axis.origin).imag for axis in self.axes])
        return float(np.abs(gaps).min(initial=math.inf))
