"""Fits the nucleation rate J in P(t) = 1 − exp(−J·V·(t − t_growth)) by maximum likelihood."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_HALF_CHI_SQUARE = 1.920729  # for 95%
_NO_EVENT_BOUND = -math.log(0.025)
_GROWTH_TIMES = 41
_SEARCH = 12  # The search spans this many e-folds on each side of the simple estimate.


class InductionTimes(NamedTuple):
    """Each array has one entry for each droplet that was empty when first seen."""

    first: NDArray
    last_empty: NDArray
    induction: NDArray  # when crystals were first seen; NaN if they never were
    volume: NDArray


class Rate(NamedTuple):
    """A rate per unit of volume and time. None means that it is too fast for the frame interval."""

    value: float | None
    low: float
    high: float | None
    growth_time: float | None


def droplet_volume(radius: float, depth: float | None = None) -> float:
    """A droplet is a sphere. In a channel shallower than that, it is a disc with a round edge."""
    if depth is None or depth >= 2 * radius:
        return 4 / 3 * math.pi * radius**3
    flat = radius - depth / 2
    return math.pi * depth * (flat**2 + math.pi / 4 * depth * flat + depth**2 / 6)


def nucleation_rate(watched: InductionTimes) -> Rate | None:
    """Fits the rate to crystals that appeared between two frames and to droplets that stayed empty
    (censored data). The 95% interval is the profile likelihood's, with t_growth free."""
    from scipy.optimize import brentq, minimize_scalar

    first, last_empty, induction, volume = watched
    is_event = ~np.isnan(induction)
    if not is_event.any():
        exposure = float(volume @ (last_empty - first))
        return Rate(0, 0, _NO_EVENT_BOUND / exposure, None) if exposure else None
    # The best growth time lies in the interval of the first event, so that is searched finely.
    earliest = np.nanargmin(induction)
    late = np.linspace(last_empty[earliest], induction[earliest], _GROWTH_TIMES)[:-1]
    growth = np.unique(np.r_[np.linspace(0, late[0], 8), late])
    exposures = np.array([volume @ (last_empty.clip(t) - first.clip(t)) for t in growth])
    spans = volume[is_event] * (induction[is_event] - last_empty[is_event].clip(growth[:, None]))

    def likelihoods(log_rate: float) -> NDArray:
        rate = math.exp(log_rate)
        return np.log(-np.expm1(-rate * spans)).sum(1) - rate * exposures

    plain = math.log(is_event.sum() / (exposures[0] + spans[0].sum()))
    least, most = plain - _SEARCH, plain + _SEARCH
    steps = np.linspace(least, most, 49)
    start = steps[np.argmax([likelihoods(step).max() for step in steps])]
    best = minimize_scalar(lambda x: -likelihoods(x).max(), bounds=(start - 0.5, start + 0.5))

    def above_limit(log_rate: float) -> float:
        return likelihoods(log_rate).max() + best.fun + _HALF_CHI_SQUARE

    low = math.exp(brentq(above_limit, least, best.x))
    if above_limit(most) > _HALF_CHI_SQUARE - 1e-3:
        return Rate(None, low, None, None)
    high = math.exp(brentq(above_limit, best.x, most)) if above_limit(most) < 0 else None
    return Rate(math.exp(best.x), low, high, float(growth[likelihoods(best.x).argmax()]))


def crystallised_share(watched: InductionTimes) -> tuple[NDArray, NDArray]:
    """Returns the Kaplan-Meier curve: times, and the share that has crystallised by each. Droplets
    may come into view late, which `scipy.stats.ecdf` cannot allow for."""
    times, events = np.unique(watched.induction[~np.isnan(watched.induction)], return_counts=True)
    ends = np.sort(np.fmax(watched.induction, watched.last_empty))
    at_risk = np.sort(watched.first).searchsorted(times) - ends.searchsorted(times)
    return times, 1 - np.cumprod(1 - events / at_risk)
