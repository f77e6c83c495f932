"""The held-out frames that guide a training."""

import time
from collections.abc import Sequence

from numpy.typing import NDArray

from specks.datasets.dataset import Sample, spread_over
from specks.detections import Detections
from specks.evaluation.precision import MIN_CONFIDENCE, AveragePrecision
from specks.runtime.card import Preparation
from specks.runtime.detector import Detector
from specks.threads import map_ahead
from specks.training.data.pool import frames_that_fit
from specks.training.data.survey import load_prepared

_MAX_FRAMES, _MAX_PIXELS = 300, 1_000_000_000
_WATCH_SHARE, _FINAL_SHARE = 0.01, 0.06  # of a budget in minutes
_WATCHED_FRAMES, _WATCHED_PIXELS = 64, 25_000_000
ENOUGH_OBJECTS, ENOUGH_IMAGES = 20, 3  # On fewer, a choice would follow the noise.


def _varied(samples: list[Sample], count: int) -> list[Sample]:
    """Up to `count` samples, at least half of them with objects where there are that many."""
    full, empty = ([s for s in samples if bool(len(s.xyxy)) == wanted] for wanted in (True, False))
    share = max(len(full) / len(samples), 0.5)
    full = spread_over(full, max(round(count * share), count - len(empty), 1))
    return full + spread_over(empty, count - len(full))


class Validation:
    """A few frames are watched during training, and kept in memory. All pick the thresholds."""

    def __init__(
        self,
        samples: list[Sample],
        how: Preparation,
        *,
        is_held_out: bool,
        is_fine_tuning: bool = False,
    ) -> None:
        def fitting(pixels: int) -> int:
            return frames_that_fit(samples, how, pixels * how.channels)

        self._how, self._held = how, dict[Sample, NDArray]()
        self.is_held_out, self._is_fine_tuning = is_held_out, is_fine_tuning
        self.fingerprints: set[str] = set()  # of every frame loaded so far
        self.samples = _varied(samples, min(_MAX_FRAMES, fitting(_MAX_PIXELS)))
        self.watched = _varied(self.samples, min(_WATCHED_FRAMES, max(fitting(_WATCHED_PIXELS), 4)))
        began = time.monotonic()
        self._held = dict(zip(self.watched, map_ahead(self.frame, self.watched), strict=True))
        self.load_s = (time.monotonic() - began) / len(self.watched)
        self.detect_s = 0.0  # for one frame, once that is measured

    def _can_judge_by(self, samples: list[Sample]) -> bool:
        counts = [count for sample in samples if (count := sample.is_object.sum())]
        return self.is_held_out and len(counts) >= ENOUGH_IMAGES and sum(counts) >= ENOUGH_OBJECTS

    @property
    def can_pick_thresholds(self) -> bool:
        return self._can_judge_by(self.samples)

    @property
    def can_pick_checkpoint(self) -> bool:
        # New labels are often the earlier model's own boxes, which favour the first checkpoint.
        return self._can_judge_by(self.watched) and not self._is_fine_tuning

    def frame(self, sample: Sample) -> NDArray:
        if sample in self._held:
            return self._held[sample]
        pixels, identity = load_prepared(sample, self._how)
        self.fingerprints.add(identity)
        return pixels

    def fit_into(self, budget_s: float, detector: Detector) -> None:
        """Keeps only as many frames as a slow model can score in a small part of the budget."""
        self.find([detector], self.watched[:1], 1)  # the first call sets things up
        began = time.perf_counter()
        self.find([detector], self.watched[:1], 1)
        self.detect_s = time.perf_counter() - began
        affordable = int(_FINAL_SHARE * budget_s / (self.load_s + self.detect_s))
        self.samples = _varied(self.samples, max(affordable, 8))
        self.watched = _varied(self.watched, max(int(_WATCH_SHARE * budget_s / self.detect_s), 2))

    def find(
        self, detectors: Sequence[Detector], samples: list[Sample], least: float = MIN_CONFIDENCE
    ) -> list[list[Detections]]:
        """Returns each detector's findings in each sample."""
        findings: list[list[Detections]] = [[] for _ in detectors]
        for sample, frame in zip(samples, map_ahead(self.frame, samples), strict=True):
            for own, detector in zip(findings, detectors, strict=True):
                own.append(detector.find(frame, sample.width, sample.height, least))
        return findings

    def watch(self, detector: Detector) -> dict[str, float]:
        means = AveragePrecision.of(self.watched, *self.find([detector], self.watched)).means()
        return {name: value or 0.0 for name, value in means.items()}
