"""The held-out frames that guide a training."""

import time

from specks.datasets.dataset import Sample
from specks.detections import Detections
from specks.evaluation.precision import MIN_CONFIDENCE, AveragePrecision
from specks.runtime.card import Preparation
from specks.runtime.detector import Detector
from specks.threads import map_ahead
from specks.training.pool import frames_that_fit, load_prepared
from specks.training.survey import spread_over

_MAX_FRAMES, _MAX_BYTES = 300, 400_000_000
_WATCH_SHARE, _FINAL_SHARE = 0.01, 0.06  # of a budget in minutes
_WATCHED_FRAMES, _WATCHED_PIXELS = 64, 25_000_000


def _varied(samples: list[Sample], count: int) -> list[Sample]:
    """Up to `count` samples, at least half of them with objects where there are that many."""
    full, empty = ([s for s in samples if bool(len(s.xyxy)) == wanted] for wanted in (True, False))
    share = max(len(full) / len(samples), 0.5)
    full = spread_over(full, max(round(count * share), count - len(empty), 1))
    return full + spread_over(empty, count - len(full))


class Validation:
    """A bounded number of frames. A few are watched during training; all pick the thresholds."""

    def __init__(self, samples: list[Sample], how: Preparation) -> None:
        self.samples = _varied(samples, min(_MAX_FRAMES, frames_that_fit(samples, how, _MAX_BYTES)))
        loaded = list(map_ahead(lambda sample: load_prepared(sample, how), self.samples))
        self.frames = {
            sample: pixels for sample, (pixels, _) in zip(self.samples, loaded, strict=True)
        }
        self.frame_s = 0.0  # to detect in one, once that is measured
        self.fingerprints = {identity for _, identity in loaded}
        fitting = frames_that_fit(samples, how, _WATCHED_PIXELS * how.channels)
        self.watched = _varied(self.samples, min(_WATCHED_FRAMES, max(fitting, 4)))

    def fit_into(self, budget_s: float, detector: Detector) -> None:
        """Keep only as many frames as a slow model can score in a small part of the budget."""
        sample = self.watched[0]
        self.find(detector, [sample], 1)  # the first call sets things up
        began = time.monotonic()
        self.find(detector, [sample], 1)
        self.frame_s = time.monotonic() - began
        self.samples = _varied(self.samples, max(int(_FINAL_SHARE * budget_s / self.frame_s), 8))
        affordable = max(int(_WATCH_SHARE * budget_s / self.frame_s), 2)
        self.watched = _varied(self.samples, min(len(self.watched), affordable))

    def find(
        self, detector: Detector, samples: list[Sample], least: float = MIN_CONFIDENCE
    ) -> list[Detections]:
        return [detector.find(self.frames[s], s.width, s.height, least) for s in samples]

    def watch(self, detector: Detector) -> dict[str, float]:
        means = AveragePrecision.of(self.watched, self.find(detector, self.watched)).means()
        return {name: value or 0.0 for name, value in means.items()}
