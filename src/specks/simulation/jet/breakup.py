"""Models how a continuous jet, and one that fires on demand, break into drops."""

import math
from dataclasses import dataclass

import numpy as np

from specks.simulation.jet.liquid import (
    BALL,
    SATELLITE,
    STICK_TOGETHER,
    SUBROWS,
    TRAILING_TAIL,
    Liquid,
    Tail,
    sphere_radius,
)


@dataclass(frozen=True)
class Breakup:
    """Lengths are in pixels. Lifetimes are in periods of the drive, from a drop's pinch-off."""

    radius: float  # of the jet
    wavelength: float
    breakoff: float  # 0 where the jet is out of view
    phase: float  # 0 to 1: how long ago the last drop pinched off
    tail_life: float
    satellite_life: float
    satellite_share: float  # of a wavelength's volume
    beads: int  # drops that have formed, and are still attached
    ripple: float = 0.4  # of the jet's section, before the beads
    wobble: float = 0.22
    taper: float = 1  # widens the root of a tail

    @property
    def volume(self) -> float:
        return math.pi * self.radius**2 * self.wavelength


def _add_jet(liquid: Liquid, jet: Breakup, rng: np.random.Generator) -> None:
    """Adds a column whose ripple grows into beads. Every wavelength holds the same volume."""
    along, wavelength, radius = liquid.along, jet.wavelength, jet.radius
    stretch = rng.uniform(1.05, 1.3)
    last = jet.breakoff - sphere_radius(jet.volume) * stretch
    neck = last - (jet.beads - 0.5) * wavelength if jet.beads else jet.breakoff
    ripple = jet.ripple * np.exp(np.minimum(along - neck, 0) / wavelength)
    section = 1 - ripple * np.cos(2 * np.pi * (along - neck) / wavelength)
    column = radius * np.sqrt(section) * (along < neck)
    if not jet.beads:  # a flat, round or pointed end
        column *= np.sqrt(
            1 - ((along - neck) / rng.uniform(0.01, 2.5) / radius + 1).clip(0, 1) ** 2
        )
    liquid.pour(None, column)
    necks = np.geomspace(math.sqrt(1 - jet.ripple), rng.uniform(0.18, 0.3), jet.beads + 1) * radius
    for bead in range(jet.beads):
        to_go = jet.beads - 1 - bead
        centre = last - to_go * wavelength
        start, stop = centre - wavelength / 2, centre + wavelength / 2 * bool(to_go)
        thread = liquid.thread(start, stop, (necks[bead], necks[bead + 1]))
        whole, head = liquid.fill(thread, jet.volume, centre, stretch + 0.15 * to_go)
        liquid.pour(None, whole)
        liquid.pour(STICK_TOGETHER, head)
    liquid.attached = float(along[liquid.radius > 0].max(initial=0))


def continuous(jet: Breakup, length: float, rng: np.random.Generator) -> Liquid:
    """A drop leaves with a tail, which pinches off as a satellite and later merges again."""
    liquid, wavelength = Liquid(length + 2 * jet.wavelength), jet.wavelength
    if jet.breakoff:
        _add_jet(liquid, jet, rng)
    drop, small = sphere_radius(jet.volume), sphere_radius(jet.satellite_share * jet.volume)
    first = jet.breakoff - 1.15 * drop + wavelength
    room = wavelength - 2.45 * drop  # between two drops
    for index, centre in enumerate(np.arange(first, length + drop, wavelength)):
        age, volume, tail = index + jet.phase, jet.volume, None
        centre += rng.normal(0, 0.003 * wavelength)
        stretch = 1 + jet.wobble * math.exp(-age / 3) * math.cos(2.1 * age + rng.normal(0, 0.3))
        if age < jet.tail_life:
            reach = room * (0.85 - 0.4 * age / jet.tail_life) * rng.uniform(0.85, 1)
            root, tip, bulb = jet.radius * rng.uniform((0.35, 0.1, 0), (0.65, 0.25, 0.36))
            tail = Tail(reach, root * jet.taper, tip, bulb)
        elif (merged := age - jet.tail_life) < jet.satellite_life:
            slack = max(room / 2 - 1.3 * small - 1, 0)
            behind = wavelength / 2 - slack * merged / jet.satellite_life
            volume *= 1 - jet.satellite_share
            liquid.add_drop(
                SATELLITE, centre - behind, jet.volume - volume, stretch=rng.uniform(0.9, 1.25)
            )
        class_id, egg = TRAILING_TAIL if tail else BALL, rng.normal(0, jet.wobble) / (1 + age)
        liquid.add_drop(class_id, centre, volume, stretch=stretch, egg=egg, tail=tail)
    return liquid


