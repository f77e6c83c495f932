"""Train a peer for a fixed wall time and write its findings on unseen images as COCO results.

Runs in the peers' environment, which has no Specks. DATA holds images/{train,val} and
labels/{train,val}, and perhaps good/train, whose images hold no object. The val images are only
predicted, after training has ended.
"""

import argparse
import json
import random
import time
from pathlib import Path

import cv2
import numpy as np
import torch
import yaml
from ultralytics import YOLO

EMPTY_TILE_SHARE = 0.1


def write_tiles(data: Path, out: Path, scale: float, tile: int) -> None:
    """Cut the train images into tiles, keeping those with objects and a few without."""
    rng = random.Random(0)
    for kind in ("images", "labels"):
        (out / kind / "train").mkdir(parents=True)
    for path in sorted((data / "images/train").iterdir()):
        image = cv2.imread(str(path))
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        height, width = image.shape[:2]
        text = (data / "labels/train" / f"{path.stem}.txt").read_text()
        rows = np.array(text.split(), float).reshape(-1, 5)
        centres, sizes = rows[:, 1:3] * (width, height), rows[:, 3:] * (width, height)
        for top in np.linspace(0, height - tile, -(-height // tile)).astype(int):
            for left in np.linspace(0, width - tile, -(-width // tile)).astype(int):
                local = centres - (left, top)
                inside = ((local > 0) & (local < tile)).all(1)
                if not inside.any() and rng.random() > EMPTY_TILE_SHARE:
                    continue
                low = (local - sizes / 2).clip(0, tile)[inside] / tile
                high = (local + sizes / 2).clip(0, tile)[inside] / tile
                name = f"{path.stem}-{top}-{left}"
                crop = image[top : top + tile, left : left + tile]
                cv2.imwrite(str(out / "images/train" / f"{name}.png"), crop)
                table = np.column_stack([rows[inside, 0], (low + high) / 2, high - low])
                np.savetxt(out / "labels/train" / f"{name}.txt", table, fmt="%g")


def link_train_split(data: Path, out: Path) -> None:
    """The peer writes a cache beside the labels, so it gets a folder of links."""
    for kind in ("images", "labels"):
        (out / kind / "train").mkdir(parents=True)
        for path in (data / kind / "train").iterdir():
            (out / kind / "train" / path.name).symlink_to(path.resolve())
    for path in data.glob("good/train/*"):
        (out / "images/train" / f"good-{path.name}").symlink_to(path.resolve())


def runs_of(mask: np.ndarray) -> dict:
    """Returns COCO's run lengths."""
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return {"size": mask.shape, "counts": np.diff(changes, prepend=0, append=mask.size).tolist()}


def predict(weights: Path, images: Path, scale: float | None, size: int) -> list[dict]:
    model, results = YOLO(weights), []
    for path in sorted(images.iterdir()):
        image = cv2.imread(str(path))
        side = -(-round(max(image.shape[:2]) * scale) // 32) * 32 if scale else size
        # Each mask is as large as the frame, so their number needs a lower cap.
        more = {"retina_masks": True, "max_det": 1000} if model.task == "segment" else {}
        options = {"imgsz": side, "conf": 0.01, "max_det": 10_000, "verbose": False} | more
        (found,) = model.predict(image, **options)
        for row, (x1, y1, x2, y2, score, class_id) in enumerate(found.boxes.data.tolist()):
            box = [x1, y1, x2 - x1, y2 - y1]
            results.append(
                {"image_id": path.name, "category_id": int(class_id), "bbox": box, "score": score}
            )
            if found.masks is not None:
                results[-1]["segmentation"] = runs_of(found.masks.data[row].cpu().numpy() > 0.5)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="yolov8n")
    parser.add_argument("--scale", type=float, help="of the frames, if not fitted to --size")
    parser.add_argument("--size", type=int, required=True, help="training input, in pixels")
    parser.add_argument("--tiles", action="store_true", help="train on tiles, not whole frames")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--settings", type=json.loads, default={}, help="more options, as JSON")
    args = parser.parse_args()

    folder = args.out.resolve() / "data"
    if args.tiles:
        write_tiles(args.data, folder, args.scale, args.size)
    else:
        link_train_split(args.data, folder)
    # A token val split: the peer insists on one, and should spend no time on it.
    first = sorted((folder / "images/train").iterdir())[:2]
    (folder / "val.txt").write_text("".join(f"{path}\n" for path in first))
    names = yaml.safe_load((args.data / "data.yaml").read_text())["names"]
    description = {"path": str(folder), "train": "images/train", "val": "val.txt", "names": names}
    (folder / "data.yaml").write_text(yaml.safe_dump(description))

    step_ends, busy = [], []

    def after_step(_: object) -> None:
        step_ends.append(time.perf_counter())
        if args.device != "cpu" and len(step_ends) > 30 and len(step_ends) % 5 == 0:
            busy.append(torch.cuda.utilization())

    model = YOLO(f"{args.model}.yaml")
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(2))
    model.add_callback("on_train_batch_end", after_step)
    settings = {"optimizer": "AdamW", "lr0": 0.002, "warmup_epochs": 1, "warmup_bias_lr": 0.0}
    settings |= {"close_mosaic": 0, "flipud": 0.5, "nbs": args.batch} | args.settings
    model.train(
        data=str(folder / "data.yaml"), project=str(args.out.resolve()), name="run",
        time=args.minutes and args.minutes / 60, epochs=args.epochs, imgsz=args.size,
        batch=args.batch, device=args.device, cache="ram", pretrained=False, amp=False,
        val=False, plots=False, **settings,
    )  # fmt: skip
    weights = args.out / "run/weights/last.pt"
    results = predict(weights, args.data / "images/val", args.scale, args.size)
    (args.out / "results.json").write_text(json.dumps(results))
    timing = {"steps": len(step_ends), "step_s": float(np.median(np.diff(step_ends)))}
    timing["gpu_busy"] = float(np.median(busy)) if busy else None
    (args.out / "timing.json").write_text(json.dumps(timing))


if __name__ == "__main__":
    main()
