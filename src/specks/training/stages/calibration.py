"""Picks a model's thresholds on images that took no part in training."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import Sample
from specks.detections import UNKNOWN, Detections
from specks.evaluation.matching import Matches
from specks.evaluation.precision import MIN_CONFIDENCE
from specks.evaluation.stops import Stops
from specks.evaluation.thresholds import DEFAULT, pick_thresholds
from specks.files import fingerprint
from specks.progress import log, reported
from specks.runtime.card import ModelCard, UnknownScales
from specks.runtime.detector import Detector
from specks.runtime.unknown import Candidates, combined
from specks.runtime.view_check import ViewFit
from specks.sources.reader import read_image
from specks.threads import map_ahead
from specks.training.engine.validation import ENOUGH_OBJECTS
from specks.training.finetuning import EarlierRun
from specks.training.plan import Plan
from specks.training.stages.false_stops import keep_budget, unknown_scales
from specks.training.storage import NEVER, Thresholds

_EVEN_ODDS = 0.5


class Searched(NamedTuple):
    sample: Sample
    candidates: Candidates
    fit: ViewFit | None = None  # Only a good frame's view is checked.


def search(detector: Detector, samples: list[Sample], doing: str) -> Iterator[tuple[Searched, str]]:
    """Yields what all the model's parts find in each sample, and its file's fingerprint."""
    card = detector.card

    def load(sample: Sample) -> tuple:
        frame = read_image(sample.image)
        prepared, size = detector.prepare(frame), (frame.width, frame.height)
        white = card.preparation.white
        fit = None if len(sample.xyxy) else card.appearance.fit(prepared, white, size)
        return sample, frame, prepared, fit, fingerprint(sample.image)

    loaded = reported(map_ahead(load, samples), len(samples), doing)
    for sample, frame, prepared, fit, identity in loaded:
        yield Searched(sample, detector.search(frame, prepared, MIN_CONFIDENCE), fit), identity


def search_good(
    detector: Detector, samples: list[Sample], least: int, deadline: float
) -> dict[str, Searched]:
    """Searches good frames that the model has never seen. Returns them by their fingerprints.

    The first `least` are needed for the budget, so they are searched whatever the time.
    """
    order = [samples[row] for row in np.random.default_rng(0).permutation(len(samples))]
    trained_on, good = set(detector.card.trained_on), {}
    for searched, identity in search(detector, order, "searching held-back good frames"):
        if identity not in trained_on:
            good[identity] = searched
        if len(good) >= least and time.monotonic() > deadline:
            break
    return good


@dataclass(frozen=True)
class Calibration:
    plan: Plan
    validation: list[Searched]  # These have objects.
    good: list[Searched]
    can_judge: bool  # whether the validation images are enough to pick thresholds on
    labels: NDArray  # This counts each class's training boxes.
    earlier: EarlierRun | None

    def _known(self, searched: Searched) -> Detections:
        found = searched.candidates.found
        return found[found.labels != UNKNOWN] if self.plan.finds_unknown else found

    @property
    def _kept_levels(self) -> Thresholds | None:
        """These are the earlier run's, if it had more good frames than the few here."""
        if self.earlier and len(self.good) < self.plan.recipe.calibration.least_frames:
            levels = self.earlier.thresholds
            return levels if levels.good_frames > len(self.good) else None
        return None

    def _by_labels(self) -> tuple[NDArray, float]:
        """Returns each class's threshold, and the stop threshold that the labels suggest."""
        spec, earlier, scored = self.plan.spec, self.earlier, self.validation + self.good
        samples, findings = [own.sample for own in scored], list(map(self._known, scored))
        classes, matches = len(spec.class_names), Matches.of(samples, findings)
        if self.can_judge:
            levels = np.array(pick_thresholds(matches, classes))
            stop = Stops.of(samples, findings).threshold()
        else:
            levels = np.full(classes, spec.architecture.default_threshold)
            stop = DEFAULT if self.labels.any() else _EVEN_ODDS
        levels[self.labels == 0] = NEVER  # A class that was never taught is never reported.
        if earlier:
            validated = np.bincount(matches.true_class, minlength=classes) >= ENOUGH_OBJECTS
            is_judged = validated[earlier.own_ids] & self.can_judge
            kept = earlier.is_known & (earlier.is_lacking | ~is_judged)
            levels[earlier.own_ids[kept]] = np.array(earlier.thresholds.by_class)[kept]
            if not self.can_judge or self._kept_levels:
                stop = earlier.thresholds.stop
            elif earlier.is_lacking.any():  # A higher one might pass objects that were not seen.
                stop = min(stop, earlier.thresholds.stop)
        return levels, stop

    def _with_good_views(self, card: ModelCard) -> ModelCard:
        """Widens the view check a little, so that it accepts the good frames."""
        normal, settings = card.appearance, self.plan.recipe.calibration
        most, distances = (
            settings.most_view_distance,
            (own.fit.distance for own in self.good if own.fit),
        )
        widened = [min(settings.view_margin * own, most) for own in distances if own <= most]
        sizes = [(own.sample.width, own.sample.height) for own in self.good]
        changes = {
            "limit": max([normal.limit, *widened]),
            "smallest_wh": tuple(np.min([normal.smallest_wh, *sizes], 0).tolist()),
            "largest_wh": tuple(np.max([normal.largest_wh, *sizes], 0).tolist()),
        }
        return card.model_copy(update={"appearance": normal.model_copy(update=changes)})

    def _unknown(self, judged: list[Searched], guess: float, *, has_known: bool) -> UnknownScales:
        """The known classes set the scale, and keep half of the budget."""
        if (kept := self._kept_levels) and kept.unknown:
            return kept.unknown
        budget, settings, anchor = self.plan.false_stops or 0, self.plan.recipe.calibration, guess
        if has_known:
            scores = np.array([self._known(own).confidence.max(initial=0) for own in judged])
            anchor = keep_budget(scores, 0, budget, guess).thresholds[0]
        share = budget / (4 if has_known else 2)
        candidates = [own.candidates for own in judged]
        return unknown_scales(candidates, self.plan.painted_class, share, anchor, settings)

    def card(self, card: ModelCard) -> ModelCard:
        """Returns the card with all its thresholds."""
        levels, stop = self._by_labels()
        card = self._with_good_views(card)
        judged = [own for own in self.good if not fault_of(own, card)]
        if faulty := [own for own in self.good if fault_of(own, card)]:
            example = f"{faulty[0].sample.image}: {fault_of(faulty[0], card)}"
            log.warning("%d good frames cannot be judged, such as %s", len(faulty), example)
        changes: dict[str, object] = {"thresholds": tuple(levels.tolist()), "stop_threshold": stop}
        if self.plan.finds_unknown:
            is_known = (levels < NEVER) & (np.array(card.class_names) != UNKNOWN)
            changes["unknown"] = self._unknown(judged or self.good, stop, has_known=is_known.any())
        card = card.model_copy(update=changes)
        if self.good and (budget := self.plan.false_stops):
            findings = (combined(own.candidates, card) for own in judged)
            scores = np.array([own.confidence.max(initial=0) for own in findings])
            kept = keep_budget(scores, len(faulty), budget, stop)
            changes["false_stops"] = kept
            if len(scores) and scores.max() >= kept.thresholds[-1] and kept.supported[0] > budget:
                worst = judged[scores.argmax()].sample.image
                log.warning("%s stops at any usable threshold; is it really good?", worst)
            changes["stop_threshold"] = stop = kept.thresholds[0]
        if self.plan.finds_unknown:
            levels[card.class_names.index(UNKNOWN)] = stop
        return card.model_copy(update=changes | {"thresholds": tuple(levels.tolist())})


def fault_of(searched: Searched, card: ModelCard) -> str:
    """Returns why a frame cannot be judged, or nothing if it can."""
    fit = searched.fit
    return fit.cause if fit and fit.distance > card.appearance.limit else ""