def _add_satellites(
    liquid: Liquid, start: float, stop: float, radius: float, rng: np.random.Generator
) -> None:
    """Adds the beads of a broken ligament, some still in pairs, from `stop` back to `start`."""
    for _ in range(rng.integers(1, 5)):
        small = radius * rng.uniform(0.13, 0.52)
        is_pair = rng.random() < 0.25
        tail = Tail(*small * rng.uniform((0.8, 0.25, 0.2, 0.3), (2.5, 0.5, 0.4, 0.7)))
        stop -= 1 + 1.3 * small + rng.exponential(0.6 * radius)
        if (back := stop - 1.3 * small - is_pair * tail.length) < start:
            return
        part = Liquid(len(liquid.along) / SUBROWS)
        part.add_drop(
            SATELLITE,
            stop,
            4 / 3 * math.pi * small**3,
            stretch=rng.uniform(0.8, 1.3),
            tail=tail if is_pair else None,
        )
        rows = part.parts[0].rows
        if rng.random() < 0.5:
            part.radius[rows] = part.radius[rows][::-1]
        liquid.pour(SATELLITE, part.radius, rng.normal(0, 0.15 * radius))
        stop = back


def on_demand(radius: float, length: float, rng: np.random.Generator) -> Liquid:
    """Makes one drop at a random moment of its flight, and sometimes earlier ones ahead of it."""
    liquid, volume = Liquid(length + 4 * radius), 4 / 3 * math.pi * radius**3
    centre, start = rng.uniform(1.6, 12) * radius, 0.0
    while centre < length:
        stretch, egg = math.exp(rng.uniform(-0.38, 0.3)), rng.normal(0, 0.18)
        back, stage = centre - radius * stretch, rng.random()
        root, tip = radius * 0.1 * 10 ** rng.random(), radius * rng.uniform(0.02, 0.25)
        if stage < 0.2 and not start:
            ligament = liquid.thread(0, centre, (rng.uniform(0.1, 0.6) * radius, 0.6 * root))
            meniscus = liquid.spheroid(0, rng.uniform(0.1, 0.8) * radius, 1)
            liquid.pour(None, np.maximum(ligament, meniscus))
            liquid.add_drop(STICK_TOGETHER, centre, volume, stretch=max(stretch, 0.95), egg=egg)
            liquid.attached = centre + radius * max(stretch, 0.95)
        else:
            tail, reach = None, min(radius * 7 ** rng.uniform(-0.3, 1), back - start - 3)
            if stage < 0.55 and reach > 0.5 * radius:
                bulb = rng.uniform(0.15, 0.45) * radius * (rng.random() < 0.5)
                tail = Tail(reach, root, tip, bulb, rng.normal(0, 0.06 * reach))
                stretch, back = max(stretch, 0.85), back - reach - 0.2 * radius
            class_id = TRAILING_TAIL if tail else BALL
            liquid.add_drop(class_id, centre, volume, stretch=stretch, egg=egg, tail=tail)
            if rng.random() < 0.5:
                _add_satellites(liquid, start + 2, back, radius, rng)
        start = centre + 1.4 * radius
        centre += rng.uniform(4, 18) * radius
    return liquid
