"""Sets a station's threshold on good frames, so that it keeps a budget for false stops."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from specks.evaluation.intervals import wilson
from specks.evaluation.thresholds import DEFAULT
from specks.runtime.card import MOST_CAMERAS, FalseStops, Scale, UnknownScales
from specks.runtime.detector import FAINT
from specks.runtime.unknown import Candidates, log_distance, log_odds
from specks.training.stages.settings import CalibrationSettings

_DIGITS = 4
HIGHEST = 0.99  # A good frame that scores more than this is counted as a stop.


def _allowed_stops(frames: int, budget: float) -> int:
    """Returns the most stops whose interval stays within the budget, or -1 if even none do not."""
    return next(count for count in range(frames + 1) if wilson(count, frames)[1] > budget) - 1


def _threshold(scores: NDArray, faults: int, budget: float, guess: float) -> tuple[float, float]:
    """Returns a threshold, and the share of false stops that the frames support at it.

    `scores` are those of the frames without a fault. Where the frames are too few for the budget,
    all of them pass. If even that would stop twice the budget, `guess` is the least threshold.
    """
    frames = len(scores) + faults
    spare = _allowed_stops(frames, budget) - faults
    passed = np.sort(np.r_[0, scores])[-1 - max(spare, 0)]
    level = round(math.ceil(passed * 10**_DIGITS + 0.1) / 10**_DIGITS, _DIGITS)
    # A threshold far under the usual confidences would gain nothing, and would stop on any drift.
    level = min(max(level, guess if frames * budget < 0.5 else min(guess, DEFAULT)), HIGHEST)
    return level, wilson(faults + (scores >= level).sum(), frames)[1]


def keep_budget(scores: NDArray, faults: int, budget: float, guess: float) -> FalseStops:
    """A part is as good as all its frames, so each of its cameras gets a share of the budget."""
    cameras = np.arange(1, MOST_CAMERAS + 1)
    levels, supported = np.transpose(
        [_threshold(scores, faults, budget / n, guess) for n in cameras]
    )
    return FalseStops(
        budget=budget,
        frames=len(scores) + faults,
        thresholds=np.maximum.accumulate(levels).tolist(),
        supported=np.minimum(supported * cameras, 1).tolist(),
    )


def _tail(
    highest: NDArray, usual_spread: float, share: float, settings: CalibrationSettings
) -> tuple[float, float]:
    """Returns the level that `share` of good frames are expected to reach, and the tail's spread.

    `highest` has each good frame's highest measure. Its tail is extended by an exponential.
    """
    tail = min(settings.tail_share, len(highest) ** -0.5)  # More frames show more of the far end.
    start = np.quantile(highest, 1 - tail)
    excess, prior = highest[highest > start] - start, settings.prior_frames
    # The median keeps a defect among the good frames from flattening the scale.
    seen = np.median(excess) / math.log(2) if len(excess) else 0
    spread = (len(excess) * seen + prior * usual_spread) / (len(excess) + prior)
    return start + spread * math.log(max(tail / share, 1)), spread


def known_anchor(
    scores: NDArray, budget: float, guess: float, settings: CalibrationSettings
) -> float:
    """Returns the confidence of a known class that is about as rare on good frames as `budget`.

    One odd frame can set the threshold, but must not make all unknown findings seem surer.
    """
    threshold = keep_budget(scores, 0, budget, guess).thresholds[0]
    if len(scores) < settings.least_frames:
        return threshold
    level = _tail(log_odds(np.maximum(scores, FAINT)), settings.unit, budget, settings)[0]
    return min(threshold, max(1 / (1 + math.exp(-level)), min(guess, DEFAULT)))


def _scale(
    highest: NDArray,
    usual_spread: float,
    share: float,
    anchor: float,
    settings: CalibrationSettings,
    least: float = -math.inf,
) -> Scale:
    """Maps to the confidence `anchor` what only `share` of good frames are expected to reach.

    The log-odds rise by `unit` wherever good frames become e times rarer.
    """
    level, spread = _tail(highest, usual_spread, share, settings)
    level = max(level, least)
    # The tail may be longer than its start suggests. The frame that shows this still stops.
    reached = np.quantile(highest, 1 - share, method="higher") - spread / 100
    level = float(np.clip(reached, level, level + settings.most_spreads * spread))
    gain = settings.unit / spread
    return Scale(gain=gain, offset=log_odds(anchor) - gain * level)


def unknown_scales(
    good: Sequence[Candidates],
    painted_class: int | None,
    share: float,
    anchor: float,
    settings: CalibrationSettings,
) -> UnknownScales:
    """Each part reaches the confidence `anchor` on about `share` of good frames."""
    painted = memory = palette = None
    if painted_class is not None:
        found = (own.found.confidence[own.found.class_id == painted_class] for own in good)
        highest = log_odds(np.array([own.max(initial=FAINT) for own in found]))
        least = float(log_odds(DEFAULT))
        painted = _scale(highest, settings.painted_spread, share, anchor, settings, least)
    if distances := [own.regions.distance.max() for own in good if own.regions]:
        highest = log_distance(np.array(distances))
        memory = _scale(highest, settings.memory_spread, share, anchor, settings)
    if distances := [own.colours.distance.max() for own in good if own.colours]:
        spread, least = settings.palette_spread, settings.least_palette_distance
        palette = _scale(np.array(distances), spread, share, anchor, settings, least)
    return UnknownScales(painted=painted, memory=memory, palette=palette)
