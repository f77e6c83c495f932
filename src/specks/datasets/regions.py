"""Frames that are labelled only in part. An object belongs to the region that holds its centre."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets.dataset import Sample
from specks.datasets.shapes import Polygons


def holds(regions: NDArray, xyxy: NDArray) -> NDArray:
    """Tell for each box whether one of the regions holds its centre."""
    centres = boxes.centres(xyxy)[:, None]
    return ((centres >= regions[:, :2]) & (centres <= regions[:, 2:])).all(2).any(1)


def without(regions: NDArray, holes: NDArray) -> NDArray:
    """Return what the holes leave of the regions, as rectangles that are as large as can be.

    They overlap, so that a box across the seam of two still lies mostly in one of them.
    """
    for hole in holes:
        is_hit = boxes.intersection(regions, hole) > 0
        parts = regions[is_hit][:, None].repeat(4, 1)
        parts[:, [2, 3, 0, 1], [0, 1, 2, 3]] = hole[[2, 3, 0, 1]]
        parts = np.unique(parts.reshape(-1, 4), axis=0)
        parts, spared = parts[(boxes.sides(parts) > 0).all(1)], regions[~is_hit]
        every = np.r_[spared, parts]
        is_within = (parts[:, None, :2] >= every[:, :2]) & (parts[:, None, 2:] <= every[:, 2:])
        regions = np.r_[spared, parts[is_within.all(2).sum(1) == 1]]
    return regions


def unfinished(finished: NDArray, width: int, height: int) -> NDArray:
    return without(np.array([[0, 0, width, height]], float), finished)


def _rows_of(sample: Sample, rows: NDArray) -> Sample:
    shapes = tuple(sample.shape(row) for row in rows.tolist())
    return replace(
        sample,
        xyxy=sample.xyxy[rows],
        class_id=sample.class_id[rows],
        crowd=tuple(np.flatnonzero(~sample.is_object[rows]).tolist()),
        certainty=None,
        shapes=shapes if any(shapes) else (),
    )


def _with_crowds(sample: Sample, xyxy: NDArray, class_id: NDArray) -> Sample:
    first = len(sample.xyxy)
    return replace(
        sample,
        xyxy=np.r_[sample.xyxy, xyxy],
        class_id=np.r_[sample.class_id, class_id],
        crowd=(*sample.crowd, *range(first, first + len(xyxy))),
        shapes=sample.shapes and sample.shapes + (None,) * len(xyxy),
    )


def partly_done(sample: Sample, finished: NDArray) -> Sample:
    """Keep the objects in the finished regions, and cover the rest of the frame with crowds."""
    rest = unfinished(finished, sample.width, sample.height)
    kept = _rows_of(sample, np.flatnonzero(holds(finished, sample.xyxy) | ~sample.is_object))
    return replace(_with_crowds(kept, rest, np.zeros(len(rest), int)), finished=finished)


def with_crowds_by_class(sample: Sample, classes: int) -> Sample:
    """A crowd in COCO hides only its own class, so the unfinished part needs one for each."""
    if sample.finished is None:
        return sample
    rest, objects = sample.xyxy[~sample.is_object], np.flatnonzero(sample.is_object)
    class_id = np.arange(classes).repeat(len(rest))
    return _with_crowds(_rows_of(sample, objects), np.tile(rest, (classes, 1)), class_id)


def cut_out(sample: Sample, pixels: NDArray) -> Iterator[tuple[Sample, NDArray]]:
    """Yield each finished region as an image of its own.

    One without objects is left out, since it would pass for a good frame.
    """
    assert sample.finished is not None
    for region in boxes.clip(sample.finished, sample.width, sample.height).round().astype(int):
        rows = np.flatnonzero(holds(region[None], sample.xyxy) & sample.is_object)
        if not len(rows):
            continue
        part, (x1, y1, x2, y2) = _rows_of(sample, rows), region.tolist()
        name = f"{PurePosixPath(sample.name).with_suffix('')}_at_{x1}_{y1}.png"
        shapes = (shape and Polygons.of(shape.outline() - (x1, y1)) for shape in part.shapes)
        xyxy = boxes.clip(part.xyxy - (x1, y1, x1, y1), x2 - x1, y2 - y1)
        part = replace(part, name=name, xyxy=xyxy, shapes=tuple(shapes), finished=None)
        yield replace(part, width=x2 - x1, height=y2 - y1), pixels[y1:y2, x1:x2]
