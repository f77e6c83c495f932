"""How good the live model is, and whether more labels still help."""

from typing import NamedTuple

import numpy as np

from specks import boxes
from specks.datasets.dataset import Sample
from specks.detections import Detections
from specks.evaluation.matching import Matches
from specks.evaluation.precision import MIN_CONFIDENCE, AveragePrecision
from specks.evaluation.thresholds import pick_thresholds
from specks.labelling.lessons import Lesson
from specks.runtime.detector import Detector
from specks.sources.reader import read_image
from specks.threads import map_ahead

LEAST_SCORED = 10  # objects
_LEAST_FOR_A_TREND = 30
_EARLIER_SHARE = 2 / 3  # A trend compares with a model that had this share of the labels at most.
_REAL_GAIN = 0.02


class Score(NamedTuple):
    map50: float
    objects: int  # held out
    trained_on: int
    threshold: float  # This confidence separates hits from false alarms best.
    earlier_map50: float | None = None  # on the same regions
    earlier_trained_on: int | None = None
    more_helps: bool | None = None


def _find(detectors: list[Detector], sample: Sample) -> list[Detections]:
    assert sample.finished is not None
    around = [*sample.finished[:, :2].min(0), *sample.finished[:, 2:].max(0)]
    frame = read_image(sample.image)
    region = boxes.clip(np.array(around), frame.width, frame.height).astype(int)
    return [
        own.search(frame, own.prepare(frame), MIN_CONFIDENCE, region=region).found
        for own in detectors
    ]


class Scorer:
    def __init__(self) -> None:
        self._models: dict[int, Detector] = {}  # the last one for each number of training objects

    def score(self, detector: Detector, lesson: Lesson) -> Score | None:
        trained_on, samples = lesson.objects, lesson.held_out
        kept = {n: own for n, own in self._models.items() if own.class_names == lesson.class_names}
        before = max((n for n in kept if n <= _EARLIER_SHARE * trained_on), default=0)
        self._models = {n: own for n, own in kept.items() if n >= before} | {trained_on: detector}
        if (objects := sum(int(sample.is_object.sum()) for sample in samples)) < LEAST_SCORED:
            return None
        detectors = (
            [detector, kept[before]] if before and objects >= _LEAST_FOR_A_TREND else [detector]
        )
        findings = [
            list(own)
            for own in zip(*map_ahead(lambda s: _find(detectors, s), samples), strict=True)
        ]
        now, *earlier = (
            AveragePrecision.of(samples, own).means()["map50"] or 0 for own in findings
        )
        thresholds = pick_thresholds(Matches.of(samples, findings[0]), len(lesson.class_names))
        score = Score(now, objects, trained_on, round(sum(thresholds) / len(thresholds), 2))
        if not earlier:
            return score
        return score._replace(
            earlier_map50=earlier[0],
            earlier_trained_on=before,
            more_helps=now - earlier[0] > _REAL_GAIN,
        )
