"""Writes a simulated screen of nine conditions as a data set, with its ground truth."""

import csv
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from specks import boxes
from specks.datasets import rings
from specks.datasets.shapes import Polygons
from specks.simulation.crystals import scene
from specks.simulation.crystals.scene import SIDE, UM_PER_PX, Droplet
from specks.simulation.crystals.shapes import CLASS_NAMES, JELLY, Shape
from specks.simulation.dataset import OutlinedScene, write_scenes


class Condition(NamedTuple):
    name: str
    concentration_mg_ml: int
    antisolvent_percent: int
    shares: tuple[float, ...]  # of droplets with each form; the others stay empty
    size: float


# A1 to C3, as on a plate. B3 is best for wires, B2 for rods, C1 for sheets, and C3 gives jelly.
CONDITIONS = (
    Condition("A1", 10, 30, (0.03, 0.10, 0.12, 0.02), 1.15),
    Condition("A2", 10, 50, (0.12, 0.28, 0.10, 0.03), 1.10),
    Condition("A3", 10, 70, (0.38, 0.17, 0.05, 0.08), 1.00),
    Condition("B1", 20, 30, (0.05, 0.22, 0.35, 0.03), 1.10),
    Condition("B2", 20, 50, (0.12, 0.68, 0.08, 0.04), 1.00),
    Condition("B3", 20, 70, (0.74, 0.07, 0.03, 0.12), 0.95),
    Condition("C1", 40, 30, (0.04, 0.12, 0.70, 0.08), 1.00),
    Condition("C2", 40, 50, (0.20, 0.28, 0.15, 0.33), 0.90),
    Condition("C3", 40, 70, (0.18, 0.04, 0.03, 0.73), 0.85),
)
_SPLITS = ("train", "test", "train", "val", "train", "test")  # of each round of the conditions
_TRUTH = {
    "droplets": ("source", "x_px", "y_px", "radius_px", "form"),
    "crystals": ("source", "x_px", "y_px", "form", "length_um", "width_um", "area_um2"),
}


def droplets_of(condition: Condition, rng: np.random.Generator) -> list[Droplet]:
    """Each droplet draws its form on its own, and grows one to three crystals of it."""
    droplets = []
    for droplet in scene.scatter(rng, rng.uniform(52, 66)):
        form = int(np.searchsorted(np.cumsum(condition.shares), rng.random()))
        count = 0 if form == len(CLASS_NAMES) else 1 if form == JELLY else rng.integers(1, 4)
        droplets.append(scene.fill(droplet, [form] * count, condition.size, rng))
    return droplets


def labelled(pixels: NDArray, crystals: list[Shape]) -> OutlinedScene:
    """Gives a label to each crystal that is a quarter in view, with the outline of that part."""
    forms, outlines = [], []
    for shape in crystals:
        corners = shape.points
        if corners.min() < 0 or corners.max() > SIDE:
            ring = rings.clip(rings.ring_of(Polygons.of(corners))[None], SIDE, SIDE)[0]
            if rings.area(ring) < shape.area / 4:
                continue
            corners = rings.as_xy(ring[ring != np.roll(ring, 1)]).clip(0, SIDE)
        forms.append(shape.form)
        outlines.append(Polygons.of(corners))
    xyxy = np.array([outline.bounds for outline in outlines]).reshape(-1, 4)
    return pixels, xyxy, np.array(forms, int), tuple(outlines)


def micrograph(droplets: list[Droplet], rng: np.random.Generator) -> OutlinedScene:
    """Renders a scene, one in three in fluorescence."""
    crystals = [shape for droplet in droplets for shape in droplet.crystals]
    return labelled(scene.render(droplets, rng, glows=rng.random() < 1 / 3), crystals)


def _place(index: int) -> tuple[Condition, str, str]:
    turn, number = divmod(index, len(CONDITIONS))
    condition = CONDITIONS[number]
    return condition, _SPLITS[turn % len(_SPLITS)], f"{condition.name}/field{index:05}.png"


def _write_truth(out: Path, images: int, seed: int) -> None:
    (out / "truth").mkdir()
    with ExitStack() as stack:

        def table(name: str, *columns: str) -> Callable[[Iterable[Iterable[object]]], None]:
            file = stack.enter_context((out / name).open("w", encoding="utf-8", newline=""))
            writer = csv.writer(file)
            writer.writerow(columns)
            return writer.writerows

        variables = "concentration_mg_ml", "antisolvent_percent", "um_per_px"
        table("conditions.csv", "folder", *variables)([*c[:3], UM_PER_PX] for c in CONDITIONS)
        shares = table("truth/conditions.csv", "condition", *(f"{n}_fraction" for n in CLASS_NAMES))
        shares([condition.name, *condition.shares] for condition in CONDITIONS)
        droplets, crystals = (table(f"truth/{name}.csv", *_TRUTH[name]) for name in _TRUTH)
        for index in range(images):
            condition, split, name = _place(index)
            source = f"images/{split}/{name}"
            # Laying a scene out again costs less than keeping a million of them.
            for droplet in droplets_of(condition, np.random.default_rng([seed, index])):
                form = CLASS_NAMES[droplet.crystals[0].form] if droplet.crystals else ""
                if (abs(droplet.centre - SIDE / 2) <= SIDE / 2 - droplet.radius).all():
                    droplets([[source, *np.round([*droplet.centre, droplet.radius], 2), form]])
                for shape in droplet.crystals:
                    if (abs((centre := boxes.centres(shape.xyxy)) - SIDE / 2) < SIDE / 2).all():
                        sizes = np.r_[shape.length, shape.width, shape.area * UM_PER_PX] * UM_PER_PX
                        crystals([[source, *centre.round(2), form, *sizes.round(2)]])


def simulate(out: Path, images: int = 162, seed: int = 0) -> None:
    """Writes the set: half of the images to train, a sixth to validate and a third to test."""

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, OutlinedScene]:
        condition, split, name = _place(index)
        return name, split, micrograph(droplets_of(condition, rng), rng)

    write_scenes(out, CLASS_NAMES, images, seed, render)
    _write_truth(out, images, seed)
