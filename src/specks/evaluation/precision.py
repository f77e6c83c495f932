"""Average precision as COCO defines it, with no cap on the findings in an image."""

from dataclasses import dataclass
from typing import Self

import hotcoco
import numpy as np
from numpy.typing import NDArray

from specks.boxes import to_xywh
from specks.datasets import coco
from specks.datasets.dataset import Sample
from specks.detections import Detections

MIN_CONFIDENCE = 0.01
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # by area


@dataclass(frozen=True, eq=False)
class AveragePrecision:
    # (10 IoUs, 101 recalls, classes, all and each size); -1 where there are no objects
    precision: NDArray

    @classmethod
    def of(cls, samples: list[Sample], findings: list[Detections]) -> Self:
        truth = hotcoco.COCO(coco.to_json(findings[0].class_names, samples))
        rows = [
            np.c_[
                np.full(len(found), image_id),
                to_xywh(found.xyxy.astype(float)),
                found.confidence,
                found.class_id + 1,
            ]
            for image_id, found in enumerate(findings, 1)
        ]
        scoring = hotcoco.COCOeval(truth, truth.load_res(np.concatenate(rows)), "bbox")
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
