"""A continuous inkjet under a strobe, backlit: a dark jet that breaks into drops."""

from dataclasses import dataclass, field
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

CLASS_NAMES = ("ball", "satellite", "stick-together", "trailing-tail")
BALL, SATELLITE, STICK_TOGETHER, TRAILING_TAIL = range(4)
WIDTH, HEIGHT = 136, 1020
# The inkjet paper's nine conditions: drive amplitude in µm, and pressure in psi.
CONDITIONS = tuple(product((80, 140, 200), (40.0, 44.2, 53.0)))

_SUBROWS = 4
_Y = (np.arange(HEIGHT * _SUBROWS, dtype=np.float32) + 0.5) / _SUBROWS


@dataclass
class _Stream:
    """Liquid that is round about one axis: a radius for each sub-row, and the labelled parts."""

    radius: NDArray = field(default_factory=lambda: np.zeros_like(_Y))
    parts: list[tuple[int, float, float]] = field(default_factory=list)  # class, top, bottom

    def add_drop(self, y: float, radius: float, stretch: float = 1.0) -> tuple[float, float]:
        """A spheroid with the volume of a sphere of `radius`. Returns its top and bottom."""
        half_length = radius * stretch
        across = np.sqrt(np.maximum(1 - ((_Y - y) / half_length) ** 2, 0)) * radius / stretch**0.5
        np.maximum(self.radius, across, out=self.radius)
        return y - half_length, y + half_length

    def add_thread(self, top: float, bottom: float, radii: tuple[float, float]) -> None:
        np.maximum(self.radius, np.interp(_Y, (top, bottom), radii, 0, 0), out=self.radius)


def _break_up(amplitude: float, pressure: float, rng: np.random.Generator) -> _Stream:
    """A faster jet has a longer wavelength and breaks later; a stronger drive breaks it sooner."""
    speed = (pressure / 44.2) ** 0.5
    jet = rng.uniform(6.0, 8.0)  # radius
    spacing = 9.6 * jet * speed
    drop = (0.75 * jet**2 * spacing) ** (1 / 3)  # holds one wavelength of the jet
    break_off = spacing * (np.log(4000 / amplitude) * 1.5 + rng.uniform(-0.5, 0.5))
    stream = _Stream()

    beads = int(rng.integers(1, 4))
    neck_y = break_off - beads * spacing * 0.9
    ripple = 0.18 * np.exp((np.minimum(_Y, neck_y) - neck_y) / spacing)
    column = jet * (1 - ripple * np.cos(2 * np.pi * (_Y - neck_y) / spacing))
    stream.radius[neck_y > _Y] = column[neck_y > _Y]
    last_bead = break_off - spacing * 0.45
    stream.add_thread(neck_y, last_bead, (0.8 * jet, 0.25 * jet))
    for bead in range(beads):
        stretch = rng.uniform(1.1, 1.25) + 0.12 * bead
        extent = stream.add_drop(last_bead - bead * spacing * 0.9, drop, stretch)
        stream.parts.append((STICK_TOGETHER, *extent))

    tails = int(rng.integers(0, 2) + pressure // 24)
    satellites = int(rng.integers(0, 3) + abs(amplitude - 140) // 25)
    satellite = drop * rng.uniform(0.22, 0.34)
    for index, y in enumerate(np.arange(last_bead + spacing, HEIGHT + drop, spacing)):
        y += rng.normal(0, 0.6)
        wobble = 1 + 0.22 * np.exp(-index / 3) * np.cos(2.1 * index + rng.normal(0, 0.3))
        top, bottom = stream.add_drop(y, drop, wobble)
        if index < tails:
            top -= spacing * rng.uniform(0.16, 0.36)
            stream.add_thread(top, y, (0.16 * jet, 0.5 * jet))
        elif index < tails + satellites:
            # The tail has pinched off, and its remnant drifts towards the drop ahead.
            gap = spacing / 2 - 1.25 * drop - satellite - 3
            behind = spacing / 2 - gap * (index - tails) / satellites
            stream.parts.append((SATELLITE, *stream.add_drop(y - behind, satellite)))
        stream.parts.append((TRAILING_TAIL if index < tails else BALL, top, bottom))
    return stream


def _backlight(rng: np.random.Generator) -> NDArray:
    coarse = rng.uniform(150, 225) * (1 + rng.normal(0, 0.05, (7, 2))).astype(np.float32)
    light = cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    stains = np.zeros_like(light)
    for _ in range(rng.integers(0, 5)):  # dried ink, out of focus
        centre = int(rng.integers(WIDTH)), int(rng.integers(HEIGHT))
        cv2.circle(stains, centre, int(rng.integers(2, 12)), rng.uniform(0.1, 0.3), -1)
    return light * (1 - cv2.blur(stains, (7, 7)))


def scene(condition: int, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
    """The pixels, boxes and classes of one frame of CONDITIONS[condition]."""
    stream = _break_up(*CONDITIONS[condition], rng)
    axis = WIDTH / 2 + rng.uniform(-18, 18) + rng.normal(0, 0.008) * (_Y - HEIGHT / 2)
    axis, radius = axis.astype(np.float32), stream.radius
    offset = np.abs(np.arange(WIDTH, dtype=np.float32) + 0.5 - axis[:, None])
    covered = np.minimum(radius[:, None] - offset + 0.5, 2 * radius[:, None]).clip(0, 1)
    ink = cv2.resize(covered, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)

    glint = rng.uniform(0.2, 0.9)  # a drop is a lens, and shows the lamp at its centre
    rows = []
    for class_id, top, bottom in stream.parts:
        inside = np.flatnonzero((top <= _Y) & (bottom >= _Y))
        if len(inside) < 0.3 * (bottom - top) * _SUBROWS:
            ink[int(top) :] = 0  # a sliver at the edge would be neither object nor background
            continue
        left, right = (axis - radius)[inside].min(), (axis + radius)[inside].max()
        rows.append((left, top, right, min(bottom, HEIGHT), class_id))
        if class_id != SATELLITE and bottom < HEIGHT:
            widest = inside[radius[inside].argmax()]
            centre = round(float(axis[widest])), widest // _SUBROWS
            cv2.circle(ink, tuple(map(int, centre)), 2, 1 - glint, -1)

    picture = _backlight(rng) * (1 - rng.uniform(0.7, 0.93) * ink)
    picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.3))
    picture += rng.uniform(1.5, 5) * rng.standard_normal(picture.shape, np.float32)
    table = np.array(rows, float)
    return picture.clip(0, 255).astype(np.uint8), table[:, :4], table[:, 4].astype(int)
