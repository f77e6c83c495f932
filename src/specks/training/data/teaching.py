"""Distillation: a teacher's findings become soft labels, once, before the first step.

Boxes carry over between any two architectures, and the student's steps cost nothing extra.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets.dataset import Dataset, Sample, class_counts
from specks.datasets.shapes import Polygons
from specks.datasets.similarity import identical_files
from specks.detections import Detections
from specks.errors import FileError
from specks.evaluation.evaluate import find_in, unlabelled_samples
from specks.evaluation.matching import UNMATCHED, greedy
from specks.files import StrPath, fingerprint
from specks.runtime.detector import Detector
from specks.runtime.session import model_file

_MOST_UNLABELLED = 100_000
_SHARPNESS = 3  # of the rise from "nothing" to "an object" around the teacher's threshold
_LEAST_CERTAINTY = 0.15
_SAME_PLACE_IOU = 0.3


def certainty(confidence: NDArray, threshold: NDArray) -> NDArray:
    """Maps a confidence to a certainty that is a half at the model's threshold."""
    level = confidence.clip(1e-4, 1 - 1e-4)
    return 1 / (1 + ((1 - level) / level * threshold / (1 - threshold + 1e-4)) ** _SHARPNESS)


def with_findings(sample: Sample, found: Detections, sure: NDArray) -> Sample:
    """Adds the findings that lie on no box yet, since a second would compete for its cells."""
    _, later, _ = boxes.overlapping_pairs(np.r_[sample.xyxy, found.xyxy], _SAME_PLACE_IOU)
    new = (sure >= _LEAST_CERTAINTY) & ~np.isin(np.arange(len(found)) + len(sample.xyxy), later)
    outlines = found[new].outlines or [()] * int(new.sum())
    shapes = sample.shapes or (None,) * len(sample.xyxy)
    shapes += tuple(Polygons.of(outline) if len(outline) else None for outline in outlines)
    return replace(
        sample,
        xyxy=np.r_[sample.xyxy, found.xyxy[new]],
        class_id=np.r_[sample.class_id, found.class_id[new]],
        certainty=np.r_[sample.certainties, sure[new]],
        shapes=shapes if any(shapes) else (),
    )


def taught(sample: Sample, found: Detections, sure: NDArray, *, is_labelled: bool) -> Sample:
    """Adds a teacher's findings to a sample. Labels and teacher count half each."""
    label = greedy(found.xyxy, sample.xyxy, found.class_id, sample.class_id)
    hit = label != UNMATCHED
    xyxy, agreed = sample.xyxy.copy(), np.zeros(len(sample.xyxy))
    xyxy[label[hit]] = (xyxy[label[hit]] + found.xyxy[hit]) / 2
    agreed[label[hit]] = sure[hit]
    sample = replace(sample, xyxy=xyxy, certainty=(1 + agreed) / 2)
    return with_findings(sample, found, sure / 2 if is_labelled else sure)


class Teacher:
    def __init__(self, model: StrPath, unlabelled: StrPath | None) -> None:
        self._file = model_file(model)
        self._detector = Detector.load(self._file)
        self._unlabelled = unlabelled_samples(unlabelled, _MOST_UNLABELLED) if unlabelled else []
        self.identity = f"{fingerprint(self._file)}+{len(self._unlabelled)}"
        self.trained_on = self._detector.card.trained_on

    def _class_ids(self, dataset: Dataset) -> NDArray:
        """The set's id for each of the teacher's classes, or -1."""
        names, known = dataset.class_names, self._detector.class_names
        ids = {name.casefold(): index for index, name in enumerate(names)}
        table = np.array([ids.get(name.casefold(), -1) for name in known])
        used = np.flatnonzero(class_counts(dataset.samples, len(names)))
        if missing := [names[index] for index in used if index not in table]:
            cause = f"cannot teach {', '.join(missing)}: its classes are {', '.join(known)}"
            raise FileError(self._file, cause)
        return table

    def label(self, dataset: Dataset, training: list[Sample]) -> list[Sample]:
        """Labels the training samples, and the unlabelled frames that are not in the set."""
        table, thresholds = self._class_ids(dataset), np.array(self._detector.card.thresholds)
        copies = identical_files(self._unlabelled, dataset.samples)
        samples = training + [sample for sample in self._unlabelled if sample not in copies]
        labelled = []
        for row, found in enumerate(find_in(self._detector, samples, "teaching")):
            found = found[table[found.class_id] >= 0]
            sure = certainty(found.confidence, thresholds[found.class_id])
            found = replace(found, class_id=table[found.class_id], class_names=dataset.class_names)
            labelled.append(taught(samples[row], found, sure, is_labelled=row < len(training)))
        return labelled
