"""Simulates frames for the starter model, with any heading, nozzles, lighting and jets."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from specks.simulation.jet import backdrop
from specks.simulation.jet.breakup import Breakup, continuous, on_demand
from specks.simulation.jet.camera import Optics, Placement, photograph
from specks.simulation.jet.liquid import SATELLITE, Liquid

DROP_PX = 12, 26  # the range of the main drops' diameters
_SIDE = 192


def _placement(rng: np.random.Generator) -> tuple[Placement, bool]:
    """Returns a random placement of the jet, and whether the nozzle is in view."""
    heading = int(rng.integers(4)) * math.pi / 2 + rng.normal(0, 0.03)
    size = [_SIDE, _SIDE]
    if rng.random() < 0.25:
        heading = rng.uniform(0, 2 * math.pi)
    else:
        size[int(abs(math.cos(heading)) > 0.5)] = int(rng.integers(32, 120))
    across, along = Placement((0, 0), (0, 0), heading).axes
    has_nozzle = rng.random() < 0.55
    back = _SIDE / 2 - rng.uniform(4, 52) if has_nozzle else _SIDE / 2 / np.abs(along).max() + 4
    x, y = np.array(size) / 2 + across * rng.uniform(-0.2, 0.2) * min(size) - along * back
    return Placement((size[0], size[1]), (x, y), heading), has_nozzle


def _liquid(radius: float, kind: float, rng: np.random.Generator) -> Liquid:
    """`kind`, from 0 to 1, chooses among no liquid, drops on demand and a continuous jet."""
    length = 1.5 * _SIDE
    if kind < 0.06:
        return Liquid(length)
    if kind < 0.5:
        return on_demand(radius, length, rng)
    ratio = rng.uniform(5, 16)  # of the wavelength to the jet's radius
    jet = radius / (0.75 * ratio) ** (1 / 3)
    is_unbroken, has_room = kind > 0.94, ratio > 7
    breakoff = length if is_unbroken else rng.uniform(15, 165) * (rng.random() < 0.7)
    beads = min(rng.choice(4, p=[0.3, 0.3, 0.25, 0.15]), breakoff // (ratio * jet))
    breakup = Breakup(
        radius=jet,
        wavelength=ratio * jet,
        breakoff=breakoff,
        phase=rng.random(),
        tail_life=rng.exponential(2) * (rng.random() < 0.6) * has_room,
        satellite_life=rng.exponential(4) * (rng.random() < 0.7) * has_room,
        satellite_share=rng.uniform(0.14, min(0.5, 0.055 * ratio - 0.1)) ** 3,
        beads=0 if is_unbroken else int(beads),
        ripple=rng.uniform(0, 0.5) * (rng.random() < 0.7),
        wobble=rng.uniform(0, 0.35) * (rng.random() < 0.7),
        taper=3 ** rng.uniform(-0.3, 1),
    )
    return continuous(breakup, length, rng)


def _optics(rng: np.random.Generator) -> Optics:
    return Optics(
        ink=1 - 0.75 * rng.random() ** 2.5,
        glint=rng.uniform(0.2, 1.5) * (rng.random() < 0.7),
        glint_size=rng.uniform(0.1, 0.5),
        streak=rng.random() * (rng.random() < 0.6),
        blur=0.25 + 1.4 * rng.random() ** 2.5,
        noise=30 * rng.random() ** 5,
        halo=rng.uniform(0, 0.5) * (rng.random() < 0.3),
    )


def _add_strays(light: NDArray, radius: float, rng: np.random.Generator) -> NDArray:
    """Draws satellites that have left the jet, often out of focus, and returns their boxes."""
    (height, width), found = light.shape, []
    y, x = np.ogrid[0.5:height, 0.5:width]
    for _ in range(rng.integers(1, 5)):
        centre, small = rng.uniform(6, (width - 6, height - 6)), radius * rng.uniform(0.16, 0.42)
        if light[int(centre[1]), int(centre[0])] > 0.5 * light.max():
            distance = np.hypot(x - centre[0], y - centre[1])
            disc = ((small - distance) / rng.uniform(1, 2) + 0.5).clip(0, 1)
            glint = rng.uniform(0, 0.6) * np.exp(-np.square(3 * distance / small))
            light *= 1 - rng.uniform(0.16, 0.9) * (disc - glint)
            found.append(np.r_[centre - small, centre + small])
    return np.array(found).reshape(-1, 4)


def _row(
    placement: Placement, radius: float, pitch: float, rng: np.random.Generator
) -> list[tuple[Liquid, Placement]]:
    """Makes the jets of a row of nozzles, of which some are dead, weak or deflected."""
    kind, across = rng.random(), placement.axes[0]
    reach = int(min(placement.size) / 2 / pitch)
    jets = []
    for number in range(-reach, reach + 1):
        x, y = placement.nozzle + number * pitch * across
        own = Placement(placement.size, (x, y), placement.heading + rng.normal(0, 0.01))
        liquid = _liquid(radius * rng.uniform(0.85, 1.05), kind * (rng.random() < 0.85), rng)
        jets.append((liquid, own))
    return jets


def _stretched(pixels: NDArray, rng: np.random.Generator) -> NDArray:
    """Stretches the contrast roughly as the watcher does, which also darkens stains and noise."""
    black = float(cv2.blur(pixels, (3, 3)).min()) * min(rng.uniform(0.5, 2), 1)
    gain = rng.uniform(130, 230) / max(np.percentile(pixels, 90) - black, 8)
    return ((pixels - black) * gain).clip(0, 255).astype(np.uint8)


def any_rig(rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
    """Returns the pixels, boxes and classes of a small frame."""
    radius = math.exp(rng.uniform(*np.log(DROP_PX))) / 2
    (placement, has_nozzle), is_row = _placement(rng), rng.random() < 0.25
    size, optics, (along, across) = placement.size, _optics(rng), placement.grid()
    light = rng.uniform(130, 250) * backdrop.backlight(size, 0.4 * rng.random() ** 2, rng)
    if is_row:
        jets = _row(placement, radius, pitch := radius * rng.uniform(2.7, 8), rng)
        lane, across = np.divmod(across + pitch / 2, pitch)
        across -= pitch / 2
        if rng.random() < 0.3:  # The view is stitched from one picture of each nozzle.
            light *= rng.uniform(0.7, 1, 8)[lane.astype(int) % 8]
    else:
        jets = [(_liquid(radius, rng.random(), rng), placement)]
    light *= backdrop.stains(size, int(rng.poisson(1.2)), 0.6, rng)
    if has_nozzle:
        light *= backdrop.nozzle(along, across, radius, rng)
    if not is_row and rng.random() < 0.2:  # an electrode or the rim of the lens
        beyond = np.abs(across) - rng.uniform(2.5, 7) * radius + rng.normal(0, 0.05) * along
        light *= 1 - rng.uniform(0.4, 1) * (beyond / 30 ** rng.random()).clip(0, 1)
    light, strays = light.astype(np.float32), np.empty((0, 4))
    if not is_row and optics.noise < 8 and rng.random() < 0.45:
        clear = np.abs(across) > radius + 9
        lit = np.where(clear, light, 0)
        strays = _add_strays(lit, radius, rng)
        light = np.where(clear, lit, light)
    pixels, drops = photograph(jets, light, optics, rng)
    if rng.random() < 0.2:
        pixels = (255 * (pixels / 255) ** 2 ** rng.uniform(-1, 1)).astype(np.uint8)
    if rng.random() < 0.15:
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 90))
        pixels = np.asarray(cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], 0))
    if rng.random() < 0.05:  # The watcher tries both polarities, and a glint is no drop.
        return _stretched(255 - pixels, rng), np.empty((0, 4)), np.empty(0, int)
    return (
        _stretched(pixels, rng),
        np.r_[drops.xyxy, strays],
        np.r_[drops.class_id, [SATELLITE] * len(strays)].astype(int),
    )
