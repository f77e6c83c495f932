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
from specks.runtime.card import ModelCard
from specks.runtime.detector import Detector
from specks.runtime.unknown import Candidates, combined
from specks.runtime.view_check import ViewFit
from specks.sources.reader import read_image
from specks.threads import map_ahead
from specks.training.engine.validation import ENOUGH_OBJECTS
from specks.training.finetuning import EarlierRun
from specks.training.plan import Plan
from specks.training.stages.false_stops import (
    HIGHEST,
    keep_budget,
    known_anchor,
    unknown_scales,
)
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

    def _with_budget(
        self, card: ModelCard, judged: list[Searched], *, spares_known: bool
    ) -> ModelCard:
        """Sets the scales of `unknown`, and the station's threshold.

        With `spares_known`, a good frame with a rare unknown finding raises only that part's level,
        and counts as a stop. Otherwise it raises the threshold, and far more known objects pass.
        """
        budget, settings = self.plan.false_stops or 0, self.plan.recipe.calibration
        guess = anchor = card.stop_threshold
        known = np.array([self._known(own).confidence.max(initial=0) for own in judged])
        if self.plan.finds_unknown:
            if _has_known(card) and judged:  # The known classes set the scale.
                anchor = known_anchor(known, budget, guess, settings)
            if not spares_known:
                settings = settings.model_copy(update={"most_spreads": 0})
            scales = self._kept_levels and self._kept_levels.unknown
            good = [own.candidates for own in judged or self.good]
            share = budget / (4 if _has_known(card) else 2)  # Known classes take their half.
            scales = scales or unknown_scales(
                good, self.plan.painted_class, share, anchor, settings
            )
            card = card.model_copy(update={"unknown": scales})
        if not (self.good and budget):
            return card
        findings = (combined(own.candidates, card) for own in judged)
        scores = np.array([own.confidence.max(initial=0) for own in findings])
        scores = scores[~((scores >= anchor) & (scores > known) & spares_known)]
        kept = keep_budget(scores, len(self.good) - len(scores), budget, guess)
        return card.model_copy(update={"false_stops": kept, "stop_threshold": kept.thresholds[0]})

    def card(self, card: ModelCard) -> ModelCard:
        """Returns the card with all its thresholds."""
        levels, guess = self._by_labels()
        changes = {"thresholds": tuple(levels.tolist()), "stop_threshold": guess}
        first = self._with_good_views(card).model_copy(update=changes)
        judged = [own for own in self.good if not fault_of(own, first)]
        if faulty := [own for own in self.good if fault_of(own, first)]:
            example = f"{faulty[0].sample.image}: {fault_of(faulty[0], first)}"
            log.warning("%d good frames cannot be judged, such as %s", len(faulty), example)
        card = self._with_budget(first, judged, spares_known=False)
        if not self.plan.finds_unknown:
            return card
        if _has_known(card):
            sparing = self._with_budget(first, judged, spares_known=True)
            card = card if _keeps_budget(card) and not _keeps_budget(sparing) else sparing
        for own in judged:
            if combined(own.candidates, card).confidence.max(initial=0) >= HIGHEST:
                log.warning("%s stops at any threshold; is it really good?", own.sample.image)
        levels[card.class_names.index(UNKNOWN)] = card.stop_threshold
        return card.model_copy(update={"thresholds": tuple(levels.tolist())})


def _has_known(card: ModelCard) -> bool:
    classes = zip(card.class_names, card.thresholds, strict=True)
    return any(name != UNKNOWN and level < NEVER for name, level in classes)


def _keeps_budget(card: ModelCard) -> bool:
    return bool((own := card.false_stops) and own.supported[0] <= own.budget)


def fault_of(searched: Searched, card: ModelCard) -> str:
    """Returns why a frame cannot be judged, or nothing if it can."""
    fit = searched.fit
    return fit.cause if fit and fit.distance > card.appearance.limit else ""
