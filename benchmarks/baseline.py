"""Our yolov8n against the peer's, with one recipe and as many steps. REAL holds bccd."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import WORK, print_markdown, run_peer
from training import scores

import specks
from specks.datasets.load import load_dataset
from specks.datasets.writer import write_dataset
from specks.training.engine.learner import Learner

SIZE, BATCH, EPOCHS = 192, 8, 24
# As peer/train.py sets them; the rest are YOLOv8's defaults on both sides.
RECIPE = {"optimizer": "adamw", "learning_rate": 0.002, "warmup_epochs": 1, "warmup_bias_rate": 0}
RECIPE |= {"mosaic_off_epochs": 0, "flip_vertical": 0.5, "size": SIZE, "batch": BATCH}


def main() -> None:
    data, peer = WORK / "data/bccd-yolo", WORK / "peer-runs/baseline"
    bccd = load_dataset(Path(sys.argv[1], "bccd"))
    if not data.exists():
        unseen = [replace(sample, split="val") for sample in bccd.split("test")]
        write_dataset(bccd, data, "yolo", bccd.split("train") + unseen)
    step_ends, step = [], Learner.step

    def timed(*arguments: object) -> float:
        loss = step(*arguments)
        step_ends.append(time.perf_counter())
        return loss

    Learner.step = timed
    settings = {"model": "yolov8n", "recipe": "yolov8", "recipe_options": RECIPE, "epochs": EPOCHS}
    # Two validation images, as the peer has: neither side picks a checkpoint.
    token = replace(bccd, samples=bccd.split("train") + bccd.split("val")[:2])
    run = specks.train(token, WORK / "runs/baseline", overwrite=True, **settings)
    rows = [["Specks", len(step_ends), f"{np.median(np.diff(step_ends)):.3f}", *scores(run, data)]]
    if not peer.exists():
        run_peer(
            "train.py",
            data,
            peer,
            "--scale",
            SIZE / 640,
            "--size",
            SIZE,
            "--batch",
            BATCH,
            "--epochs",
            EPOCHS,
        )
    timing = json.loads((peer / "timing.json").read_text())
    rows.append(
        [
            "Ultralytics",
            timing["steps"],
            f"{timing['step_s']:.3f}",
            *scores(peer / "results.json", data),
        ]
    )
    print_markdown(["yolov8n by", "steps", "seconds a step", "mAP50", "mAP50-95"], rows)


if __name__ == "__main__":
    main()
