"""Trains the jet watcher's starter model on simulated frames, and puts it into the package.

python scripts/jet_starter.py FOLDER

The new folder keeps the frames and the run, with its report.
"""

import json
import sys
from pathlib import Path

import onnx

import specks
from specks.cli.console import show_progress
from specks.jet.vision.starter import STARTER
from specks.runtime.card import METADATA_KEY
from specks.simulation.jet.dataset import simulate_any_rig


def _install(file: Path) -> None:
    """Leaves out the frames' fingerprints, which would double the file's size."""
    model = onnx.load(file)
    [card] = (entry for entry in model.metadata_props if entry.key == METADATA_KEY)
    card.value = json.dumps(json.loads(card.value) | {"trained_on": [], "tuned_on": []})
    onnx.save(model, STARTER)


def main(folder: Path) -> None:
    show_progress()
    simulate_any_rig(folder / "data", 8000)
    run = specks.train(
        folder / "data",
        folder / "run",
        epochs=16,
        # Outlines give a long tail's length, so one head and a short reach are enough.
        options={"strides": [8], "pyramid_levels": 1, "stem": "narrow", "depth": 1},
        recipe_options={
            "scale": 1,
            "crop": 80,
            "near_objects": 0.5,
            "validations": 6,
            "second_look": {"time_share": 0},
        },
        device="cpu",
    )
    _install(run.model)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
