"""Pictures with painted defects, which stand in for validation images where nothing is labelled.

They show whether training makes progress, and what INT8 costs. They say nothing of real defects.
"""

from itertools import cycle, islice
from pathlib import Path

import numpy as np

from specks import images
from specks.datasets.dataset import Sample, spread_over
from specks.runtime.card import Preparation
from specks.runtime.prepare import prepare
from specks.sources.reader import read_image
from specks.training.data.painting import PaintingSettings, paint

_FRAMES, _PICTURES = 8, 32
_CELL_PX, _CELLS_ACROSS = 80, 4  # A picture is a grid of cells, each with one defect at most.


def write_painted_set(
    good: list[Sample], how: Preparation, class_id: int, folder: Path
) -> list[Sample]:
    """Paints windows of good frames, the same way every time, and saves them."""
    rng, settings = np.random.default_rng(0), PaintingSettings(share=1, oversized=0)
    how = how.model_copy(update={"scale": 1})
    frames = (prepare(read_image(sample.image), how) for sample in spread_over(good, _FRAMES))
    samples = []
    for number, frame in enumerate(islice(cycle(frames), _PICTURES)):
        size = np.array(frame.shape[:2])
        cell = np.minimum(size, _CELL_PX)
        rows, columns = grid = np.minimum(size // cell, _CELLS_ACROSS)
        (top, left), (height, width) = rng.integers(size - grid * cell + 1), grid * cell
        window = frame[top : top + height, left : left + width]
        cells = np.concatenate([np.split(strip, columns, 1) for strip in np.split(window, rows)])
        image, xyxy, *_ = paint(cells, np.arange(len(cells)), how.white, settings, rng)
        xyxy += np.tile(np.c_[image % columns, image // columns] * cell[::-1], 2)
        path = folder / f"painted{number:02}.png"
        images.save(
            np.concatenate([np.hstack(list(strip)) for strip in np.split(cells, rows)]), path
        )
        class_ids = np.full(len(xyxy), class_id)
        samples.append(Sample(path, path.name, int(width), int(height), xyxy, class_ids, "val"))
    return samples
