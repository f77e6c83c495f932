import math

import numpy as np
import pytest
from support import found

from specks.detections import Detections
from specks.measurement.distribution import SizeSample
from specks.measurement.objects import MeasuredObject, measure_objects

SIDE = 200


def disc(diameter, flag=""):
    area = math.pi * diameter**2 / 4
    return MeasuredObject(
        [50, 50, 50 + diameter, 50 + diameter], 0, 1, flag, diameter, diameter, area
    )


def sample_of(objects):
    sample = SizeSample()
    for own in objects:
        sample.add(own, (SIDE, SIDE), 1)
    return sample


def test_discs_that_fall_anywhere_give_the_distribution_they_came_from():
    """Diameters are uniform from 10 to 110, and by volume their density grows as the cube."""
    rng = np.random.default_rng(0)
    ring = np.exp(2j * np.pi * np.arange(32) / 32).view(float).reshape(-1, 2)
    measured = []
    for _ in range(120):
        centres, radii = rng.uniform(-55, SIDE + 55, (200, 1, 2)), rng.uniform(5, 55, (200, 1, 1))
        outlines = (centres + radii * ring).clip(0, SIDE)
        outlines = outlines[(np.ptp(outlines, axis=1) > 0).all(1)]
        xyxy, ones = np.c_[outlines.min(1), outlines.max(1)], np.ones(len(outlines), int)
        discs = Detections(xyxy, ones, 0 * ones, ("disc",), list(outlines))
        measured += [own for own, _ in measure_objects(np.zeros((SIDE, SIDE)), discs)]
    sample, shares = sample_of(measured), np.array([0.1, 0.5, 0.9])
    assert sample.distribution("length").percentiles == pytest.approx(10 + 100 * shares, rel=0.04)
    by_volume = (10**4 + shares * (110**4 - 10**4)) ** 0.25
    assert sample.distribution("diameter", "volume").percentiles == pytest.approx(
        by_volume, rel=0.03
    )
    assert np.median([own.length for own in measured if not own.flag]) < 45


def test_nothing_is_corrected_where_nothing_was_cut():
    sample = sample_of(map(disc, [10, 20, 30, 40, 140]))
    assert sample.distribution("diameter").percentiles[1] == pytest.approx(30)


@pytest.mark.parametrize(
    ("others", "has_number", "has_volume"),
    [
        ([disc(20, "overlapping")] * 2, True, True),
        ([disc(20, "overlapping")] * 3, False, False),
        ([disc(20, "cut")] * 8, True, True),
        ([disc(60, "unclear")], True, False),
        ([disc(140, "cut")] * 5, False, False),
    ],
)
def test_there_is_no_d50_where_too_many_have_no_size(others, has_number, has_volume):
    sample = sample_of([disc(20)] * 10 + others)
    medians = [sample.distribution("diameter", by).percentiles[1] for by in ("number", "volume")]
    assert medians == [pytest.approx(20) if has else None for has in (has_number, has_volume)]


def test_a_frame_with_nothing_has_no_d50():
    objects = [own for own, _ in measure_objects(np.zeros((9, 9), np.float32), found([], [], []))]
    assert sample_of(objects).distribution("width").percentiles == [None] * 3
