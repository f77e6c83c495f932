"""Another detector's findings, from a COCO results file."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray
from pydantic import FiniteFloat, TypeAdapter

from specks.datasets.coco import MAX_FILE_MB, NoArea, read_shape
from specks.datasets.dataset import Dataset, Sample
from specks.detections import Detections
from specks.errors import FileError, validated
from specks.evaluation.precision import MIN_CONFIDENCE
from specks.files import read_text


class _Result(TypedDict):
    image_id: int | str
    category_id: int
    bbox: NotRequired[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]
    segmentation: NotRequired[Any]
    score: FiniteFloat


class _Finding(NamedTuple):
    xyxy: tuple[float, float, float, float]
    confidence: float
    class_id: int
    outline: NDArray


def _finding(result: _Result, class_id: int, sample: Sample) -> _Finding:
    """Raises ValueError for a result that has no place."""
    try:
        shape = read_shape(result.get("segmentation"), (sample.width, sample.height))
    except NoArea:  # A detector may well give an empty mask.
        shape = None
    if "bbox" in result:
        x, y, width, height = result["bbox"]
        xyxy = x, y, x + width, y + height
    elif "segmentation" in result:
        xyxy = shape.bounds if shape else (0, 0, 0, 0)
    else:
        raise ValueError("has neither a bbox nor a segmentation")
    # An outline of one point covers nothing, whereas none at all would stand for the box.
    outline = shape.outline() if shape else np.zeros((3 * bool(result.get("segmentation")), 2))
    return _Finding(xyxy, result["score"], class_id, outline)


def _ranked(findings: list[_Finding], class_names: tuple[str, ...]) -> Detections:
    findings = sorted(findings, key=lambda own: -own.confidence)
    table = np.array([(*own.xyxy, own.confidence, own.class_id) for own in findings]).reshape(-1, 6)
    outlines = [own.outline for own in findings]
    columns = table[:, :4], table[:, 4], table[:, 5].astype(int)
    return Detections(*columns, class_names, outlines if any(map(len, outlines)) else None)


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
    tables: list[list[_Finding]] = [[] for _ in samples]
    for number, result in enumerate(results):
        image_id, category_id = result["image_id"], result["category_id"]
        if len(rows := rows_by_id[image_id]) != 1:
            fit = f"fits {len(rows)} of the images scored"
            raise FileError(file, f"image_id {image_id!r} {fit}; is it for another split?")
        if category_id not in class_ids:
            raise FileError(file, f"category_id {category_id} is none of {sorted(class_ids)}")
        if result["score"] >= MIN_CONFIDENCE:
            try:
                tables[rows[0]].append(_finding(result, class_ids[category_id], samples[rows[0]]))
            except ValueError as error:
                raise FileError(file, f"result {number} {error}") from None
    return [_ranked(table, dataset.class_names) for table in tables]
