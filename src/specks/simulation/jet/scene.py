"""Simulates the inkjet paper's printer and camera, at any pressure and amplitude."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from specks.simulation.jet import backdrop
from specks.simulation.jet.breakup import Breakup, continuous
from specks.simulation.jet.camera import DropLabels, Optics, Placement, photograph
from specks.simulation.jet.liquid import CLASS_NAMES, SATELLITE, STICK_TOGETHER, sphere_radius

WIDTH, HEIGHT = 136, 1020
# The paper's nine conditions: drive amplitude in µm, and pressure in psi.
CONDITIONS = tuple(product((80, 140, 200), (40.0, 44.2, 53.0)))
JET_UM, FREQUENCY_HZ = 60, 70_000
HEADINGS = {"right": 0, "down": 90, "left": 180, "up": 270}

_DENSITY, _TENSION, _DISCHARGE = 1000, 0.05, 0.8  # kg/m³, N/m, and the share of Bernoulli's speed
_PA_PER_PSI = 6895
_PINCHING_AMPLITUDE = 400  # This amplitude would cut the jet at the nozzle.


def speed_m_s(pressure: float) -> float:
    return _DISCHARGE * math.sqrt(2 * pressure * _PA_PER_PSI / _DENSITY)


def breakup(amplitude: float, pressure: float, um_per_px: float, phase: float) -> Breakup:
    """Pressure sets the speed, and with it the wavelength. The ripple grows at Rayleigh's rate.

    The lives of tails and satellites only follow the known trends: a weak drive or a long wave
    leaves a ligament that is slow to merge, and a hard drive draws out tails.
    """
    speed, radius_m = speed_m_s(pressure), JET_UM * 0.5e-6
    wavelength_m = speed / FREQUENCY_HZ
    wave = 2 * math.pi * radius_m / wavelength_m
    growth = wave * math.sqrt((1 - wave**2) / 2 * _TENSION / (_DENSITY * radius_m**3))
    breakoff_m = speed / growth * math.log(_PINCHING_AMPLITUDE / amplitude)
    drive, push, px = amplitude / 140, pressure / 44.2, 1e6 / um_per_px
    return Breakup(
        radius=radius_m * px,
        wavelength=wavelength_m * px,
        breakoff=(breakoff_m + phase * wavelength_m) * px,
        phase=phase,
        tail_life=0.9 * drive**1.3 * push**6,
        satellite_life=1.1 * (push / drive) ** 3,
        satellite_share=0.022 * push**2 / drive**0.7,
        beads=1 + (phase > 0.4) + (drive < 0.75),
    )


@dataclass(frozen=True, eq=False)
class Rig:
    """A rig holds what stays the same throughout a recording."""

    um_per_px: float
    direction: str
    tilt_deg: float
    phase: float
    placement: Placement
    backdrop: NDArray
    optics: Optics

    @classmethod
    def random(cls, rng: np.random.Generator, direction: str | None = None) -> Self:
        direction = direction or str(rng.choice(list(HEADINGS), p=[0.2, 0.5, 0.2, 0.1]))
        um_per_px, tilt = rng.uniform(3.7, 5.4), rng.normal(0, 0.5)
        size = (WIDTH, HEIGHT) if direction in ("down", "up") else (HEIGHT, WIDTH)
        across, along = Placement(size, (0, 0), math.radians(HEADINGS[direction])).axes
        inset = rng.uniform(12, 50) * (rng.random() < 0.4)  # the nozzle is in view, or at the edge
        x, y = np.array(size) / 2 + across * rng.uniform(-18, 18) + along * (inset - HEIGHT / 2)
        placement = Placement(size, (x, y), math.radians(HEADINGS[direction] + tilt))
        light = rng.uniform(140, 230) * backdrop.backlight(size, rng.uniform(0.02, 0.1), rng)
        light *= backdrop.stains(size, int(rng.integers(5)), 0.3, rng)
        if inset:
            light *= backdrop.nozzle(*placement.grid(), JET_UM / um_per_px, rng)
        light = light.astype(np.float32)
        return cls(um_per_px, direction, tilt, rng.random(), placement, light, Optics.random(rng))


def _truth(rig: Rig, jet: Breakup, attached: float, drops: DropLabels) -> dict[str, Any]:
    """Returns the true measurements, under the names that `specks jet watch` gives them."""
    scale = rig.um_per_px
    is_free = drops.is_whole & (drops.class_id != STICK_TOGETHER)
    satellites = int((is_free & (drops.class_id == SATELLITE)).sum())
    return {
        "um_per_px": scale,
        "frequency_hz": FREQUENCY_HZ,
        "direction": rig.direction,
        "angle_deg": rig.tilt_deg,
        "velocity_m_s": jet.wavelength * scale * 1e-6 * FREQUENCY_HZ,
        "spacing_um": jet.wavelength * scale,
        "breakoff_um": attached * scale,
        "jet_width_um": JET_UM,
        "satellites_per_drop": satellites / max(int(is_free.sum()) - satellites, 1),
        "drops": [
            {
                "label": CLASS_NAMES[class_id],
                "xyxy": xyxy.round(2).tolist(),
                "volume_pl": volume * scale**3 / 1000 if is_whole else None,
                "diameter_um": 2 * sphere_radius(volume) * scale if is_whole else None,
            }
            for xyxy, class_id, volume, is_whole in zip(*drops, strict=True)
        ],
    }


def scene(
    amplitude: float, pressure: float, rig: Rig, rng: np.random.Generator
) -> tuple[NDArray, DropLabels, dict[str, Any]]:
    """Returns a frame, its drops, and its true measurements."""
    jet = breakup(amplitude * rng.normal(1, 0.004), pressure, rig.um_per_px, rig.phase)
    liquid = continuous(jet, HEIGHT, rng)
    pixels, drops = photograph([(liquid, rig.placement)], rig.backdrop, rig.optics, rng)
    settings = {"amplitude": amplitude, "pressure": pressure}
    return pixels, drops, settings | _truth(rig, jet, liquid.attached, drops)
