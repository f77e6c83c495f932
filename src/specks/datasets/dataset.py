"""A data set in memory, whatever its format on disk."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from specks.datasets.shapes import Shape
from specks.errors import FileError, SpecksError
from specks.progress import log

Format = Literal["yolo", "voc", "coco", "labelme"]
ReadFormat = Format | Literal["via", "masks"]
SPLITS = ("train", "val", "test")
_PROBLEMS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Problem:
    """An error stops training and scoring. A warning says what was done about it."""

    file: str
    message: str
    line: int | None = None
    severity: Literal["error", "warning"] = "error"

    @classmethod
    def of(cls, error: FileError) -> Self:
        return cls(error.file, error.cause, error.line)

    @classmethod
    def warning(cls, file: object, message: str, line: int | None = None) -> Self:
        return cls(str(file), message, line, "warning")

    def __str__(self) -> str:
        return str(FileError(self.file, self.message, self.line))


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    image: Path
    name: str  # its path within the set, without the folders that formats and splits add
    width: int
    height: int
    xyxy: NDArray  # (n, 4), in pixels of the image as displayed
    class_id: NDArray  # (n,)
    split: str | None = None
    crowd: tuple[int, ...] = ()  # rows that mark a COCO crowd: neither objects nor background
    coco_id: int | str | None = None
    certainty: NDArray | None = None  # (n,), up to 1, where a teacher gave the boxes
    shapes: tuple[Shape | None, ...] = ()  # one for each row, or none at all if all are plain boxes
    # (k, 4), if only these regions are labelled. Crowds then cover the rest, for every class.
    finished: NDArray | None = None

    def shape(self, row: int) -> Shape | None:
        """Return a row's outline, turned box or mask, which is never cut to the image."""
        return self.shapes[row] if self.shapes else None

    @property
    def is_object(self) -> NDArray:
        mask = np.ones(len(self.xyxy), bool)
        mask[list(self.crowd)] = False
        return mask

    @property
    def certainties(self) -> NDArray:
        return np.ones(len(self.xyxy)) if self.certainty is None else self.certainty


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path
    format: ReadFormat
    class_names: tuple[str, ...]
    samples: list[Sample]
    problems: list[Problem] = field(default_factory=list)
    coco_categories: dict[int, int] = field(default_factory=dict)  # category id to class id

    def split(self, *names: str | None) -> list[Sample]:
        return [sample for sample in self.samples if sample.split in names]

    def split_sizes(self) -> dict[str, int]:
        sizes = Counter(sample.split for sample in self.samples)
        return {name: sizes[name] for name in SPLITS if sizes[name]}

    def require_sound(self) -> Self:
        """Raise if there are errors, and log the first warnings."""
        errors = [problem for problem in self.problems if problem.severity == "error"]
        shown = [str(problem) for problem in (errors or self.problems)[:_PROBLEMS_SHOWN]]
        if (more := len(errors or self.problems) - len(shown)) > 0:
            shown.append(f"and {more} more; `specks data check` lists them all")
        if errors:
            raise SpecksError("\n".join(shown))
        for line in shown:
            log.warning("%s", line)
        if not self.samples:
            raise FileError(self.path, "holds no labelled images")
        return self


def spread_over(items: list, count: int) -> list:
    """Return up to `count` items, evenly from first to last."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def class_counts(samples: Iterable[Sample], classes: int) -> NDArray:
    class_ids = (s.class_id if s.finished is None else s.class_id[s.is_object] for s in samples)
    return np.bincount(np.concatenate([np.empty(0, int), *class_ids]), minlength=classes)
