"""A recorded good state, and drift from it."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median, mode
from typing import Any, Self

import tomli_w
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveInt, model_validator

from specks.errors import FileError, SpecksError, require_readable, validated
from specks.files import write_atomically
from specks.jet.monitor.status import CLEAN_SHARE, DEFLECTED, DRIFT, WEAK
from specks.jet.vision.reading import Direction
from specks.settings import StrictModel, read_settings

FORMAT_VERSION = 2  # Version 1 is the same, without a row.
ANGLE_DEG = 1.0  # the least tolerance of an angle
PLACE_SHARE = 0.25  # the least tolerance of a jet's place across the view, in drop diameters
SPREADS = 4 * 1.4826  # So many median deviations are four sigmas.
# These are the other least tolerances.
_SHARES = {"breakoff_px": 0.1, "spacing_px": 0.03, "volume_px": 0.1, "flight_px": 0.2}
_NAMES = *_SHARES, "angle_deg", "place_px"


class _AnyVersion(StrictModel):
    """A good state of any release has this key."""

    model_config = ConfigDict(extra="allow")

    format_version: int


class Band(StrictModel):
    value: float
    tolerance: NonNegativeFloat


class GoodJet(StrictModel):
    """The values are in pixels, so they need no calibration but hold for one camera position."""

    breakoff_px: Band | None = None
    spacing_px: Band | None = None
    volume_px: Band | None = None
    angle_deg: Band | None = None
    place_px: Band | None = None  # These two are only for a row.
    flight_px: Band | None = None

    @property
    def bands(self) -> dict[str, Band]:
        return {name: band for name in _NAMES if (band := getattr(self, name))}

    def drifted(self, record: dict[str, Any]) -> list[str]:
        """Names the quantities that are out of their band, or can no longer be measured."""
        return [
            name.partition("_")[0]
            for name, band in self.bands.items()
            if record.get(name) is None or abs(record[name] - band.value) > band.tolerance
        ]

    def drift_in_words(self, record: dict[str, Any]) -> Iterator[str]:
        for key, band in self.bands.items():
            if (name := key.partition("_")[0]) not in record["drifted"]:
                continue
            if record[key] is None:
                yield f"{name} not measured"
            elif key in _SHARES and band.value:
                yield f"{name} {record[key] / band.value - 1:+.0%}"
            else:
                yield f"{name} {record[key] - band.value:+.1f}{'°' * (key == 'angle_deg')}"

    def faults(self, record: dict[str, Any]) -> list[str]:
        """Says whether a jet of a row has drifted so as to be weak or deflected."""
        signed = {
            name: (record[name] - band.value) / max(band.tolerance, math.ulp(1))
            for name, band in self.bands.items()
            if record.get(name) is not None
        }
        is_weak = any(signed.get(name, 0) < -1 for name in ("volume_px", "spacing_px", "flight_px"))
        is_deflected = any(abs(signed.get(name, 0)) > 1 for name in ("angle_deg", "place_px"))
        return [WEAK] * is_weak + [DEFLECTED] * is_deflected


def _bands(records: Sequence[dict[str, Any]]) -> dict[str, Band]:
    """Makes a band for each quantity that nearly all of one jet's records have."""
    bands, diameter = {}, median(record["diameter_px"] for record in records)
    least = {"angle_deg": ANGLE_DEG, "place_px": PLACE_SHARE * diameter}
    for name in _NAMES:
        values = [record[name] for record in records if record.get(name) is not None]
        if len(values) > CLEAN_SHARE * len(records):
            value = median(values)
            spread = SPREADS * median(abs(each - value) for each in values)
            tolerance = max(least.get(name) or _SHARES[name] * value, spread)
            bands[name] = Band(value=round(value, 3), tolerance=round(tolerance, 3))
    return bands


class GoodState(GoodJet):
    """It holds the bands of a single jet, or else those of each of a row's `jets`."""

    format_version: int
    size: tuple[PositiveInt, PositiveInt]
    direction: Direction | None = None  # only for a row
    jets: tuple[GoodJet, ...] | None = Field(default=None, min_length=2)

    @model_validator(mode="after")
    def _places_in_order(self) -> Self:
        if len(self.places) < len(self.jets or ()) or self.places != sorted(set(self.places)):
            raise ValueError("each of `jets` needs a `place_px`, higher than the one before")
        return self

    @property
    def places(self) -> list[float]:
        return [jet.place_px.value for jet in self.jets or () if jet.place_px]

    @classmethod
    def load(cls, file: Path) -> Self:
        stored = read_settings(file, _AnyVersion)
        require_readable(file, stored.format_version, FORMAT_VERSION)
        with validated(file):
            return cls.model_validate(stored.model_dump())

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> Self:
        """Uses the frames that had no fault but to differ. Most frames must be among them."""
        count = mode([len(record["jets"]) for record in records] or [0])
        clean = [
            record
            for record in records
            if set(record["seen"]) <= {DRIFT, WEAK, DEFLECTED} and len(record["jets"]) == count
        ]
        if 2 * len(clean) <= len(records):
            raise SpecksError(
                f"only {len(clean)} of {len(records)} frames are good; nothing is saved"
            )
        size = clean[-1]["width"], clean[-1]["height"]
        if count == 1:  # Earlier releases can read this too.
            return cls.model_validate({"format_version": 1, "size": size} | _bands(clean))
        jets = tuple(GoodJet(**_bands([r["jets"][n] for r in clean])) for n in range(count))
        direction = mode(record["direction"] for record in clean)
        return cls(format_version=FORMAT_VERSION, size=size, direction=direction, jets=jets)

    def save(self, path: Path) -> None:
        content = dict.fromkeys(["format_version", "size"]) | self.model_dump(exclude_none=True)
        write_atomically(path, tomli_w.dumps(content).encode())


def require_replaceable(file: Path) -> None:
    """A slip of the hand must not save a good state over a recording or a settings file."""
    if file.exists() and not (file.is_file() and file.stat().st_size == 0):
        try:
            read_settings(file, _AnyVersion)
        except FileError:
            raise FileError(file, "exists and is not a good state; choose another name") from None
