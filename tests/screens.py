"""Droplets that hold the stored model's discs and squares, and ways to screen them."""

import csv
from pathlib import Path

import cv2
import numpy as np

from specks.crystals.analysis import FrameAnalysis
from specks.crystals.screen import screen
from specks.jobs.model import SharedModel

MODEL = Path(__file__).with_name("stored") / "1" / "run"
RADIUS, PITCH = 27, 60


def grid(columns=4, rows=3):
    return np.array([(45 + PITCH * x, 45 + PITCH * y) for y in range(rows) for x in range(columns)])


def emulsion(contents, centres=None, size=(270, 210), seed=0):
    """`contents` has a letter for each droplet: a (d)isc, a 15 px (s)quare, or a dot for nothing."""
    pixels = np.full(size[::-1], 70, np.uint8)
    centres = grid() if centres is None else centres
    for (x, y), content in zip(np.rint(centres).astype(int).tolist(), contents, strict=True):
        cv2.circle(pixels, (x, y), RADIUS - 2, 30, 3, cv2.LINE_AA)
        if content == "d":
            cv2.circle(pixels, (x, y), 8, 200, -1)
        elif content == "s":
            cv2.rectangle(pixels, (x - 7, y - 7), (x + 7, y + 7), 200, -1)
    noise = np.random.default_rng(seed).normal(0, 4, pixels.shape)
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def screened(source, out, bits=None, **options):
    """The tables by name."""
    screen(
        FrameAnalysis(SharedModel.of(MODEL, threads=1), bits=bits), [str(source)], out, **options
    )
    return {path.stem: rows(path) for path in out.glob("*.csv")}
