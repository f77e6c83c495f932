"""Picks one plane to count from the channels and depths that show one view at one time."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from specks.crystals.fields import FieldOfView

_PLANE_AXES = {"C", "Z"}


def _merit(field: FieldOfView) -> tuple[bool, float, int]:
    found = sum(crystal.confidence for crystal in field.crystals)
    return bool(field.droplets), found, len(field.droplets)


def _repeats_earlier_times(field: FieldOfView) -> bool:
    """Some files hold a whole time-lapse for each plane, one after another."""
    axes = list(field.position)
    outer = axes[: axes.index("T")] if "T" in axes else []
    return any(field.position[axis] for axis in outer if axis in _PLANE_AXES)


def with_repeats(
    fields: Iterable[FieldOfView], is_timed: bool
) -> Iterator[tuple[FieldOfView, bool]]:
    """Yields each field of a file, and whether it repeats a view that another plane shows better.

    If the user says that the file `is_timed` and it has no time axis, its first axis is time.
    """

    def moment(field: FieldOfView) -> object:
        axes = list(field.position)
        time = axes[:1] if is_timed and "T" not in axes else []
        place = {a: field.position[a] for a in axes if a not in _PLANE_AXES or a in time}
        return place if len(place) < len(axes) else field.frame

    for _, group in groupby(fields, moment):
        planes = iter(group)
        best = next(planes)
        for plane in planes:
            from specks.crystals.matching import same_view  # SciPy is slow to import

            # ImageJ calls any stack's frames slices, so planes may be different views after all.
            is_same = same_view(best, plane)
            if is_same and _merit(plane) <= _merit(best):
                yield plane, True
            else:
                yield best, is_same
                best = plane
        yield best, _repeats_earlier_times(best)
