"""Which cells of the output maps answer for which boxes."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from specks.runtime import outline_codes

# A head takes objects from 3 to 10 of its cells long, so that neighbouring heads overlap.
_FEWEST_CELLS, _MOST_CELLS = 3.0, 10.0
_SPINE_SHARE = 0.8  # The cells at a long object's ends see too little of its other end.


class Targets(NamedTuple):
    """The boxes of a whole batch, in one table."""

    image: Tensor  # (n,)
    xyxy: Tensor  # (n, 4)
    class_id: Tensor  # (n,)
    ignored: Tensor  # (n,): neither object nor background, such as a sliver at a crop's edge
    certainty: Tensor  # (n,): 1 for a label, less for a teacher's finding
    outline: Tensor | None = None  # (n, code), and NaN for a plain box; None if none is learned
    points: Tensor | None = None  # (m, k, 2) on each painted defect; those are the last m rows

    @property
    def painted(self) -> slice:
        """The rows of the painted defects."""
        return slice(len(self.xyxy) - (0 if self.points is None else len(self.points)), None)


class Grid(NamedTuple):
    """The cells of all output maps in a row, finest map first."""

    centres: Tensor  # (A, 2), in pixels
    strides: Tensor  # (A,)

    def boxes(self, cell: Tensor, distances: Tensor) -> Tensor:
        centres, pixels = self.centres[cell], distances * self.strides[cell, None]
        return torch.cat([centres - pixels[:, :2], centres + pixels[:, 2:]], 1)

    def distances(self, cell: Tensor, xyxy: Tensor) -> Tensor:
        centres = self.centres[cell]
        return (
            torch.cat([centres - xyxy[:, :2], xyxy[:, 2:] - centres], 1) / self.strides[cell, None]
        )

    def offsets(self, xyxy: Tensor) -> tuple[Tensor, Tensor]:
        """(n, A) distances along x and y from each box's centre to each cell's."""
        centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
        return (centres[:, :1] - self.centres[:, 0]).abs(), (
            centres[:, 1:] - self.centres[:, 1]
        ).abs()

    def inside(self, xyxy: Tensor, least_cells: float = 1) -> Tensor:
        """(n, A): the cells whose centre is in the box, taken as `least_cells` wide or more."""
        half, least = (xyxy[:, 2:] - xyxy[:, :2]) / 2, self.strides[0] * least_cells / 2
        x, y = self.offsets(xyxy)
        return (x <= half[:, :1].clamp(min=least)) & (y <= half[:, 1:].clamp(min=least))


@lru_cache(maxsize=4)
def grid_for(image_wh: tuple[int, int], strides: tuple[int, ...], device: torch.device) -> Grid:
    centres = [
        torch.cartesian_prod(*(torch.arange(s / 2, side, s) for side in image_wh[::-1])).flip(1)
        for s in strides
    ]
    of_cell = [
        torch.full((len(level),), float(s)) for s, level in zip(strides, centres, strict=True)
    ]
    return Grid(torch.cat(centres).to(device), torch.cat(of_cell).to(device))


def _winners(image: Tensor, cell: Tensor, cost: Tensor, cells: int) -> Tensor:
    """Of the claims on each cell, the row of the cheapest."""
    order = cost.argsort(stable=True)
    places, by_place = (image * cells + cell)[order].sort(stable=True)
    return order[by_place[places.diff(prepend=places.new_full((1,), -1)) != 0]]


def _near_spine(grid: Grid, codes: Tensor, box: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Returns whether each cell lies on the middle of its outline's spine, and its claim's cost."""
    own = codes.nan_to_num().cpu().numpy()
    axes = outline_codes.Axes.of(own)
    columns = *axes, outline_codes.spines(own, axes.direction)
    centre, direction, long, short, spine = (
        torch.from_numpy(c).to(box.device)[box] for c in columns
    )
    strides = grid.strides[cell]
    place = (torch.view_as_complex(grid.centres)[cell] - centre) * direction.conj()
    powers = torch.linalg.vander((place.real / long).clamp(-1, 1), N=spine.shape[1])
    y = (place.imag - (spine * powers).sum(1)) / strides
    x = (place.real.abs() - _SPINE_SHARE * (long - short)).clamp(min=0) / strides
    # A square of this size holds a cell's centre however it is turned.
    radius = (0.6 * short / strides).clamp(0.71, 1.5)
    return torch.maximum(x, y.abs()) <= radius, x.square() + y.square()


def assign_by_centre(grid: Grid, targets: Targets) -> tuple[Tensor, Tensor]:
    """Box and cell of each positive: the cells near the box's centre, on the heads for its size.

    An object with an outline takes the cells along its spine, so two that cross both keep some.
    A painted defect also takes those at its points, since its middle may show nothing odd.
    """
    sides, strides = targets.xyxy[:, 2:] - targets.xyxy[:, :2], grid.strides
    length = sides.amax(1, keepdim=True) / strides
    fits = ((length >= _FEWEST_CELLS) | (strides == strides[0])) & (
        (length <= _MOST_CELLS) | (strides == strides[-1])
    )
    x, y = (offset / strides for offset in grid.offsets(targets.xyxy))
    # The radius never falls under half a cell, so every box has a positive.
    x_radius, y_radius = ((0.3 * side / strides).clamp(0.7, 1.5) for side in sides.split(1, 1))
    if targets.outline is not None:
        is_outlined = targets.outline[:, :1].isfinite()
        x_radius, y_radius = (
            torch.where(is_outlined, side / 2 / strides + 0.5, radius)
            for side, radius in zip(sides.split(1, 1), (x_radius, y_radius), strict=True)
        )
    near = (x <= x_radius) & (y <= y_radius) & fits & ~targets.ignored[:, None]
    if targets.points is not None:
        apart = (targets.points[:, :, None] - grid.centres).abs().amax(3).amin(1) / strides
        painted = targets.painted
        near[painted] |= (apart <= 0.5) & fits[painted] & ~targets.ignored[painted, None]
    box, cell = near.nonzero(as_tuple=True)
    cost = x[box, cell].square() + y[box, cell].square()
    if targets.outline is not None:
        is_near, own_cost = _near_spine(grid, targets.outline, box, cell)
        is_plain = ~is_outlined[box, 0]
        kept, cost = is_near | is_plain, torch.where(is_plain, cost, own_cost)
        box, cell, cost = box[kept], cell[kept], cost[kept]
    won = _winners(targets.image[box], cell, cost, len(strides))
    return box[won], cell[won]
