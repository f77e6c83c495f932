"""Woven sugar bags with red and blue print, folds and dust, at 7.3 px/mm."""

import string

import cv2
import numpy as np
from numpy.typing import NDArray

PX_PER_MM = 7.3
_TAPES = 48  # across a tile of the weave, which repeats
_COARSE = 4  # folds and lighting are drawn this much smaller


def _weave(size: tuple[int, int], rng: np.random.Generator) -> NDArray:
    """Draws woven tapes 2.2 to 2.9 mm wide with dark gaps between them. Plain tape is 255."""
    pitch = int(rng.integers(16, 22))
    tape, across = np.divmod(np.arange(_TAPES * pitch), pitch)
    edge = np.abs((across + 0.5) / pitch * 2 - 1).astype(np.float32)
    width, shade = rng.uniform(0.8, 1.05, (2, _TAPES)), rng.uniform(0.93, 1, (2, _TAPES))
    gaps = (((edge - width[:, tape]) * 8 + 1).clip(0, 1)).astype(np.float32)
    warp = shade[0, tape][None] * (1 - 0.13 * edge[:, None] ** 2) * (1 - 0.2 * gaps[0][None])
    weft = shade[1, tape][:, None] * (1 - 0.13 * edge[None] ** 2) * (1 - 0.2 * gaps[1][:, None])
    tile = np.where((tape[None] + tape[:, None]) % 2, warp, weft) * (
        1 - 0.45 * np.outer(*gaps[::-1])
    )
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-4, 4), 1)
    return cv2.warpAffine((255 * tile).astype(np.uint8), turn, size, borderMode=cv2.BORDER_WRAP)


