"""Simulated scenes written as a data set."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import Sample
from specks.datasets.writer import DatasetWriter
from specks.files import new_folder
from specks.progress import reported
from specks.simulation import foreign, jet
from specks.threads import map_ahead

Scene = tuple[NDArray, NDArray, NDArray]  # pixels, boxes and classes
_HELD_OUT = (8, 9)  # the conditions that the inkjet paper scores on


def _write(
    out: Path,
    class_names: tuple[str, ...],
    images: int,
    seed: int,
    render: Callable[[int, np.random.Generator], tuple[str, str, Scene]],
) -> None:
    """`render` gives the name, the split and the scene of the image with this number."""
    with new_folder(out) as staging:
        writer = DatasetWriter(staging, "yolo", class_names)
        scenes = map_ahead(
            lambda index: render(index, np.random.default_rng([seed, index])), range(images)
        )
        for name, split, (pixels, xyxy, class_id) in reported(scenes, images, "simulating"):
            writer.add(
                Sample(Path(name), name, pixels.shape[1], pixels.shape[0], xyxy, class_id, split),
                pixels,
            )
        writer.close()


def simulate_jet(out: Path, images: int = 450, seed: int = 0) -> None:
    """Frames of the nine conditions: 1 to 7 are the train split, 8 and 9 the test."""

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, Scene]:
        frame, condition = divmod(index, len(jet.CONDITIONS))
        split = "test" if condition + 1 in _HELD_OUT else "train"
        return f"condition{condition + 1}_{frame:05}.png", split, jet.scene(condition, rng)

    _write(out, jet.CLASS_NAMES, images, seed, render)


def simulate_guard(out: Path, images: int = 40, seed: int = 0) -> None:
    """Of each ten bags six are to train, two to validate and two to test; three are clean."""

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, Scene]:
        split = ("train", "val", "test", "train", "train")[index % 5]
        objects = [] if index % 10 in (5, 6, 7) else [0] * 24 + [1] * 8 + [2] * 5 + [3] * 3
        return f"bag{index:05}.jpg", split, foreign.scene(objects[::-1], rng)

    _write(out, foreign.CLASS_NAMES, images, seed, render)
