"""Average precision as COCO defines it, with no cap on the findings in an image."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Self

import hotcoco
import numpy as np
from numpy.typing import NDArray

from specks.boxes import to_xywh
from specks.datasets import coco
from specks.datasets.dataset import Sample
from specks.datasets.regions import with_crowds_by_class
from specks.detections import Detections

MIN_CONFIDENCE = 0.01
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # by area


def _rows(findings: list[Detections]) -> NDArray:
    rows = [
        np.c_[
            np.full(len(found), image_id),
            to_xywh(found.xyxy.astype(float)),
            found.confidence,
            found.class_id + 1,
        ]
        for image_id, found in enumerate(findings, 1)
    ]
    return np.concatenate(rows)


def _corners(xyxy: NDArray) -> list[float]:
    return xyxy[[0, 1, 2, 1, 2, 3, 0, 3]].tolist()


def _polygons(found: Detections) -> Iterator[list[float]]:
    """Yields x, y, x, y and so on for each finding, with the digits that written results have."""
    for xyxy, outline in zip_longest(found.xyxy, found.outlines or (), fillvalue=np.empty(0)):
        yield outline.astype(float).round(2).ravel().tolist() or _corners(xyxy)


@dataclass(frozen=True, eq=False)
class AveragePrecision:
    # (10 IoUs, 101 recalls, classes, all and each size); -1 where there are no objects
    precision: NDArray

    @classmethod
    def of(cls, samples: list[Sample], findings: list[Detections]) -> Self:
        """Scores the boxes."""
        samples = [with_crowds_by_class(s, len(findings[0].class_names)) for s in samples]
        truth = hotcoco.COCO(coco.to_json(findings[0].class_names, samples))
        results = truth.load_res(_rows(findings))
        return cls._scored(hotcoco.COCOeval(truth, results, "bbox"), findings)

    @classmethod
    def of_masks(cls, samples: list[Sample], findings: list[Detections]) -> Self | None:
        """Scores the outlines, if both sides have some. A finding that has none is its box."""
        has_outlines = any(found.outlines is not None for found in findings)
        if not (has_outlines and any(any(sample.shapes) for sample in samples)):
            return None
        samples = [with_crowds_by_class(s, len(findings[0].class_names)) for s in samples]
        labels = coco.to_json(findings[0].class_names, samples)
        rows = ((sample, row) for sample in samples for row in range(len(sample.xyxy)))
        for label, (sample, row) in zip(labels["annotations"], rows, strict=True):
            if shape := sample.shape(row):
                label |= coco.segmentation_fields(sample, shape)
            else:  # Its mask is unknown, so what is found in its box is neither right nor wrong.
                label |= {"segmentation": [_corners(sample.xyxy[row])], "iscrowd": 1}
        polygons: list[Any] = [[polygon] for found in findings for polygon in _polygons(found)]
        truth = hotcoco.COCO(labels)
        results = truth.load_res(_rows(findings), segmentation=polygons)
        return cls._scored(hotcoco.COCOeval(truth, results, "segm"), findings)

    @classmethod
    def _scored(cls, scoring: hotcoco.COCOeval, findings: list[Detections]) -> Self:
        scoring.params.max_dets = [max(1, *map(len, findings))]
        scoring.evaluate()
        scoring.accumulate()
        return cls(np.asarray(scoring.eval["precision"])[..., -1])  # type: ignore[index]

    def means(
        self, class_id: int | None = None, size: str | None = None
    ) -> dict[str, float | None]:
        """mAP50 and mAP50-95, or None where there are no objects."""
        chosen = self.precision[..., 0 if size is None else list(SIZES).index(size) + 1]
        chosen = chosen if class_id is None else chosen[..., [class_id]]
        chosen = chosen[..., chosen[0, 0] >= 0]
        if chosen.size == 0:
            return {"map50": None, "map50_95": None}
        return {"map50": float(chosen[0].mean()), "map50_95": float(chosen.mean())}
