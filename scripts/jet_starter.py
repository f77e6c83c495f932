"""Trains the jet watcher's starter model on simulated frames, and puts it into the package.

python scripts/jet_starter.py [EPOCHS]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import specks
from specks.cli.console import show_progress
from specks.simulation.jet.dataset import simulate_any_rig

STARTER = Path(__file__).parents[1] / "src/specks/jet/vision/starter.onnx"


def main(epochs: int = 24) -> None:
    show_progress()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        simulate_any_rig(data, 8000)
        run = specks.train(
            data,
            Path(folder, "run"),
            epochs=epochs,
            options={"strides": [8]},  # outlines, not boxes, give the length of a long tail
            recipe_options={"scale": 1, "crop": 96, "near_objects": 0.5},
            device="cpu",
        )
        shutil.copyfile(run.model, STARTER)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
