"""Whether a frame shows a view that the model can judge.

Training learns the usual value and the spread of each measure in each cell of a grid. Where the
scene is steady the spread is small, so a frame is compared place by place. A frame is at fault if
a zone, a quarter of the view or more, strays much further than in any training frame. A defect is
smaller than that, and is left to the detector.
"""

from math import ceil, floor
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from specks.runtime import view_cells as cells
from specks.runtime.image_stats import ImageStats, Trouble, image_stats, trouble_with
from specks.runtime.textures import Textures
from specks.runtime.view_cells import CELLS, MEASURES, Cells, measure_cells
from specks.runtime.view_zones import (
    CENTRES,
    OVERALL,
    SYMPTOMS,
    ZONE_SIZES,
    ZONES,
    mean_change,
    size_of,
    strengths,
)
from specks.settings import StrictModel

_ByMeasure = Annotated[tuple[float, ...], Field(min_length=MEASURES, max_length=MEASURES)]
_ByCell = Annotated[tuple[_ByMeasure, ...], Field(min_length=CELLS, max_length=CELLS)]
_BySymptom = Annotated[
    tuple[PositiveFloat, ...], Field(min_length=len(SYMPTOMS), max_length=len(SYMPTOMS))
]
_Size = tuple[PositiveInt, PositiveInt]
_RELATIVE_TO_THE_MEAN = [cells.SHADE, cells.CONTRAST, *cells.DETAIL]
_LEFT_BY_BLUR = 0.1  # Even a heavy blur leaves this share of a zone's contrast.
_BLANK = "shows almost nothing: it is covered, or the part is not there"
_PARTS = (
    ("top left", "top", "top right"),
    ("left", "middle", "right"),
    ("bottom left", "bottom", "bottom right"),
)


class ViewFit(NamedTuple):
    """How far a frame is from the training frames, and what is wrong if that is too far."""

    distance: float  # The limit that training learned is at 1.
    kind: Trouble
    cause: str


class NormalView(StrictModel):
    """What the training frames of one camera, or of one kind of scene, were like."""

    usual: _ByCell
    spread: _ByCell
    limits: Annotated[tuple[_BySymptom, ...], Field(min_length=ZONE_SIZES, max_length=ZONE_SIZES)]

    def fit(self, frame: Cells, inspected: NDArray) -> ViewFit:
        """`inspected` says which cells count."""
        zones = ZONES[(inspected >= ZONES).all(1) & (4 * ZONES.sum(1) >= inspected.sum())]
        usual, values, sizes = np.array(self.usual), frame.values.copy(), size_of(zones)
        # What happens outside the inspected cells must not count by way of the frame's mean.
        inside, whole = mean_change(values, usual, np.stack([inspected, ZONES[0]]))[:, cells.SHADE]
        values[:, _RELATIVE_TO_THE_MEAN] -= inside - whole
        distances = strengths(Cells(values, frame.weights), usual, np.array(self.spread), zones)
        distances /= np.array(self.limits)[sizes]
        distances[sizes < sizes.max(), : len(OVERALL)] = 0

        worst = distances.max(0)
        # A few nearly empty training frames widen every limit, but must not let a blank one pass.
        strongest = frame.values[:, cells.CONTRAST].max() - usual[:, cells.CONTRAST].mean()
        if worst.max() <= 1 < (blankness := strongest / np.log(_LEFT_BY_BLUR)):
            return ViewFit(float(blankness), "unfamiliar", f"the view {_BLANK}")
        # One cause has several symptoms. The first in the list that shows says the most about it.
        named = int((worst >= min(worst.max(), 1)).argmax())
        struck = zones[distances[:, named] >= min(worst[named], 1)].any(0)
        kind, wording, *_ = SYMPTOMS[named]
        contrast = mean_change(values, usual, zones)[:, cells.CONTRAST]
        if kind == "blurred" and (is_blank := contrast < np.log(_LEFT_BY_BLUR)).any():
            kind, struck = "unfamiliar", zones[is_blank].any(0)
            wording = _BLANK
        return ViewFit(max(float(worst.max()), 0), kind, f"{_place(struck, inspected)} {wording}")


def _place(struck: NDArray, inspected: NDArray) -> str:
    if struck.sum() > 0.9 * inspected.sum():
        return "the view"
    offset = CENTRES[struck].mean(0) - CENTRES[inspected].mean(0)
    column, row = 1 + np.sign(offset).astype(int) * (np.abs(offset) > 0.5 / cells.GRID)
    return f"the {_PARTS[row][column]} of the view"


def _cells_in(shares: NDArray) -> NDArray:
    """Returns the cells whose centres lie in a box, or the nearest ones if the box is too thin."""
    outside = np.maximum(shares[:2] - CENTRES, CENTRES - shares[2:]).clip(0)
    return (outside == outside.min(0)).all(1)


class FrameRange(StrictModel):
    """The range of a few numbers over whole frames, which is all that early models recorded."""

    least: ImageStats
    most: ImageStats

    def fit(self, prepared: NDArray, white: int) -> ViewFit:
        trouble = trouble_with(image_stats(prepared, white), self.least, self.most)
        return ViewFit(2, *trouble) if trouble else ViewFit(0, "unfamiliar", "")


class Appearance(StrictModel):
    """What the training frames looked like. A frame must fit one of the views."""

    sizes_wh: Annotated[tuple[_Size, ...], Field(min_length=1)]  # The most common is first.
    smallest_wh: _Size
    largest_wh: _Size
    darkest: float  # This is the mean of the darkest frame, as a share of white.
    views: Annotated[tuple[NormalView, ...], Field(min_length=1)] | FrameRange
    limit: Annotated[float, Field(ge=1)] = 1.0  # A greater distance is a fault.
    textures: Textures | None = None  # These tell the kind of image, for frames of no fixed view.

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, stored: Any) -> Any:
        """Model files, weights and checkpoints all hold this record, so it migrates itself."""
        if not (isinstance(stored, dict) and {"sizes_wh", "least", "most"} == stored.keys()):
            return stored
        views = FrameRange(least=stored["least"], most=stored["most"])
        sizes = np.array(stored["sizes_wh"], float).reshape(-1, 2)
        return {
            "sizes_wh": stored["sizes_wh"],
            "smallest_wh": sizes.min(0).tolist(),
            "largest_wh": sizes.max(0).tolist(),
            "darkest": views.least.brightness,
            "views": views,
        }

    def has_size(self, width: int, height: int) -> bool:
        (left, top), (right, bottom) = self.smallest_wh, self.largest_wh
        return left <= width <= right and top <= height <= bottom

    def fit(
        self,
        prepared: NDArray,
        white: int,
        size_wh: tuple[int, int],
        region: ArrayLike | None = None,
    ) -> ViewFit:
        """Compares a whole prepared frame, whose original had `size_wh`, with the nearest view.

        Only `region` counts, which is x1, y1, x2, y2 in the original's pixels.
        """
        shares = np.array([0, 0, 1, 1]) if region is None else np.divide(region, size_wh * 2)
        x1, y1, x2, y2 = (shares * (prepared.shape[1::-1] * 2)).tolist()
        part = prepared[floor(y1) : ceil(y2), floor(x1) : ceil(x2)]
        if isinstance(self.views, FrameRange):
            return self.views.fit(part, white)
        if self.has_size(*size_wh):
            frame, inspected = measure_cells(prepared, white), _cells_in(shares)
        else:  # Places in this frame mean nothing, and the region is the likeliest match.
            frame, inspected = measure_cells(part, white), ZONES[0]
        return min(view.fit(frame, inspected) for view in self.views)
