"""Simulated jet frames as a data set."""

import json
from pathlib import Path

import numpy as np

from specks.simulation.dataset import Scene, write_scenes
from specks.simulation.jet.liquid import CLASS_NAMES
from specks.simulation.jet.scene import CONDITIONS, Rig, scene
from specks.simulation.jet.variety import any_rig

_HELD_OUT = (8, 9)  # the conditions that the inkjet paper scores on


def _split(condition: int) -> str:
    return "test" if condition in _HELD_OUT else "train"


def simulate(out: Path, images: int = 450, seed: int = 0) -> None:
    """Writes frames of nine conditions, each from a new rig: 1 to 7 to train, 8 and 9 to test.

    `truth.jsonl` has each frame's true measurements, and `conditions.csv` is for `specks jet map`.
    """
    truths = [""] * images

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, Scene]:
        frame, row = divmod(index, len(CONDITIONS))
        name, split = f"condition{row + 1}_{frame:05}.png", _split(row + 1)
        pixels, drops, truth = scene(*CONDITIONS[row], Rig.random(rng), rng)
        truths[index] = json.dumps({"source": f"images/{split}/{name}"} | truth) + "\n"
        return name, split, (pixels, drops.xyxy, drops.class_id)

    write_scenes(out, CLASS_NAMES, images, seed, render)
    with (out / "truth.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(truths)
    rows = (
        f"images/{_split(number)}/condition{number}_*.png,{pressure},{amplitude}\n"
        for number, (amplitude, pressure) in enumerate(CONDITIONS[:images], 1)
    )
    (out / "conditions.csv").write_text("recording,pressure,amplitude\n" + "".join(rows), "utf-8")


def simulate_any_rig(out: Path, images: int, seed: int = 0) -> None:
    """Writes the set that the starter model is trained on."""

    def render(index: int, rng: np.random.Generator) -> tuple[str, str, Scene]:
        return f"{index:05}.png", "val" if index % 20 == 19 else "train", any_rig(rng)

    write_scenes(out, CLASS_NAMES, images, seed, render)
