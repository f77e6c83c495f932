"""Jets of known size, drawn from closed forms. Nothing here comes from the simulator."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

_FINE = 4  # samples along a pixel's side
_RAYLEIGH = 1.9  # a drop's diameter, in widths of its jet


def sphere(diameter):
    return math.pi / 6 * diameter**3


@dataclass
class Drawing:
    """Lengths are pixels. `along` counts from `start`, towards `degrees` (90 is down)."""

    width: int
    height: int
    degrees: float = 90
    start: tuple[float, float] | None = None

    def __post_init__(self):
        self.aim(self.start, self.degrees)
        half = np.array([self.width, self.height]) / 2
        self.length = 2 * (half / np.maximum(abs(self.forward), 1e-9)).min()
        self.start = self.start or half - self.forward * self.length / 2
        self.covered = np.zeros((self.height * _FINE, self.width * _FINE), np.uint8)

    def aim(self, start, degrees):
        turn, self.start = math.radians(degrees), start
        self.forward = np.array([math.cos(turn), math.sin(turn)])
        self.sideways = np.array([-math.sin(turn), math.cos(turn)])

    def at(self, along, across=0):
        return self.start + along * self.forward + across * self.sideways

    def _paint(self, first, last, reach, is_inside, value=255):
        corners = np.array([self.at(a, b) for a in (first, last) for b in (-reach, reach)]) * _FINE
        (x1, y1), (x2, y2) = (
            np.clip(c, 0, self.covered.shape[::-1]).astype(int)
            for c in (corners.min(0) - 2, corners.max(0) + 2)
        )
        y, x = (
            ((grid + 0.5) / _FINE - o).astype(np.float32)
            for grid, o in zip(np.ogrid[y1:y2, x1:x2], self.start[::-1], strict=True)
        )
        along, across = (
            x * float(way[0]) + y * float(way[1]) for way in (self.forward, self.sideways)
        )
        self.covered[y1:y2, x1:x2][is_inside(along, across)] = value
        return self

    def ball(self, along, diameter, across=0, stretch=1, glint=0, value=255):
        """A spheroid with the volume of a sphere. `glint` is a clear hole, as a share of its size."""
        long, wide = diameter / 2 * stretch, diameter / 2 / stretch**0.5
        self._paint(
            along - long,
            along + long,
            abs(across) + wide,
            lambda u, v: np.hypot((u - along) / long, (v - across) / wide) < 1,
            value,
        )
        return (
            self.ball(along, glint * diameter, across, stretch, value=0) if glint > 0.01 else self
        )

    def cone(self, first, last, width, last_width=None):
        last_width = width if last_width is None else last_width
        return self._paint(
            first,
            last,
            max(width, last_width) / 2,
            lambda u, v: (
                (u > first)
                & (u < last)
                & (2 * abs(v) < width + (last_width - width) * (u - first) / (last - first))
            ),
        )

    def jet(self, diameter, breakoff, spacing, *, satellites=(), tails=(), bead=False, **drop):
        """A column and its train of drops. `satellites` and `tails` number the drops that have one."""
        if breakoff:
            self.cone(-diameter, breakoff - bead * diameter / 2, diameter / _RAYLEIGH)
        if bead:
            self.ball(breakoff - diameter / 2, diameter)
        for number, along in enumerate(
            np.arange(breakoff + 0.75 * spacing, self.length - 0.7 * diameter, spacing)
        ):
            if number in tails:
                self.cone(along - 1.3 * diameter, along, 0.08 * diameter, 0.4 * diameter)
            if number in satellites:
                self.ball(along - 0.45 * spacing, 0.28 * diameter)
            self.ball(along, diameter, **drop)
        return self

    def pixels(self, light=200, ink=30, blur=1.0, noise=2.0, slope=0.0, seed=0):
        """`slope` dims the light by this share from one corner to the other."""
        covered = (
            cv2.resize(self.covered, (self.width, self.height), interpolation=cv2.INTER_AREA) / 255
        )
        y, x = np.ogrid[: self.height, : self.width]
        picture = (light + (ink - light) * covered) * (
            1 - slope * (x / self.width + y / self.height) / 2
        )
        picture = cv2.GaussianBlur(picture, (0, 0), blur) if blur else picture
        picture += np.random.default_rng(seed).normal(0, noise, picture.shape)
        white = 255 if max(light, ink) <= 255 else 65535
        return picture.round().clip(0, white).astype(np.uint8 if white == 255 else np.uint16)


@dataclass(frozen=True)
class Truth:
    diameter: float
    spacing: float
    breakoff: float
    direction: str
    angle: float

    @property
    def jet_width(self):
        return self.diameter / _RAYLEIGH


def any_jet(seed, diameters=(20, 64)):
    """A clean jet under any light, at any scale, depth and heading, and what is true of it."""
    rng = np.random.default_rng(seed)
    diameter = math.exp(rng.uniform(*np.log(diameters)))
    spacing, breakoff, nozzle = diameter * rng.uniform((1.8, 2, 1), (4, 8, 2))
    length, width = int(nozzle + breakoff + 5 * spacing), int(diameter * rng.choice([3, 5, 9]))
    turn, angle = int(rng.integers(4)), rng.uniform(-2, 2)
    drawing = Drawing(*((width, length) if turn % 2 else (length, width)), 90 * turn + angle)
    if nozzle := nozzle * (rng.random() < 0.4):
        drawing.cone(-3 * diameter, nozzle, diameter * rng.uniform(2, 8))
    drop = {"glint": rng.choice([0, 0.2, 0.35]), "stretch": rng.choice([0.85, 1, 1.2])}
    drawing.jet(diameter, nozzle + breakoff, spacing, bead=rng.random() < 0.5, **drop)
    gain, light = rng.choice([1, 1, 16, 257]), rng.uniform(90, 240)
    levels = [light, light * rng.uniform(0, 0.4)][:: -1 if rng.random() < 0.15 else 1]
    optics = rng.uniform(0, 1.5), gain * rng.uniform(0, 5), rng.uniform(0, 0.4)
    pixels = drawing.pixels(*gain * np.array(levels), *optics, seed)
    return pixels, Truth(diameter, spacing, breakoff, ("right", "down", "left", "up")[turn], angle)


def paper_sized(seed=0, breakoff=200, spacing=60, diameter=24, **faults):
    """136×1020, running down."""
    return Drawing(136, 1020).jet(diameter, breakoff, spacing, **faults).pixels(seed=seed)


def drawn_row(count, diameter=20, pitch=60, length=400, jets=None, *, on_demand=False, plate=0):
    """Draws a row that runs down. `jets` holds a nozzle's changes by number, or None if it is dead."""
    drawing = Drawing(round((count + 0.4) * pitch), length)
    if plate:
        drawing.cone(-9, plate, 2 * drawing.width)
    for number in range(1, count + 1):
        if (own := (jets or {}).get(number, {})) is None:
            continue
        own = {"diameter": diameter, "degrees": 0, "spacing": 2.6 * diameter} | own
        drawing.aim(((number - 0.3) * pitch, 0), 90 + own.pop("degrees"))
        if on_demand:
            drawing.ball(own.get("along", length / 2), own["diameter"], glint=0.2)
        else:
            drawing.jet(breakoff=plate + 4 * diameter, **own)
    return drawing


def any_row(seed):
    """Returns a row under any light and heading, its count, its dead nozzles and its drops' size."""
    rng = np.random.default_rng(seed)
    count, diameter = round(2 ** rng.uniform(1, 5)), math.exp(rng.uniform(*np.log([14, 40])))
    dead = sorted(rng.choice(count, rng.integers(min(count, 2 + count // 4)), replace=False) + 1)
    on_demand, plate = rng.random() < 0.5, 2 * diameter * (rng.random() < 0.6)
    size = diameter, diameter * rng.uniform(1.6, 5), round(diameter * rng.uniform(14, 22))
    drawing = drawn_row(count, *size, dict.fromkeys(dead), on_demand=on_demand, plate=plate)
    light = rng.uniform(90, 240)
    levels = [light, light * rng.uniform(0, 0.7)][:: -1 if rng.random() < 0.2 else 1]
    pixels = drawing.pixels(*levels, *rng.uniform(0, (1.2, 3, 0.3)), seed)
    pixels = pixels[:: rng.choice([1, -1])]
    return pixels.T if rng.random() < 0.5 else pixels, count, list(map(int, dead)), diameter
