"""Turns a reading into the record of `jet watch --json`: pixels, and physical units if known."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from specks.jet.vision.reading import Drop, Reading

# For each quantity, people are shown the first key that has a value, in the format beside it.
SHOWN = {
    "velocity": (("velocity_m_s", "{:.2f} m/s"), ("velocity_px_s", "{:,.0f} px/s")),
    "break-off": (("breakoff_um", "{:,.0f} µm"), ("breakoff_px", "{:,.0f} px")),
    "spacing": (("spacing_um", "{:.1f} µm"), ("spacing_px", "{:.1f} px")),
    "volume": (("volume_pl", "{:,.1f} pL"), ("volume_px", "{:,.0f} px³")),
    "diameter": (("diameter_um", "{:.1f} µm"), ("diameter_px", "{:.1f} px")),
    "satellites per drop": (("satellites_per_drop", "{:.2f}"),),
    "angle": (("angle_deg", "{:+z.2f}°"),),
}
QUANTITIES = tuple(key for forms in SHOWN.values() for key, _ in forms)
MEASURED = *QUANTITIES, "jet_width_um", "jet_width_px"


def _scaled(value: float | None, factor: float | None, digits: int = 2) -> float | None:
    return None if value is None or factor is None else round(value * factor, digits)


def _size(thing: Drop | Reading, um_per_px: float | None) -> dict[str, float | None]:
    diameter = thing.diameter
    return {
        "volume_pl": _scaled(thing.volume, um_per_px and um_per_px**3 / 1000, 5),
        "volume_px": _scaled(thing.volume, 1, 1),
        "diameter_um": _scaled(diameter, um_per_px, 3),
        "diameter_px": _scaled(diameter, 1, 3),
    }


def measurements(
    reading: Reading, um_per_px: float | None, velocity_px_s: float | None, offset_um: float
) -> dict[str, Any]:
    breakoff = reading.breakoff
    if breakoff and um_per_px and not reading.has_nozzle:
        breakoff += offset_um / um_per_px
    lengths = {"breakoff": breakoff, "spacing": reading.spacing, "jet_width": reading.jet_width}
    return {
        "um_per_px": _scaled(um_per_px, 1, 6),
        "velocity_m_s": _scaled(velocity_px_s, um_per_px and um_per_px * 1e-6, 5),
        "velocity_px_s": _scaled(velocity_px_s, 1, 1),
        **{
            f"{name}_{unit}": _scaled(length, factor, 3)
            for name, length in lengths.items()
            for unit, factor in (("um", um_per_px), ("px", 1))
        },
        **_size(reading, um_per_px),
        "satellites_per_drop": _scaled(reading.satellites_per_drop, 1, 3),
        "direction": reading.direction,
        "angle_deg": _scaled(reading.angle_deg, 1, 3),
        "drops": [
            {
                "label": drop.label,
                "confidence": _scaled(drop.confidence, 1, 3),
                "xyxy": [round(value, 2) for value in drop.xyxy],
                **_size(drop, um_per_px),
            }
            for drop in reading.drops
        ],
    }


def in_words(record: dict[str, Any]) -> dict[str, str]:
    """Formats the known values for people, in physical units if calibrated and else in pixels."""
    words: dict[str, str] = {}
    for name, forms in SHOWN.items():
        for key, form in forms:
            if record.get(key) is not None:
                words.setdefault(name, form.format(record[key]))
    return words


def summary(
    records: Sequence[dict[str, Any]], names: Sequence[str] = QUANTITIES
) -> dict[str, float | None]:
    """Returns each quantity's median over the records that have it."""
    columns = ([r[name] for r in records if r[name] is not None] for name in names)
    return {
        name: round(median(values), 6) if values else None
        for name, values in zip(names, columns, strict=True)
    }
