"""Which finding answers which label, at an IoU of 0.5, by COCO's greedy rule."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets.dataset import Sample
from specks.detections import Detections

MIN_IOU = 0.5
UNMATCHED = -1


def greedy(
    found_xyxy: NDArray, true_xyxy: NDArray, found_class: NDArray, true_class: NDArray
) -> NDArray:
    """For each finding, most confident first, the row of its label, or UNMATCHED."""
    count = len(found_xyxy)
    found, true, overlap = boxes.overlapping_pairs(np.concatenate([found_xyxy, true_xyxy]), MIN_IOU)
    across = (found < count) & (true >= count)
    found, true, overlap = found[across], true[across] - count, overlap[across]
    is_same_class = found_class[found] == true_class[true]
    order = np.lexsort((-true, -overlap, found))
    order = order[is_same_class[order]]
    label_of, taken = np.full(count, UNMATCHED), set()
    for finding, label in zip(found[order].tolist(), true[order].tolist(), strict=True):
        if label_of[finding] == UNMATCHED and label not in taken:
            label_of[finding] = label
            taken.add(label)
    return label_of


@dataclass(frozen=True, eq=False)
class Matches:
    """The findings and the labels of many images, as two flat tables."""

    image: NDArray  # of each finding
    xyxy: NDArray
    confidence: NDArray
    class_id: NDArray
    label: NDArray  # the row below that it found, or UNMATCHED
    true_image: NDArray
    true_xyxy: NDArray
    true_class: NDArray

    @classmethod
    def of(cls, samples: list[Sample], findings: list[Detections]) -> Self:
        tables, labels_before = [], 0
        for image, (sample, found) in enumerate(zip(samples, findings, strict=True)):
            xyxy, class_id = sample.xyxy[sample.is_object], sample.class_id[sample.is_object]
            label = greedy(found.xyxy, xyxy, found.class_id, class_id)
            counts = np.ones(len(found), bool)
            for row in sample.crowd:
                inside = boxes.intersection(found.xyxy, sample.xyxy[row]) >= MIN_IOU * boxes.area(
                    found.xyxy
                )
                is_hidden = (found.class_id == sample.class_id[row]) | (sample.finished is not None)
                counts &= ~(inside & is_hidden & (label == UNMATCHED))
            found, label = found[counts], label[counts]
            label[label != UNMATCHED] += labels_before
            labels_before += len(xyxy)
            of_findings = np.full(len(found), image), found.xyxy, found.confidence, found.class_id
            tables.append((*of_findings, label, np.full(len(xyxy), image), xyxy, class_id))
        return cls(*(np.concatenate(column) for column in zip(*tables, strict=True)))

    @property
    def is_hit(self) -> NDArray:
        return self.label != UNMATCHED

    def curve(self, class_id: int | None, levels: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Precision, recall and F1 at each confidence level, for one class or all pooled."""
        own = np.ones(len(self.label), bool) if class_id is None else self.class_id == class_id
        objects = len(self.true_class) if class_id is None else (self.true_class == class_id).sum()
        found, hits = (
            rows.sum() - np.sort(self.confidence[rows]).searchsorted(levels)
            for rows in (own, own & self.is_hit)
        )
        return rates(hits, found, objects)

    def mistakes(self, reported: NDArray) -> tuple[NDArray, NDArray]:
        """The rows of the missed labels and of the false alarms, given the findings reported."""
        missed = np.ones(len(self.true_class), bool)
        missed[self.label[reported & self.is_hit]] = False
        return np.flatnonzero(missed), np.flatnonzero(reported & ~self.is_hit)

    def confusion(self, reported: NDArray, classes: int) -> NDArray:
        """Counts by true class (rows) and found class (columns). The last of each is "nothing"."""
        missed, false = self.mistakes(reported)
        truth = np.full(len(false), classes)
        missed_in, false_in = self.true_image[missed], self.image[false]
        any_class = np.zeros(len(false) + len(missed))
        for image in np.intersect1d(missed_in, false_in):
            alarms = slice(*false_in.searchsorted([image, image + 1]))
            rows = missed[slice(*missed_in.searchsorted([image, image + 1]))]
            label = greedy(self.xyxy[false[alarms]], self.true_xyxy[rows], any_class, any_class)
            truth[alarms] = np.where(label == UNMATCHED, classes, self.true_class[rows[label]])
        matrix = np.zeros((classes + 1, classes + 1), int)
        hits = self.class_id[reported & self.is_hit]
        np.add.at(matrix, (np.r_[hits, truth], np.r_[hits, self.class_id[false]]), 1)
        matrix[:-1, -1] = np.bincount(self.true_class, minlength=classes) - matrix[:-1].sum(1)
        return matrix


def rates(
    hits: NDArray, found: NDArray, objects: NDArray | int
) -> tuple[NDArray, NDArray, NDArray]:
    """Precision, recall and F1. Each is 0 where there is nothing to divide by."""
    precision, recall = hits / np.maximum(found, 1), hits / np.maximum(objects, 1)
    return precision, recall, 2 * hits / np.maximum(found + objects, 1)
