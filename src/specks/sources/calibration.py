"""Pixel sizes and times, from the units that microscope files state them in."""

import math
from typing import Any, NamedTuple

from specks.progress import log


def _units(spellings: dict[str, float]) -> dict[str, float]:
    return {name.casefold(): size for names, size in spellings.items() for name in names.split()}


# ImageJ takes any text as a unit, and writes µ and Å as escapes.
MICROMETRES = _units(
    {
        "m meter metre": 1e6,
        "in inch inches": 25400,
        "cm centimeter centimetre": 1e4,
        "mm millimeter millimetre": 1e3,
        r"um µm \u00b5m \u03bcm micron micrometer micrometre": 1,
        "nm nanometer nanometre": 1e-3,
        r"å \u00c5 angstrom": 1e-4,
        "pm": 1e-6,
    }
)
SECONDS = _units(
    {
        "d day": 86400,
        "h hr hour": 3600,
        "min minute": 60,
        "s sec second": 1,
        "ms msec millisec millisecond": 1e-3,
        r"us µs \u00b5s \u03bcs usec µsec \u00b5sec microsecond": 1e-6,
        "ns nsec nanosecond": 1e-9,
    }
)
_UNCALIBRATED = {"", "pixel", "pixels", "px", "frame", "frames", "reference frame"}


class Calibration(NamedTuple):
    um_per_px: float | None = None
    interval_s: float | None = None
    bits: int | None = None
    plane_times_s: dict[tuple[int, ...], float] | None = None  # by T, Z and C

    def time_s(self, position: dict[str, int]) -> float | None:
        place = tuple(position.get(axis, 0) for axis in "TZC")
        if self.plane_times_s and place in self.plane_times_s:
            return self.plane_times_s[place]
        return position["T"] * self.interval_s if self.interval_s and "T" in position else None


def converted(value: Any, unit: str, units: dict[str, float], source: object) -> float | None:
    """The value in micrometres or seconds, as `units` decides, or None if it is not known."""
    name = unit.strip().casefold()
    if value is None or name in _UNCALIBRATED:
        return None
    if not (size := units.get(name) or units.get(name.removesuffix("s"))):
        log.warning("%s: the unit %r is not known, so values in it are left out", source, unit)
        return None
    return number * size if math.isfinite(number := float(value)) else None


def pixel_size(width_um: float | None, height_um: float | None, source: object) -> float | None:
    """The side of a square pixel. No single number gives true sizes for other pixels."""
    if width_um and height_um and not math.isclose(width_um, height_um, rel_tol=0.01):
        message = "%s: its pixels are not square (%g by %g µm), so it has no pixel size"
        log.warning(message, source, width_um, height_um)
        return None
    return width_um or None


def stated_bits(bits: int) -> int | None:
    """Many programs state 16, the size of a stored value, whatever the camera's depth."""
    return bits if 0 < bits < 16 else None
