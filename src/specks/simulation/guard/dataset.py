"""Simulated bags as a data set."""

from pathlib import Path

import numpy as np

from specks.simulation.dataset import Scene, write_scenes
from specks.simulation.guard import foreign


def simulate(out: Path, images: int = 40, seed: int = 0) -> None:
    """Of ten bags, six are to train, two to validate and two to test. Three are clean."""

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, Scene]:
        split = ("train", "val", "test", "train", "train")[index % 5]
        objects = [] if index % 10 in (5, 6, 7) else [0] * 80 + [1] * 20 + [2] * 12 + [3] * 8
        return f"bag{index:05}.jpg", split, foreign.scene(objects[::-1], rng)

    write_scenes(out, foreign.CLASS_NAMES, images, seed, render)
