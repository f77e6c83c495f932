"""Writes micrographs of loose wires, of which a third cross another, with their true sizes."""

import csv
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from specks import boxes
from specks.simulation.crystals import scene
from specks.simulation.crystals.dataset import labelled
from specks.simulation.crystals.scene import SIDE
from specks.simulation.crystals.shapes import CLASS_NAMES, WIRE, Shape, grow
from specks.simulation.dataset import OutlinedScene, write_scenes

_WIRES = 48  # in each image
_GAP_PX = 3  # between wires that do not cross
_LEAST_ANGLE = np.radians(25)  # At a smaller angle, two wires lie along each other.
_SPLITS = ("train", "test", "train", "val", "train", "test")
_COLUMNS = "source", "x_px", "y_px", "length_px", "width_px", "crosses", "whole"


def _crossing(first: Shape, rng: np.random.Generator) -> Shape:
    """Grows a wire that crosses `first`, anywhere in the middle three quarters of both."""
    while True:
        second, (here, there) = grow(WIRE, 1, rng), rng.integers(3, 21, 2)
        one, other = (
            w.points[i + 1] - w.points[i - 1] for w, i in ((first, here), (second, there))
        )
        if abs(one @ other) < np.cos(_LEAST_ANGLE) * np.hypot(*one) * np.hypot(*other):
            return second.moved(first.points[here] - second.points[there])


def _are_apart(first: Shape, second: Shape) -> bool:
    near = first.xyxy + np.array([-1, -1, 1, 1]) * _GAP_PX
    is_near = boxes.intersection(near, second.xyxy) > 0
    return not is_near or cdist(first.points, second.points).min() > _GAP_PX


def scatter(rng: np.random.Generator) -> list[Shape]:
    """Places the wires of one image. The first third cross in pairs."""
    wires: list[Shape] = []
    while len(wires) < _WIRES:
        group = [grow(WIRE, 1, rng).moved(rng.uniform(0, SIDE, 2))]
        if len(wires) < _WIRES / 3:
            group.append(_crossing(group[0], rng))
        if all(_are_apart(new, old) for new in group for old in wires):
            wires += group
    return wires


def simulate(out: Path, images: int = 120, seed: int = 0) -> None:
    """Writes the set, split as the screen is. `truth.csv` has a row for each wire."""
    rows: list[list[list[object]]] = [[] for _ in range(images)]

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, OutlinedScene]:
        name, split, wires = f"field{index:05}.png", _SPLITS[index % len(_SPLITS)], scatter(rng)
        for number, wire in enumerate(wires):
            measured = np.round([*boxes.centres(wire.xyxy), wire.length, wire.width], 2)
            is_whole = wire.points.min() >= 0 and wire.points.max() <= SIDE
            rows[index].append([f"images/{split}/{name}", *measured, number < _WIRES / 3, is_whole])
        pixels = scene.render([], rng, glows=rng.random() < 1 / 3, loose=wires)
        return name, split, labelled(pixels, wires)

    write_scenes(out, CLASS_NAMES[: WIRE + 1], images, seed, render)
    with (out / "truth.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *(row for image in rows for row in image)])
