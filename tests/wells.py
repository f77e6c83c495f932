"""Simulated wells of a crystallisation plate, each with one drop."""

import cv2
import numpy as np


def bubble(pixels, x, y, radius):
    """Air in water bends most light away, so it has a wide dark ring round a bright middle."""
    out = np.hypot(*(np.indices(pixels.shape) + 0.5 - [[[y]], [[x]]])) / radius
    return pixels * np.interp(out, [0.35, 0.65, 0.98, 1.02], [1, 0.2, 0.12, 1])


def well(seed, side=400):
    """Returns the pixels, the drop's centre and radius, and the boxes of its square crystals."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((side, side * 5 // 4)) + 0.5
    place = (x - side * 5 / 8 + 1j * (y - side / 2)) / side
    power = rng.choice([2, 8])
    wall = (abs(place.real) ** power + abs(place.imag) ** power) ** (1 / power)
    floors = [[1, 0.1, 0.1, 0.5], [1, 0.5, 0.9, 0.9], [1, 1, 1, 1]]
    pixels = np.interp(wall, [0.45, 0.46, 0.48, 0.55], floors[seed % 3])
    radius = rng.uniform(0.16, 0.33)
    centre = (0.37 - radius) * rng.random() * np.exp(7j * rng.random())
    angle = np.angle(place - centre)
    lobes = sum(rng.uniform(0, 0.25 / n) * np.cos(n * angle + rng.uniform(0, 7)) for n in (2, 3, 4))
    out = abs(place - centre) / (radius * (1 + lobes))
    rim = rng.uniform(0.03, 0.3)
    pixels *= np.interp(out, [1 - rim, 0.99, 1.01], [0.97, rng.uniform(0.3, 0.8), 1])
    grain = cv2.GaussianBlur(rng.normal(0, rng.choice([0, 0.4]), out.shape), (0, 0), 1.5)
    pixels *= 1 + grain * (out < 0.7)
    middle, radius = centre * side + side * (5 / 8 + 0.5j), radius * side
    spots = middle + 0.5 * radius * np.exp(1j * (rng.uniform(0, 7) + np.arange(5) * 1.25))
    crystals = []
    for spot in spots[: seed % 4]:
        left, top = int(spot.real) - 7, int(spot.imag) - 7
        pixels[top : top + 15, left : left + 15] *= 0.5
        crystals.append([left, top, left + 15, top + 15])
    for spot in spots[3 : 3 + rng.integers(3)]:
        pixels = bubble(pixels, spot.real, spot.imag, radius * rng.uniform(0.12, 0.28))
    pixels = cv2.GaussianBlur(200 * pixels * (1 + 0.2 * place.real), (0, 0), 0.8)
    pixels = (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)
    return pixels, (middle.real, middle.imag, radius), np.reshape(crystals, (-1, 4))
