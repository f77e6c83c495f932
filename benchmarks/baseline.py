"""Our yolov8n against the peer's, with one recipe and as many steps. REAL holds bccd."""

import argparse
from dataclasses import replace
from pathlib import Path

from common import WORK, print_markdown, run_peer
from training import scores

import specks
from specks.datasets.load import load_dataset
from specks.datasets.writer import write_dataset

SIZE, BATCH = 128, 8
# As peer/train.py sets them; the rest are YOLOv8's defaults on both sides.
RECIPE = {"optimizer": "adamw", "learning_rate": 0.002, "warmup_epochs": 1, "warmup_bias_rate": 0}
RECIPE |= {"mosaic_off_epochs": 0, "flip_vertical": 0.5, "size": SIZE, "batch": BATCH}
RECIPE |= {"validations": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("--epochs", type=int, default=120)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    data, bccd, rows = WORK / "data/bccd-yolo", load_dataset(args.real / "bccd"), []
    if not data.exists():
        unseen = [replace(sample, split="val") for sample in bccd.split("test")]
        write_dataset(bccd, data, "yolo", bccd.split("train") + unseen)
    # Two validation images, as the peer has: neither side picks a checkpoint.
    token = replace(bccd, samples=bccd.split("train") + bccd.split("val")[:2])
    for seed in range(args.seeds):
        settings = {"epochs": args.epochs, "seed": seed, "device": args.device, "overwrite": True}
        settings |= {"model": "yolov8n", "recipe": "yolov8", "recipe_options": RECIPE}
        run = specks.train(token, WORK / "runs/baseline", **settings)
        rows.append(["Specks", seed, *scores(run, data)])
        if not (peer := WORK / f"peer-runs/baseline-{args.epochs}-{seed}").exists():
            arguments = "--size", SIZE, "--batch", BATCH, "--epochs", args.epochs
            more = "--device", args.device, "--settings", f'{{"seed": {seed}}}'
            run_peer("train.py", data, peer, *arguments, *more)
        rows.append(["Ultralytics", seed, *scores(peer / "results.json", data)])
    print_markdown(["yolov8n by", "seed", "mAP50", "mAP50-95"], rows)


if __name__ == "__main__":
    main()
