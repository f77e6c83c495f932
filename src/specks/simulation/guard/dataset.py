"""Simulated bags as a data set."""

import math
from pathlib import Path

import numpy as np

from specks.images import save
from specks.progress import reported
from specks.simulation.dataset import Scene, write_scenes
from specks.simulation.guard import foreign
from specks.threads import map_ahead

_OBJECTS = np.array([80, 20, 12, 8])  # These lie on a frame of the full size, by class.
_FEWEST = 0.2  # A small frame holds this share of them.


def simulate(
    out: Path, images: int = 40, seed: int = 0, size: tuple[int, int] = foreign.SIZE
) -> None:
    """Of ten bags, six are to train, two to validate and two to test. Three are clean."""
    counts = (_OBJECTS * max(math.prod(size) / math.prod(foreign.SIZE), _FEWEST)).round()
    laid = np.arange(len(counts)).repeat(counts.astype(int))[::-1].tolist()

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, Scene]:
        split = ("train", "val", "test", "train", "train")[index % 5]
        objects = [] if index % 10 in (5, 6, 7) else laid
        return f"bag{index:05}.jpg", split, foreign.scene(objects, rng, size)

    write_scenes(out, foreign.CLASS_NAMES, images, seed, render)


def simulate_good(out: Path, count: int, size: tuple[int, int] = foreign.SIZE) -> None:
    """Writes clean bags that are in no simulated data set."""

    def write(index: int) -> None:
        pixels = foreign.scene([], np.random.default_rng([0, index, 1]), size)[0]
        save(pixels, out / f"good{index:05}.jpg")

    for _ in reported(map_ahead(write, range(count)), count, "simulating good bags"):
        pass
