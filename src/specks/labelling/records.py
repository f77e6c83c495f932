"""One frame's labels, as the page edits them and as their LabelMe file holds them."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from specks.datasets import labelme, regions
from specks.datasets.dataset import Sample
from specks.datasets.labelme import IGNORED, UNFINISHED, State
from specks.errors import FileError, require_readable, validated, wrap_file_errors
from specks.settings import StrictModel

MOST_SHAPES, MOST_REGIONS = 50_000, 200


def _upright(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    if not (box[0] < box[2] and box[1] < box[3]):
        raise ValueError("a box must have an area")
    return box


Box = Annotated[tuple[float, float, float, float], AfterValidator(_upright)]


class LabelledShape(StrictModel):
    label: str
    points: list[tuple[float, float]] = Field(min_length=2)  # Two are a box's corners.
    suggested: bool = False  # A model suggested it, and a person accepted it.

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        x, y = zip(*self.points, strict=True)
        return min(x), min(y), max(x), max(y)

    def to_labelme(self) -> dict[str, Any]:
        kind = "rectangle" if len(self.points) == 2 else "polygon"
        flags = {"suggested": True} if self.suggested else {}
        item = {"label": self.label, "points": self.points, "shape_type": kind}
        return item | {"group_id": None, "flags": flags}


class FrameLabels(StrictModel):
    state: State = "unlabelled"
    shapes: list[LabelledShape] = Field(default=[], max_length=MOST_SHAPES)
    finished: list[Box] = Field(default=[], max_length=MOST_REGIONS)
    rejected: list[Box] = Field(default=[], max_length=MOST_SHAPES)  # of suggestions

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.state in ("unlabelled", "good") and self.shapes:
            raise ValueError(f"a frame with shapes cannot be {self.state}")
        if self.state == "done" and not self.shapes:
            raise ValueError("a frame without shapes is good, not done")
        return self

    @property
    def xyxy(self) -> NDArray:
        return np.array([shape.bounds for shape in self.shapes]).reshape(-1, 4)

    def labelled_regions(self, width: int, height: int) -> NDArray:
        whole = {"done": [(0, 0, width, height)], "good": [(0, 0, width, height)]}
        labelled = (whole | {"partly done": self.finished}).get(self.state, [])
        return np.array(labelled, float).reshape(-1, 4)

    def to_file(self, image: str, size: tuple[int, int]) -> bytes:
        items = [shape.to_labelme() for shape in self.shapes]
        for x1, y1, x2, y2 in regions.unfinished(self.labelled_regions(*size), *size).tolist():
            rest = LabelledShape(label=IGNORED, points=[(x1, y1), (x2, y2)])
            items.append(rest.to_labelme() | {"flags": {UNFINISHED: True}})
        progress = self.model_dump(exclude={"shapes"})
        return labelme.file_content(image, size, items, **progress).encode()

    @classmethod
    def of_file(cls, content: bytes, file: Path) -> Self:
        """Anything that a save would lose, such as another tool's circle, is refused."""
        broken = ValueError, KeyError, TypeError, AttributeError
        with wrap_file_errors(file, "is no file of `specks label`", *broken), validated(file):
            stored = json.loads(content)
            require_readable(file, stored["specks"].pop("version"), labelme.VERSION)
            items = [item for item in stored["shapes"] if not item["flags"].get(UNFINISHED)]
            for item in items:
                if item["shape_type"] not in ("rectangle", "polygon") or item["group_id"]:
                    cause = (
                        "has shapes other than single boxes and polygons, so it cannot be edited"
                    )
                    raise FileError(file, cause)
            shapes = [
                {key: item[key] for key in ("label", "points")}
                | {"suggested": item["flags"].get("suggested", False)}
                for item in items
            ]
            return cls(shapes=shapes, **stored["specks"])  # type: ignore[arg-type]

    @classmethod
    def of_sample(cls, sample: Sample, class_names: tuple[str, ...]) -> Self:
        shapes = []
        for row, xyxy in enumerate(sample.xyxy):
            if row in sample.crowd and sample.finished is not None:
                continue
            points = shape.outline() if (shape := sample.shape(row)) else xyxy.reshape(2, 2)
            label = IGNORED if row in sample.crowd else class_names[sample.class_id[row]]
            shapes.append(LabelledShape(label=label, points=points.round(3).tolist()))
        if sample.finished is not None:
            return cls(state="partly done", shapes=shapes, finished=sample.finished.tolist())
        return cls(state="done" if shapes else "good", shapes=shapes)
