import math

import numpy as np
import pytest
from scipy import integrate, stats

from specks.crystals.kinetics import (
    InductionTimes,
    crystallised_share,
    droplet_volume,
    nucleation_rate,
)


def watched(times, volumes, interval=10, end=300):
    seen = np.ceil(times / interval) * interval
    induction = np.where(seen <= end, seen, np.nan)
    return InductionTimes(0 * times, np.minimum(seen - interval, end), induction, volumes)


def test_the_rate_and_its_interval_hold_when_half_never_crystallise():
    rng, rates = np.random.default_rng(0), []
    for _ in range(120):
        volumes = rng.uniform(0.5, 1.5, 150)
        rates.append(nucleation_rate(watched(43 + rng.exponential(1 / (0.003 * volumes)), volumes)))
    assert np.mean([rate.value for rate in rates]) == pytest.approx(0.003, rel=0.03)
    assert np.mean([rate.growth_time for rate in rates]) == pytest.approx(43, abs=5)
    assert 0.9 <= np.mean([rate.low < 0.003 < rate.high for rate in rates]) < 1


def test_no_event_gives_an_upper_bound_and_all_at_once_a_lower_one():
    never = nucleation_rate(watched(np.full(20, 1e9), np.ones(20)))
    assert (never.value, never.high) == (0, pytest.approx(stats.chi2.ppf(0.975, 2) / 2 / 6000))
    at_once = nucleation_rate(watched(np.full(20, 5.0), np.ones(20)))
    assert (at_once.value, at_once.high) == (None, None)
    assert (1 - math.exp(-10 * at_once.low)) ** 20 == pytest.approx(math.exp(-1.92), rel=0.01)


def test_the_curve_is_kaplan_and_meiers():
    rng = np.random.default_rng(1)
    times, is_event = rng.integers(1, 30, 80).astype(float), rng.random(80) < 0.6
    own = InductionTimes(
        0 * times, times - is_event, np.where(is_event, times, np.nan), 0 * times + 1
    )
    at, shares = crystallised_share(own)
    theirs = stats.ecdf(stats.CensoredData(times[is_event], right=times[~is_event]))
    assert shares == pytest.approx(theirs.cdf.evaluate(at))


def test_a_droplet_that_comes_into_view_late_is_not_at_risk_before():
    # One of two crystallises at 2. Two more arrive at 5, and then one of three crystallises.
    rows = [(0, 1, 2, 1), (0, 9, np.nan, 1), (5, 7, 8, 1), (5, 9, np.nan, 1)]
    at, shares = crystallised_share(InductionTimes(*np.transpose(rows)))
    assert (at.tolist(), shares.tolist()) == ([2, 8], pytest.approx([1 / 2, 2 / 3]))


@pytest.mark.parametrize("depth", [10, 60, 100, 500])
def test_a_flattened_droplet_has_the_volume_of_its_profile(depth):
    half = min(depth / 2, 50)
    slices = integrate.quad(
        lambda z: math.pi * (50 - half + math.sqrt(half**2 - z**2)) ** 2, -half, half
    )
    assert droplet_volume(50, depth) == pytest.approx(slices[0])
