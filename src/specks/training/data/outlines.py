"""From labelled outlines to the codes that a network learns. `outline_codes` describes them."""

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray

from specks import boxes
from specks.datasets import rings
from specks.datasets.dataset import Sample
from specks.runtime import outline_codes
from specks.runtime.card import Preparation
from specks.runtime.outline_codes import HARMONICS, LENGTHS, ORDERS, SPINE_TERMS, STRETCH, along

_POWERS = np.arange(len(SPINE_TERMS))
_FINE = np.linspace(0, 2 * np.pi, 720, endpoint=False)
_SQUARE = (outline_codes.square_profile(_FINE) * np.cos(ORDERS[:, None] * _FINE)).mean(1)
_ROD = np.linspace(-1, 1, 101)[:, None] * 0.75**0.5
_CURVATURES = polynomial.polyvander(_ROD[:, 0], 2) @ polynomial.polyder(np.eye(len(_POWERS)), 2)
_BENDING = _CURVATURES.T @ _CURVATURES / len(_ROD)
_TINY = 1e-6
_OVERLAPS_IOU, _HARDER = 0.1, 4


def _second_moments(points: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Returns each ring's area, and its means of |z|² and z²."""
    swept, after = rings.swept(points), np.roll(points, -1, 1)
    area = np.maximum(swept.sum(1), _TINY)
    polar = (points * (points + after).conj() + after * after.conj()).real
    squares = points * (points + after) + after * after
    return area, (swept * polar).sum(1) / 6 / area, (swept * squares).sum(1) / 6 / area


def _spines(points: NDArray, long: NDArray, slenderness: NDArray) -> NDArray:
    """Fits a polynomial in x / `long` through each area. A stout shape resists being bent."""
    after = np.roll(points, -1, 1)
    x, y = (points + after).real / 2 / long[:, None], (points + after).imag / 2
    strips = [y * (points - after).real]  # Green's theorem turns the area's sums into the edge's.
    for _ in range(2 * _POWERS[-1]):
        strips.append(strips[-1] * x)
    sums = np.stack([strip.sum(1) for strip in strips], 1).astype(float)
    wanted = np.stack([(strip * y).sum(1) / 2 for strip in strips[: len(_POWERS)]], 1)
    stiffness = (sums[:, 0] / slenderness**4)[:, None, None] * _BENDING
    normal = sums[:, _POWERS[:, None] + _POWERS] + stiffness + _TINY * np.eye(len(_POWERS))
    return np.linalg.solve(normal, wanted[..., None])[..., 0].astype(np.float32)


def _straightened(points: NDArray, spine: NDArray, long: NDArray) -> NDArray:
    """Returns each point as the x of its foot on the spine, and its distance from there."""
    x, y, foot, long = points.real, points.imag, points.real, long[:, None]
    for _ in range(2):
        sideways, slope = along(spine, foot / long)
        slope = slope / long
        across = (y - sideways - slope * (x - foot)) / (1 + slope**2)
        foot = x + across * slope
    return foot + 1j * across * np.sqrt(1 + slope**2)


def _ripples(discs: NDArray) -> NDArray:
    """Returns the Fourier series of the squared radius, from the area that lies at each angle."""
    discs = rings.evenly(discs)
    terms, middles = rings.swept(discs), (discs + np.roll(discs, -1, 1)).conj()
    terms = terms / np.maximum(terms.sum(1, keepdims=True), _TINY)
    turn = middles / (abs(middles) + _TINY)
    return np.stack([(terms := terms * turn).sum(1) for _ in range(HARMONICS)], 1)


def encode(outlines: NDArray) -> NDArray:
    """Returns the codes of (n, k) rings that run clockwise, and NaN for one that is a tangle."""
    start = outlines[:, 0]
    points = (outlines - start[:, None]).astype(np.complex64)
    swept = rings.swept(points)
    centre = (swept * (points + np.roll(points, -1, 1))).sum(1) / 3 / swept.sum(1).clip(_TINY)
    points -= centre[:, None]
    area, polar, squares = _second_moments(points)
    direction = np.exp(0.5j * np.angle(squares))
    points *= direction.conj()[:, None]
    span = np.sqrt(2 * (polar + abs(squares)).clip(_TINY))
    slenderness = np.pi * span**2 / area
    spine = _spines(points, span, slenderness)

    points = _straightened(points, spine, span)
    area, polar, squares = _second_moments(points)
    variances = (polar + squares.real).clip(_TINY), (polar - squares.real).clip(_TINY)
    radius, ratio = np.sqrt(area / np.pi), (variances[0] / variances[1]).clip(1) ** 0.25
    long, short = radius * ratio, radius / ratio
    ripples = _ripples(points.real / long[:, None] + 1j * points.imag / short[:, None])
    # A nearly round shape has no axis that its corners could be told by.
    squareness = (ratio**2 - 1.5).clip(0, 1) * ripples[:, 3].real / _SQUARE[3]
    ripples = (ripples - squareness[:, None] * _SQUARE) * direction.conj()[:, None] ** ORDERS

    terms = (spine * (long / span)[:, None] ** _POWERS) @ np.linalg.inv(SPINE_TERMS)
    shift, bend, more = terms[:, ::2].T * (1j * direction)
    vectors = np.c_[start + centre + shift, (long - short) * direction**2, bend, more]
    pairs = (rings.as_xy(part).reshape(len(part), 2 * part.shape[1]) for part in (vectors, ripples))
    columns = next(pairs), terms[:, 1::2], np.log(radius), squareness, next(pairs)
    codes = np.column_stack(columns).astype(np.float32)
    # Where a ring crosses itself its areas cancel, and its moments then mean nothing.
    extent = abs(outlines - start[:, None]).max(1)
    reach = np.maximum(abs(vectors[:, 0] - start), abs(codes[:, STRETCH:LENGTHS]).max(1))
    codes[~((reach <= 1.5 * extent) & (abs(ripples).max(1) < 2))] = np.nan
    return codes


def crop_weights(sample: Sample) -> NDArray:
    """Returns how often crops should be laid around each object of a frame.

    Objects that overlap are the hard ones. A crowded frame's objects look alike, and are seen in
    one another's crops anyway.
    """
    weights = np.full(len(sample.xyxy), max(len(sample.xyxy), 1) ** -0.5)
    weights[np.union1d(*boxes.overlapping_pairs(sample.xyxy, _OVERLAPS_IOU)[:2])] *= _HARDER
    return weights


class OutlineTable:
    """The labelled outlines at working scale, with a row for each box of all the samples.

    An outline is traced when a crop first shows it, so a large set costs nothing at the start.
    """

    def __init__(self, samples: list[Sample], how: Preparation, class_ids: list[int]) -> None:
        self._how = how
        self._sources = [(sample, row) for sample in samples for row in range(len(sample.xyxy))]
        is_shaped = [sample.shape(row) is not None for sample, row in self._sources]
        is_learned = [s.is_object & np.isin(s.class_id, class_ids) for s in samples]
        self.has_outline = np.concatenate(is_learned) & np.array(is_shaped, bool)
        self._rings = np.empty((len(is_shaped), rings.POINTS), np.complex64)
        self._is_traced = np.zeros(len(is_shaped), bool)

    def placed(self, box: NDArray, matrices: NDArray) -> NDArray:
        """Returns the rings of these rows, each moved by its (2, 3) matrix."""
        for own in np.unique(box[~self._is_traced[box]]).tolist():
            sample, row = self._sources[own]
            shape, scale = sample.shape(row), self._how.scale_for(sample.width, sample.height)
            assert shape
            ring = rings.clip(rings.ring_of(shape)[None], sample.width, sample.height)
            self._rings[own], self._is_traced[own] = ring[0] * scale, True
        x, y, shift = (matrices[:, 0] + 1j * matrices[:, 1]).astype(np.complex64).T[..., None]
        moved = self._rings[box].real * x + self._rings[box].imag * y + shift
        return np.where((x.conj() * y).imag < 0, moved[:, ::-1], moved)
