"""Matches droplets and crystals between two frames."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from specks import boxes
from specks.crystals.fields import FieldOfView

# These distances are in radii. In an unrelated packed field, the nearest droplet is about 0.7 away.
_STILL, _JOSTLED, _SAME_DROPLET = 0.25, 0.45, 1.0
_LONE_STEP = 3  # Fewer than three droplets cannot confirm a shift of more radii than this.
_SAMPLE, _ANCHORS, _CANDIDATES = 40, 6, 30


def _shift(before: NDArray, tree: KDTree, likely: NDArray) -> NDArray:
    """Estimates how far the stage or the flow has moved all droplets."""
    radius = float(np.median(before[:, 2]))
    central = np.hypot(*(before[:, :2] - before[:, :2].mean(0)).T).argsort(kind="stable")
    sample = before[central[:_SAMPLE], :2]

    def misfits(shifts: NDArray) -> NDArray:
        distances = tree.query(sample + shifts[:, None])[0] / radius
        return distances.clip(max=_JOSTLED).mean(1) + 1e-3 * np.hypot(*shifts.T) / radius

    shifts = np.array([np.zeros(2), likely])
    if misfits(shifts).min() > _STILL / 2:
        near = tree.query(sample[:_ANCHORS], range(1, min(_CANDIDATES, tree.n) + 1))[1]
        steps = (tree.data[near] - sample[:_ANCHORS, None]).reshape(-1, 2)
        if min(len(before), tree.n) < 3:
            steps = steps[np.hypot(*steps.T) < _LONE_STEP * radius]
        shifts = np.concatenate([shifts, steps])
    return shifts[misfits(shifts).argmin()]


def match(
    before: NDArray, after: NDArray, likely: NDArray, is_timed: bool
) -> tuple[dict[int, int], NDArray] | None:
    """Maps rows of `after` to the same droplet's row of `before`, and returns the shift too.

    It returns None if the frames show different droplets. Unless `is_timed` says that they are a
    time-lapse, they must agree closely with no shift. `likely` is the previous shift.
    """
    tree = KDTree(after[:, :2])
    shift = _shift(before, tree, likely) if is_timed else np.zeros(2)
    moved = before[:, :2] + shift
    onward, nearest = tree.query(moved)
    back, origin = KDTree(moved).query(after[:, :2])
    onward, back = onward / before[:, 2], back / after[:, 2]
    fewer = onward if len(before) < len(after) else back
    if np.mean(fewer < _JOSTLED) < 0.5 if is_timed else np.mean(fewer < _STILL) < 0.8:
        return None
    rows = np.flatnonzero((nearest[origin] == np.arange(len(after))) & (back < _SAME_DROPLET))
    return dict(zip(rows.tolist(), origin[rows].tolist(), strict=True)), shift


def crystals_stay(before: FieldOfView, after: FieldOfView) -> bool:
    """Tells whether most crystals of `before` are still where they were."""
    if not (before.crystals and after.crystals):
        return not before.crystals
    old, new = (np.array([c.xyxy for c in field.crystals]) for field in (before, after))
    distances = KDTree(boxes.centres(new)).query(boxes.centres(old))[0]
    return bool(np.mean(distances < 0.25 * boxes.sides(old).max(1)) >= 0.5)


def same_view(first: FieldOfView, second: FieldOfView) -> bool:
    """Tells whether two channels or depths show one view. An empty plane matches any other."""
    if len(first.circles) >= 3 and len(second.circles) >= 3:
        return match(first.circles, second.circles, np.zeros(2), False) is not None
    return crystals_stay(first, second) or crystals_stay(second, first)
