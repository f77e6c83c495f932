"""Where a model and the labels firmly disagree: the places for a person to look at first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.datasets.dataset import Dataset, Problem, Sample
from specks.datasets.regions import holds
from specks.detections import Detections
from specks.drawing import FINDING_COLOUR, LABEL_COLOUR, magnified
from specks.evaluation.evaluate import score_detector
from specks.evaluation.matching import MIN_IOU, UNMATCHED, greedy
from specks.evaluation.scores import Evaluation
from specks.reports.page import picture
from specks.runtime.detector import Detector
from specks.sources.reader import read_image
from specks.threads import map_ahead

Kind = Literal["unlabelled", "wrong class", "wrong box", "nothing there"]
KINDS: tuple[Kind, ...] = "unlabelled", "wrong class", "wrong box", "nothing there"
_NEAR_IOU = 0.2  # touching neighbours share less
_INSIDE = 0.7
_MOST_SHOWN = 120  # of each kind
_DOUBTFUL = 0.3  # of a class's threshold: under this the model sees nothing of the class
_KNOWN_RECALL = 0.7  # a model that misses more of a class cannot contradict its labels


@dataclass(frozen=True, eq=False)
class Suspect:
    kind: Kind
    sample: Sample
    xyxy: NDArray  # of the finding; of the label if nothing is there
    labelled: str | None
    found: str | None
    confidence: float  # of the finding; the little that the model has if nothing is there

    @property
    def claim(self) -> str:
        finding = f"{self.found} {self.confidence:.2f}"
        return {
            "unlabelled": f"{finding} has no label",
            "wrong class": f"labelled {self.labelled}, but looks like {finding}",
            "wrong box": f"{finding} does not fit the box of its label",
            "nothing there": f"labelled {self.labelled}, but nothing is found",
        }[self.kind]

    def problem(self) -> Problem:
        x, y = boxes.centres(self.xyxy)
        return Problem.warning(self.sample.image, f"at ({x:.0f}, {y:.0f}), {self.claim}")

    def to_record(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "file": str(self.sample.image),
            "xyxy": self.xyxy.astype(float).round(2).tolist(),
            "labelled": self.labelled,
            "found": self.found,
            "confidence": round(self.confidence, 5),
        }


def _suspects_in(
    sample: Sample, found: Detections, thresholds: NDArray, is_known: NDArray
) -> Iterator[Suspect]:
    names = found.class_names
    found = found[found.confidence >= _DOUBTFUL * thresholds[found.class_id]]
    is_sure = found.confidence >= thresholds[found.class_id]
    if sample.finished is not None:
        is_sure &= holds(sample.finished, found.xyxy)
    label_of = greedy(found.xyxy, sample.xyxy, found.class_id, sample.class_id)
    is_backed = np.isin(np.arange(len(sample.xyxy)), label_of) | ~sample.is_object
    is_settled = np.isin(np.arange(len(sample.xyxy)), label_of[is_sure])
    for row in np.flatnonzero(is_sure & (label_of == UNMATCHED)):
        box, class_id = found.xyxy[row], found.class_id[row]
        overlap, same = boxes.iou(box, sample.xyxy), sample.class_id == class_id
        shared = same * boxes.intersection(box, sample.xyxy)
        is_within = (shared > 0) & (shared.sum() > _INSIDE * boxes.area(box))
        finding = names[class_id], float(found.confidence[row])
        rivals = (overlap >= MIN_IOU) | (same & (is_within | (overlap >= _NEAR_IOU) & ~is_settled))
        if not rivals.any():
            yield Suspect("unlabelled", sample, box, None, *finding)
        elif not is_backed[label := (rivals * (overlap + 1)).argmax()]:
            is_backed[label] = True
            kind: Kind = "wrong box" if same[label] else "wrong class"
            yield Suspect(kind, sample, box, names[sample.class_id[label]], *finding)
    for label in np.flatnonzero(~is_backed & is_known[sample.class_id]):
        if not (boxes.iou(sample.xyxy[label], found.xyxy) >= _NEAR_IOU).any():
            name = names[sample.class_id[label]]
            yield Suspect("nothing there", sample, sample.xyxy[label], name, None, 0)


def suspects(evaluation: Evaluation) -> list[Suspect]:
    """By kind, and the surest first."""
    thresholds, scores = np.array(evaluation.thresholds), evaluation.by_class
    recalls = [scores[name]["recall"] if name in scores else 0 for name in evaluation.class_names]
    every = (
        suspect
        for sample, found in zip(evaluation.samples, evaluation.findings, strict=True)
        for suspect in _suspects_in(sample, found, thresholds, np.array(recalls) >= _KNOWN_RECALL)
    )
    return sorted(every, key=lambda suspect: (KINDS.index(suspect.kind), -suspect.confidence))


def suspects_of(detector: Detector, dataset: Dataset, bits: int | None = None) -> list[Suspect]:
    """In every split. Images that cannot be read have been reported already, and are left out."""
    broken = {problem.file for problem in dataset.problems if problem.severity == "error"}
    samples = [sample for sample in dataset.samples if str(sample.image) not in broken]
    if not samples:
        return []
    return suspects(score_detector(detector, replace(dataset, samples=samples), "all", bits))


def _crops(chosen: list[Suspect]) -> dict[Suspect, NDArray]:
    """Each one's surroundings, with the labels there and the finding."""

    def of_one_image(own: list[Suspect]) -> dict[Suspect, NDArray]:
        rgb = images.viewable(read_image(own[0].sample.image).pixels)
        return {
            one: magnified(
                rgb,
                one.xyxy,
                {LABEL_COLOUR: one.sample.xyxy, FINDING_COLOUR: one.xyxy[None][: bool(one.found)]},
            )
            for one in own
        }

    by_file = sorted(chosen, key=lambda suspect: suspect.sample.image)
    groups = (list(own) for _, own in groupby(by_file, lambda suspect: suspect.sample.image))
    return {one: crop for part in map_ahead(of_one_image, groups) for one, crop in part.items()}


def galleries(every: list[Suspect]) -> list[dict[str, object]]:
    by_kind = {kind: [one for one in every if one.kind == kind] for kind in KINDS}
    crops = _crops([one for own in by_kind.values() for one in own[:_MOST_SHOWN]])
    return [
        {
            "kind": kind,
            "count": len(own),
            "crops": [
                {"uri": picture(crops[one]), "caption": one.claim, "file": one.sample.name}
                for one in own[:_MOST_SHOWN]
            ],
        }
        for kind, own in by_kind.items()
    ]
