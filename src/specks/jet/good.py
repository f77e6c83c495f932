"""A recorded good state, and drift from it."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Self

from pydantic import AfterValidator, NonNegativeFloat, PositiveInt

from specks.errors import SpecksError, blamed_on
from specks.files import write_atomically
from specks.settings import Record

FORMAT_VERSION = 1
# The least tolerance for each, as a share of its value; for the angle, in degrees.
_TOLERANCES = {"breakoff_px": 0.1, "spacing_px": 0.03, "volume_px": 0.1, "angle_deg": 1.0}
_SPREADS = 4 * 1.4826  # median deviations: four sigmas


def _readable(version: int) -> int:
    if version > FORMAT_VERSION:
        raise ValueError(f"this release reads up to {FORMAT_VERSION}; upgrade Specks")
    return version


class Band(Record):
    value: float
    tolerance: NonNegativeFloat


class GoodState(Record):
    """In pixels, so that it needs no calibration. It holds for one camera in one place."""

    format_version: Annotated[int, AfterValidator(_readable)]
    size: tuple[PositiveInt, PositiveInt]
    breakoff_px: Band | None = None
    spacing_px: Band | None = None
    volume_px: Band | None = None
    angle_deg: Band | None = None

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> Self:
        """From frames that had no alarm of their own, which must be most."""
        clean = [record for record in records if set(record["seen"]) <= {"drift"}]
        if 2 * len(clean) <= len(records):
            raise SpecksError(
                f"only {len(clean)} of {len(records)} frames are good; nothing is saved"
            )
        bands = {}
        for name, least in _TOLERANCES.items():
            values = [record[name] for record in clean if record[name] is not None]
            if len(values) > 0.9 * len(clean):
                value = median(values)
                spread = _SPREADS * median(abs(each - value) for each in values)
                tolerance = max(least if name == "angle_deg" else least * value, spread)
                bands[name] = Band(value=round(value, 3), tolerance=round(tolerance, 3))
        size = clean[-1]["width"], clean[-1]["height"]
        return cls(format_version=FORMAT_VERSION, size=size, **bands)

    @property
    def bands(self) -> dict[str, Band]:
        return {name: band for name in _TOLERANCES if (band := getattr(self, name))}

    def drifted(self, record: dict[str, Any]) -> list[str]:
        """What is out of its band, or can no longer be measured."""
        return [
            name.partition("_")[0]
            for name, band in self.bands.items()
            if record[name] is None or abs(record[name] - band.value) > band.tolerance
        ]

    def save(self, path: Path) -> None:
        lines = [f"format_version = {self.format_version}", f"size = {list(self.size)}"]
        lines += [
            f"{name} = {{ value = {band.value}, tolerance = {band.tolerance} }}"
            for name, band in self.bands.items()
        ]
        with blamed_on(path, "cannot be written"):
            write_atomically(path, "\n".join([*lines, ""]).encode())
