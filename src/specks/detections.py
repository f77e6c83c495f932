"""What a detector found in one frame."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

UNKNOWN = "unknown"  # This labels what is only unlike the good frames.


@dataclass(frozen=True, eq=False)
class Detections:
    """Findings, the most confident first. Index with a mask, a slice or a list of rows."""

    xyxy: NDArray  # (n, 4), in pixels of the frame, with pixel corners at whole numbers
    confidence: NDArray  # (n,)
    class_id: NDArray  # (n,), into class_names
    class_names: tuple[str, ...]
    # A (corners, 2) array of x and y for each finding, if the model learned outlines. It has no
    # corners where the model knows only boxes of that finding's class.
    outlines: list[NDArray] | None = None

    def __post_init__(self) -> None:
        shapes = self.xyxy.shape, self.confidence.shape, self.class_id.shape
        if shapes != ((len(self), 4), (len(self),), (len(self),)):
            raise ValueError(f"expected shapes (n, 4), (n,) and (n,), got {shapes}")
        if self.outlines is not None and len(self.outlines) != len(self):
            raise ValueError(f"expected {len(self)} outlines, got {len(self.outlines)}")

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: int | slice | list[int] | NDArray) -> Self:
        if isinstance(rows, int | np.integer):
            rows = [rows]
        outlines = self.outlines
        if outlines is not None:
            outlines = [outlines[row] for row in np.arange(len(self))[rows].tolist()]
        return replace(
            self,
            xyxy=self.xyxy[rows],
            confidence=self.confidence[rows],
            class_id=self.class_id[rows],
            outlines=outlines,
        )

    def moved(self, right: float, down: float) -> Self:
        shift = np.array([right, down], np.float32)
        outlines = self.outlines and [outline + shift for outline in self.outlines]
        return replace(self, xyxy=self.xyxy + np.tile(shift, 2), outlines=outlines)

    @property
    def labels(self) -> NDArray:
        """The class name of each finding, as an (n,) array of `str`."""
        return np.array(self.class_names, object)[self.class_id]

    def rounded(self) -> tuple[NDArray, NDArray]:
        """The boxes and confidences, with the digits that written results have."""
        return self.xyxy.astype(float).round(2), self.confidence.astype(float).round(5)

    def to_records(self) -> list[dict[str, Any]]:
        """A dict of `label`, `confidence` and `xyxy` for each finding, ready for JSON.

        A finding with an outline also has `outline`, a list of [x, y].
        """
        corners, confidences = (column.tolist() for column in self.rounded())
        records = [
            {"label": label, "confidence": confidence, "xyxy": xyxy}
            for label, confidence, xyxy in zip(self.labels, confidences, corners, strict=True)
        ]
        for record, outline in zip(records, self.outlines or (), strict=False):
            if len(outline):
                record["outline"] = outline.astype(float).round(2).tolist()
        return records
