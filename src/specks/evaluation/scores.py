"""Findings on labelled images, and every figure that follows from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from specks.boxes import area
from specks.datasets.dataset import Sample
from specks.detections import Detections
from specks.evaluation.assessment import Assessment, assess
from specks.evaluation.matching import Matches, rates
from specks.evaluation.precision import SIZES, AveragePrecision
from specks.evaluation.stops import Stops, placement_trial


@dataclass(frozen=True, eq=False)
class Evaluation:
    samples: list[Sample]
    findings: list[Detections]  # down to a confidence of 0.01
    thresholds: tuple[float, ...]
    split: str
    trained_on: frozenset[int] = frozenset()  # rows of the samples that the model trained on
    tuned_on: frozenset[int] = frozenset()  # and those that picked its checkpoint and thresholds
    history_known: bool = True  # False when nobody can tell, as for another detector's results
    stop_threshold: float | None = None
    faults: tuple[str, ...] = ()  # why each frame's view cannot be judged, if views were checked
    budget: float | None = None  # the share of false stops that the model was trained for

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.findings[0].class_names

    @cached_property
    def matches(self) -> Matches:
        return Matches.of(self.samples, self.findings)

    @cached_property
    def average_precision(self) -> AveragePrecision:
        return AveragePrecision.of(self.samples, self.findings)

    @cached_property
    def mask_precision(self) -> AveragePrecision | None:
        return AveragePrecision.of_masks(self.samples, self.findings)

    @cached_property
    def reported(self) -> NDArray:
        """Which of the matched findings pass their class's threshold."""
        return (
            self.matches.confidence >= np.array(self.thresholds, np.float32)[self.matches.class_id]
        )

    @cached_property
    def confusion(self) -> NDArray:
        return self.matches.confusion(self.reported, len(self.class_names))

    @cached_property
    def stops(self) -> Stops:
        return Stops.of(self.samples, self.findings, self.faults)

    @cached_property
    def station(self) -> dict[str, Any]:
        """The figures at the threshold that a station would use."""
        threshold = self.stop_threshold or self.stops.threshold()
        confusion = self.matches.confusion(
            self.matches.confidence >= threshold, len(self.class_names)
        )
        return self.stops.summary(threshold) | {
            "by_threshold": self.stops.table(threshold),
            "trial": placement_trial(confusion, self.class_names),
        }

    def _figures(
        self,
        objects: NDArray,
        alarms: NDArray,
        class_id: int | None = None,
        size: str | None = None,
    ) -> dict[str, Any]:
        """Over the labels and the false alarms that two masks choose."""
        matches = self.matches
        hits = objects[matches.label[self.reported & matches.is_hit]].sum()
        false = (alarms & self.reported & ~matches.is_hit).sum()
        precision, recall, f1 = map(float, rates(hits, hits + false, objects.sum()))
        masks = self.mask_precision.means(class_id) if self.mask_precision and not size else {}
        return {
            "precision": precision,
            "recall": recall,
            "f1": f1,
            **self.average_precision.means(class_id, size),
            **{f"mask_{name}": value for name, value in masks.items()},
            "objects": int(objects.sum()),
            "missed": int(objects.sum() - hits),
            "false_alarms": int(false),
        }

    @cached_property
    def overall(self) -> dict[str, Any]:
        return self._figures(self.matches.true_class >= 0, self.matches.class_id >= 0)

    @cached_property
    def by_class(self) -> dict[str, dict[str, Any]]:
        """Classes that have neither objects nor false alarms are left out."""
        matches, scores = self.matches, {}
        for class_id in np.union1d(matches.true_class, matches.class_id[self.reported]).tolist():
            masks = matches.true_class == class_id, matches.class_id == class_id
            figures = self._figures(*masks, class_id=class_id)
            scores[self.class_names[class_id]] = figures | {"threshold": self.thresholds[class_id]}
        return scores

    @cached_property
    def by_size(self) -> dict[str, dict[str, Any]]:
        true, found = area(self.matches.true_xyxy), area(self.matches.xyxy)
        return {
            size: self._figures(
                (low <= true) & (true < high), (low <= found) & (found < high), size=size
            )
            for size, (low, high) in SIZES.items()
        }

    @cached_property
    def unseen(self) -> Self | None:
        """The images that neither trained nor tuned the model, if it trained on others here."""
        met = self.trained_on | self.tuned_on
        rows = [row for row in range(len(self.samples)) if row not in met]
        if not rows or not self.trained_on:
            return None
        samples, findings = [self.samples[r] for r in rows], [self.findings[r] for r in rows]
        faults = tuple(self.faults[row] for row in rows) if self.faults else ()
        seen: dict[str, Any] = {"trained_on": frozenset(), "tuned_on": frozenset()}
        return replace(self, samples=samples, findings=findings, faults=faults, **seen)

    @cached_property
    def assessment(self) -> Assessment:
        return assess(self)

    @property
    def provenance(self) -> str:
        """One sentence on what was scored, and whether the model had met it."""
        part = "the whole set" if self.split == "all" else f"the {self.split} split"
        scored = f"Scored {part}, {len(self.samples)} images."
        if not self.history_known:
            return f"{scored} Thresholds were picked on these same images."
        if self.trained_on:
            trained = f"The model TRAINED on {len(self.trained_on)} of them"
            return f"{scored} {trained}, so these figures flatter it."
        if self.tuned_on:
            tuned = f"{len(self.tuned_on)} picked its checkpoint and thresholds"
            return f"{scored} None trained the model, but {tuned}."
        return f"{scored} The model had seen none of them."

    def summary(self) -> dict[str, Any]:
        """What `specks eval --json` prints."""
        return {
            "assessment": self.assessment._asdict(),
            **self.overall,
            "split": self.split,
            "images": len(self.samples),
            "trained_on": len(self.trained_on) if self.history_known else None,
            "tuned_on": len(self.tuned_on) if self.history_known else None,
            "unseen": self.unseen and {"images": len(self.unseen.samples), **self.unseen.overall},
            "classes": self.by_class,
            "sizes": self.by_size,
            "station": self.station,
            "confusion": {"labels": [*self.class_names, None], "counts": self.confusion.tolist()},
        }
