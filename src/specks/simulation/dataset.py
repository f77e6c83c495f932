"""Simulated scenes written as a data set."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import Sample
from specks.datasets.writer import DatasetWriter
from specks.files import new_folder
from specks.progress import reported
from specks.simulation import jet
from specks.threads import map_ahead

_HELD_OUT = (8, 9)  # the conditions that the inkjet paper scores on


def simulate_jet(out: Path, images: int, seed: int) -> None:
    """YOLO-format frames of the nine conditions: 1 to 7 are the train split, 8 and 9 the test."""

    def render(index: int) -> tuple[Sample, NDArray]:
        frame, condition = divmod(index, len(jet.CONDITIONS))
        pixels, xyxy, class_id = jet.scene(condition, np.random.default_rng([seed, index]))
        name = f"condition{condition + 1}_{frame:05}.png"
        split = "test" if condition + 1 in _HELD_OUT else "train"
        return Sample(Path(name), name, jet.WIDTH, jet.HEIGHT, xyxy, class_id, split), pixels

    with new_folder(out) as staging:
        writer = DatasetWriter(staging, "yolo", jet.CLASS_NAMES)
        for sample, pixels in reported(map_ahead(render, range(images)), images, "simulating"):
            writer.add(sample, pixels)
        writer.close()