def _characters(ink: NDArray, x: int, y: int, height: int, rng: np.random.Generator) -> None:
    """Draws a row of made-up characters, whose strokes and dots look like wires and filings."""
    for left in range(x, x + height * int(rng.integers(3, 10)), int(height * 1.15)):
        for _ in range(rng.integers(5, 10)):
            start = rng.random(2)
            step = rng.choice([(1, 0), (0, 1), (-0.5, 0.7), (0.2, 0.2)]) * rng.uniform(0.2, 0.9)
            ends = (np.array([start, start + step]).clip(0, 1) * height + (left, y)).astype(int)
            cv2.polylines(ink, [ends], False, 255, max(height // 13, 2), cv2.LINE_AA)


def _print(size: tuple[int, int], rng: np.random.Generator) -> NDArray:
    """Returns one ink's coverage: lettering of all sizes, bars, rings, bands and spatter."""
    ink, letters = (
        np.zeros(size[::-1], np.uint8),
        list(string.ascii_letters + string.digits + ".,:;-'  "),
    )
    for _ in range(round(size[0] * size[1] / 400_000) + 1):
        x, y = rng.integers((-300, 0), size).tolist()
        kind, height = rng.random(), int(24 * 12 ** rng.random() ** 1.5)
        if kind < 0.45:
            text, weight = (
                "".join(rng.choice(letters, rng.integers(5, 30))),
                int(rng.integers(1, 4)),
            )
            cv2.putText(
                ink,
                text,
                (x, y),
                int(rng.choice([0, 2, 3, 4])),
                height / 24,
                255,
                weight * height // 24,
                cv2.LINE_AA,
            )
        elif kind < 0.8:
            _characters(ink, x, y, height + 12, rng)
        elif kind < 0.86:
            for left in x + rng.integers(4, 16, 30).cumsum():
                cv2.rectangle(
                    ink, (int(left), y), (int(left + rng.integers(1, 7)), y + 130), 255, -1
                )
        elif kind < 0.93:
            cv2.circle(ink, (x, y), 60 + height, 255, int(rng.integers(3, 40)), cv2.LINE_AA)
        else:
            cv2.rectangle(
                ink,
                (x, y),
                (x + int(rng.integers(400, 2000)), y + height),
                255,
                int(rng.choice([-1, 5])),
            )
        for spot in rng.normal((x, y), 150, (3, 2)).astype(int).tolist():
            cv2.ellipse(
                ink,
                (spot, rng.uniform(3, (13, 7)).tolist(), rng.uniform(0, 180)),
                255,
                -1,
                cv2.LINE_AA,
            )
    return ink


def _light(size: tuple[int, int], rng: np.random.Generator) -> NDArray:
    """Returns the light of uneven lamps on folds with a lit and a shaded side. 128 is even."""
    small = -(-size[0] // _COARSE), -(-size[1] // _COARSE)
    folds = np.zeros(small[::-1], np.float32)
    for _ in range(round(size[0] * size[1] / 900_000)):
        angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.12, 12).cumsum()
        path = rng.random(2) * small + (
            np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(5, 40)
        ).cumsum(0)
        cv2.polylines(folds, [path.astype(np.int32)], False, rng.uniform(0.3, 1), 2)
    relief = 4 * cv2.blur(cv2.blur(folds, (13, 13)), (13, 13)) + 0.25 * cv2.blur(folds, (3, 3))
    lamps = cv2.resize(
        rng.normal(1, 0.06, (3, 4)).astype(np.float32), small, interpolation=cv2.INTER_CUBIC
    )
    light = lamps * (1 + 0.55 * cv2.Sobel(relief, -1, 1, 0) + 0.55 * cv2.Sobel(relief, -1, 0, 1))
    return cv2.resize((128 * light.clip(0.45, 1.3)).astype(np.uint8), size)


def _dust(surface: NDArray, rng: np.random.Generator) -> None:
    """Draws sugar grains with their shadows, and loose fibres of the weave."""
    size = surface.shape[1::-1]
    for _ in range(round(size[0] * size[1] / 1_000_000) + 1):
        centre = rng.random(2) * size
        for x, y in rng.normal(centre, rng.uniform(40, 300), (150, 2)).astype(int).tolist():
            radius = int(rng.integers(1, 4))
            cv2.circle(surface, (x + 1, y + 2), radius, (135, 130, 120), -1, cv2.LINE_AA)
            cv2.circle(surface, (x, y), radius, (240, 238, 230), -1, cv2.LINE_AA)
        fibre = (centre + rng.normal(rng.normal(0, 7, 2), 3, (8, 2)).cumsum(0)).astype(np.int32)
        for shift, colour in ((2, (140, 140, 135)), (0, (228, 228, 222))):
            cv2.polylines(surface, [fibre + shift], False, colour, 2, cv2.LINE_AA)


def surface(size: tuple[int, int], rng: np.random.Generator) -> NDArray:
    """Returns an RGB piece of bag in even light, with a random print."""
    weave = _weave(size, rng)
    bare = rng.uniform(205, 225) * rng.uniform((0.98, 0.98, 0.92), 1.0)
    inks = (
        rng.uniform((0.75, 0.1, 0.12), (0.95, 0.25, 0.28)),
        rng.uniform((0.1, 0.2, 0.5), (0.25, 0.4, 0.8)),
    )
    takes_ink = cv2.LUT(weave, np.interp(np.arange(256), (150, 215), (110, 255)).astype(np.uint8))
    red, blue = (cv2.multiply(_print(size, rng), takes_ink, scale=1 / 255) for _ in inks)
    coverage = cv2.merge([cv2.subtract(red, blue), blue])  # the red plate leaves room for the blue
    tint = cv2.transform(coverage, np.c_[np.transpose(inks) - 1, [255] * 3])
    picture = cv2.multiply(tint, cv2.transform(weave, bare[:, None] / 255), scale=1 / 255)
    _dust(picture, rng)
    return picture


def photographed(picture: NDArray, rng: np.random.Generator) -> NDArray:
    """Adds lighting, a little defocus and a sensor's noise to the picture."""
    light = cv2.cvtColor(_light(picture.shape[1::-1], rng), cv2.COLOR_GRAY2RGB)
    lit = cv2.multiply(picture, light, scale=rng.uniform(0.82, 1.05) / 128)
    blurred = cv2.GaussianBlur(lit, (5, 5), rng.uniform(0.6, 1.1))
    noise = np.resize(
        rng.normal(0, rng.uniform(2, 4), 300_007).round().astype(np.int8), picture.shape
    )
    return cv2.add(blurred, noise, dtype=cv2.CV_8U)
