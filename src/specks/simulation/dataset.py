"""Simulated scenes written as a data set."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import Sample
from specks.datasets.shapes import Polygons
from specks.datasets.writer import DatasetWriter
from specks.files import new_folder
from specks.progress import reported
from specks.threads import map_ahead

Scene = tuple[NDArray, NDArray, NDArray]  # pixels, boxes and classes
OutlinedScene = tuple[NDArray, NDArray, NDArray, tuple[Polygons, ...]]


def write_scenes(
    out: Path,
    class_names: tuple[str, ...],
    images: int,
    seed: int,
    render: Callable[[int, np.random.Generator], tuple[str, str, Scene | OutlinedScene]],
) -> None:
    """`render` gives the name, the split and the scene of the image with this number."""
    with new_folder(out) as staging:
        writer = DatasetWriter(staging, "yolo", class_names)
        scenes = map_ahead(
            lambda index: render(index, np.random.default_rng([seed, index])), range(images)
        )
        for name, split, scene in reported(scenes, images, "simulating"):
            (pixels, xyxy, class_id), shapes = scene[:3], scene[3] if len(scene) == 4 else ()
            height, width = pixels.shape[:2]
            sample = Sample(Path(name), name, width, height, xyxy, class_id, split, shapes=shapes)
            writer.add(sample, pixels)
        writer.close()
