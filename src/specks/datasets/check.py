"""The full check of a data set: what loading finds, and what only decoding every image shows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import Dataset, Problem, Sample, class_counts
from specks.datasets.load import load_dataset
from specks.datasets.similarity import compare_images, groups
from specks.files import StrPath


def _same_labels(first: Sample, second: Sample) -> bool:
    rows = (
        sorted(np.c_[sample.class_id, sample.xyxy.round()].tolist()) for sample in (first, second)
    )
    return next(rows) == next(rows)


def _side(sample: Sample) -> str:
    return sample.split or "train"


def _relation(first: Sample, second: Sample, kind: str) -> Problem:
    message = f"is a {kind} of {first.image}"
    if kind == "duplicate" and not _same_labels(first, second):
        message += ", with different labels"
    if _side(first) != _side(second):
        message += f": a leak between {_side(first)} and {_side(second)}"
    return Problem.warning(second.image, message)


def _near_duplicates(samples: list[Sample], alike: NDArray, twin: NDArray) -> Iterator[Problem]:
    """Each leak is named. A run within one split is named once, by its first pair."""
    alike = alike[twin[alike[:, 0]] != twin[alike[:, 1]]]
    leaks = np.array([_side(samples[a]) != _side(samples[b]) for a, b in alike.tolist()], bool)
    for second, first in dict(alike[leaks][:, ::-1].tolist()).items():
        yield _relation(samples[first], samples[second], "near-duplicate")
    runs = defaultdict(list)
    for row, first in enumerate(groups(len(samples), alike[~leaks]).tolist()):
        if row != first:
            runs[first].append(row)
    for first, rows in runs.items():
        problem = _relation(samples[first], samples[rows[0]], "near-duplicate")
        more = f", as are {len(rows) - 1} more" if len(rows) > 1 else ""
        yield replace(problem, message=problem.message + more)


def check_dataset(data: StrPath) -> Dataset:
    dataset = load_dataset(data)
    samples = dataset.samples
    similarity = compare_images(samples)
    problems = [*dataset.problems, *similarity.unreadable]
    problems += [_relation(samples[a], samples[b], "duplicate") for a, b in similarity.identical]
    problems += _near_duplicates(
        samples, similarity.alike, groups(len(samples), similarity.identical)
    )
    classes = len(dataset.class_names)
    untrained = class_counts(samples, classes) * (
        class_counts(dataset.split("train", None), classes) == 0
    )
    problems += [
        Problem.warning(dataset.path, f"class {dataset.class_names[index]!r} has no box in train")
        for index in np.flatnonzero(untrained)
    ]
    return replace(dataset, problems=sorted(problems, key=lambda problem: problem.severity))


def summary(dataset: Dataset) -> dict[str, Any]:
    """Return what `specks data check --json` prints."""
    counts = class_counts(dataset.samples, len(dataset.class_names)).tolist()
    classes: dict[str, int] = defaultdict(int)
    for name, count in zip(dataset.class_names, counts, strict=True):
        classes[name] += count
    return {
        "format": dataset.format,
        "images": len(dataset.samples),
        "empty_images": sum(len(sample.xyxy) == 0 for sample in dataset.samples),
        "partly_done_images": sum(sample.finished is not None for sample in dataset.samples),
        "boxes": sum(counts),
        "outlines": sum(sum(map(bool, sample.shapes)) for sample in dataset.samples),
        "classes": dict(classes),
        "splits": dataset.split_sizes(),
        "problems": [asdict(problem) for problem in dataset.problems],
    }
