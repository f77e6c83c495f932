"""Another detector's findings, from a COCO results file."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import TypedDict

import numpy as np
from pydantic import FiniteFloat, TypeAdapter

from specks.datasets.coco import MAX_FILE_MB
from specks.datasets.dataset import Dataset, Sample
from specks.detections import Detections
from specks.errors import FileError, validated
from specks.evaluation.precision import MIN_CONFIDENCE
from specks.files import read_text


class _Result(TypedDict):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    score: FiniteFloat


def _ids(sample: Sample) -> set[int | str]:
    """A COCO set's own id; else the image's name, with or without its suffix."""
    if sample.coco_id is not None:
        return {sample.coco_id}
    name = PurePosixPath(sample.name)
    ids: set[int | str] = {sample.name, name.name, name.stem, str(name.with_suffix(""))}
    return ids | {int(name.stem)} if name.stem.isdecimal() else ids


def read_results(file: Path, dataset: Dataset, samples: list[Sample]) -> list[Detections]:
    with validated(file):
        results = TypeAdapter(list[_Result]).validate_json(read_text(file, MAX_FILE_MB))
    rows_by_id = defaultdict(list)
    for row, sample in enumerate(samples):
        for image_id in _ids(sample):
            rows_by_id[image_id].append(row)
    class_ids = dataset.coco_categories or {n: n for n in range(len(dataset.class_names))}
    tables: list[list[tuple[float, ...]]] = [[] for _ in samples]
    for result in results:
        image_id, category_id = result["image_id"], result["category_id"]
        if len(rows := rows_by_id[image_id]) != 1:
            fit = f"fits {len(rows)} of the images scored"
            raise FileError(file, f"image_id {image_id!r} {fit}; is it for another split?")
        if category_id not in class_ids:
            raise FileError(file, f"category_id {category_id} is none of {sorted(class_ids)}")
        if result["score"] >= MIN_CONFIDENCE:
            x, y, width, height = result["bbox"]
            tables[rows[0]].append(
                (x, y, x + width, y + height, result["score"], class_ids[category_id])
            )
    ranked = (np.array(sorted(table, key=lambda row: -row[4])).reshape(-1, 6) for table in tables)
    return [Detections(t[:, :4], t[:, 4], t[:, 5].astype(int), dataset.class_names) for t in ranked]
