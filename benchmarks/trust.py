"""Any of `int8`, `light`, `labels` and `shrink`, with the models that training.py leaves.

REAL is a folder with deeppcb and whitefly.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import WORK, median_ms, print_markdown
from frames import unseen_frames
from training import places

import specks
from specks import boxes
from specks.datasets.load import load_dataset
from specks.studies.label_errors import suspects_of
from specks.studies.quantize import quantize
from specks.studies.stress import stress
from specks.training.storage import load_model

RUNS = WORK / "runs"


def int8(real: Path, _minutes: float) -> None:
    rows = []
    for name in ("deeppcb", "whitefly"):
        result, frame = (
            quantize(RUNS / name, load_dataset(real / name)),
            unseen_frames(name, real)[0],
        )
        for precision, own in (("float", result.before), ("INT8", result.after)):
            detector, score = specks.Detector.of(own.file, name), own.evaluation.overall["map50"]
            ms = median_ms(lambda: detector(frame))  # noqa: B023
            rows.append([name, frame.shape[1::-1], precision, f"{score:.3f}", f"{ms:.2f}"])
    print_markdown(["set", "frame", "precision", "mAP50", "ms"], rows)


def light(real: Path, _minutes: float) -> None:
    detector = specks.Detector.load(RUNS / "whitefly", threads=1)
    result = stress(detector, load_dataset(real / "whitefly"))
    rows = [["as it is", f"{result.undisturbed.overall['map50']:.3f}"]]
    for name in ("darker", "brighter"):
        rows += ([row["description"], f"{row['map50']:.3f}"] for row in result.disturbances[name])
    print_markdown(["whitefly val", "mAP50"], rows)


def labels(real: Path, minutes: float) -> None:
    """The model trains on the set that lacks the labels, as a user's would."""
    dataset, rng = load_dataset(real / "deeppcb/images/train"), np.random.default_rng(0)
    samples, removed = [], {}
    for sample in dataset.samples:
        kept = rng.random(len(sample.xyxy)) >= 0.05
        samples.append(replace(sample, xyxy=sample.xyxy[kept], class_id=sample.class_id[kept]))
        removed[sample.image] = sample.xyxy[~kept]
    dataset = replace(dataset, samples=samples)
    run = specks.train(dataset, RUNS / "deeppcb-gaps", minutes=minutes, resume=True)
    listed = [s for s in suspects_of(specks.Detector.load(run), dataset) if s.kind == "unlabelled"]
    found = {
        (one.sample.image, row)
        for one in listed
        for row in np.flatnonzero(boxes.iou(one.xyxy, removed[one.sample.image]) >= 0.5)
    }
    counts = [sum(map(len, removed.values())), len(found), len(listed)]
    print_markdown(["labels removed", "found again", "listed as unlabelled"], [counts])


def shrink(real: Path, minutes: float) -> None:
    """Each run gets the same time. The teacher had the labels that its student has."""
    train, few = real / "deeppcb/images/train", places("deeppcb-20", real)[0]
    wide = {"options": {"width": 2}}
    trainings = {
        "plain": (train, {}),
        "wide": (train, wide),
        "taught": (train, {"teacher": RUNS / "shrink-wide"}),
        "pruned": (train, {"start_from": RUNS / "shrink-wide", "prune": 0.5}),
        "20": (few, {}),
        "20-taught": (few, {"teacher": RUNS / "shrink-20", "unlabelled": train}),
    }
    rows = []
    for name, (data, how) in trainings.items():
        run = specks.train(data, RUNS / f"shrink-{name}", minutes=minutes, resume=True, **how)
        scores = specks.evaluate(run, real / "deeppcb").overall
        parameters = sum(weights.numel() for weights in load_model(run).parameters())
        rows.append([name, parameters, f"{scores['map50']:.3f}", f"{scores['map50_95']:.3f}"])
    print_markdown(["run", "parameters", "mAP50", "mAP50-95"], rows)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (int8, light, labels, shrink)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--minutes", type=float, default=3)
    args = parser.parse_args()
    for name in args.jobs:
        jobs[name](args.real.resolve(), args.minutes)
