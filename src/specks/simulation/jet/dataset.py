"""Simulated jet frames as a data set."""

from pathlib import Path

import numpy as np

from specks.simulation.dataset import Scene, write_scenes
from specks.simulation.jet import scene as jet

_HELD_OUT = (8, 9)  # the conditions that the inkjet paper scores on


def simulate(out: Path, images: int = 450, seed: int = 0) -> None:
    """Frames of the nine conditions: 1 to 7 are the train split, 8 and 9 the test."""

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, Scene]:
        frame, condition = divmod(index, len(jet.CONDITIONS))
        split = "test" if condition + 1 in _HELD_OUT else "train"
        return f"condition{condition + 1}_{frame:05}.png", split, jet.scene(condition, rng)

    write_scenes(out, jet.CLASS_NAMES, images, seed, render)
