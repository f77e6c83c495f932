"""A recorded good state, and drift from it."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any, Self

import tomli_w
from pydantic import ConfigDict, NonNegativeFloat, PositiveInt

from specks.errors import FileError, SpecksError, require_readable, validated
from specks.files import write_atomically
from specks.settings import StrictModel, read_settings

FORMAT_VERSION = 1
# The least tolerance for each, as a share of its value; for the angle, in degrees.
_TOLERANCES = {"breakoff_px": 0.1, "spacing_px": 0.03, "volume_px": 0.1, "angle_deg": 1.0}
_SPREADS = 4 * 1.4826  # So many median deviations are four sigmas.


class _AnyVersion(StrictModel):
    """A good state of any release has this key."""

    model_config = ConfigDict(extra="allow")

    format_version: int


class Band(StrictModel):
    value: float
    tolerance: NonNegativeFloat


class GoodState(StrictModel):
    """The values are in pixels, so they need no calibration but hold for one camera position."""

    format_version: int
    size: tuple[PositiveInt, PositiveInt]
    breakoff_px: Band | None = None
    spacing_px: Band | None = None
    volume_px: Band | None = None
    angle_deg: Band | None = None

    @classmethod
    def load(cls, file: Path) -> Self:
        stored = read_settings(file, _AnyVersion)
        require_readable(file, stored.format_version, FORMAT_VERSION)
        with validated(file):
            return cls.model_validate(stored.model_dump())

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> Self:
        """Uses the frames that had no alarm of their own. Most frames must be among them."""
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
        """Names the quantities that are out of their band, or can no longer be measured."""
        return [
            name.partition("_")[0]
            for name, band in self.bands.items()
            if record[name] is None or abs(record[name] - band.value) > band.tolerance
        ]

    def save(self, path: Path) -> None:
        write_atomically(path, tomli_w.dumps(self.model_dump(exclude_none=True)).encode())


def require_replaceable(file: Path) -> None:
    """A slip of the hand must not save a good state over a recording or a settings file."""
    if file.exists() and not (file.is_file() and file.stat().st_size == 0):
        try:
            read_settings(file, _AnyVersion)
        except FileError:
            raise FileError(file, "exists and is not a good state; choose another name") from None
