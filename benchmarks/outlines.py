"""How well and how fast outlines are found. REAL is a folder with seeds and particles."""

import argparse
import csv
import json
import subprocess
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import WORK, print_markdown, run_peer, start_peer
from frames import side_by_side
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import specks
from specks import boxes
from specks.datasets.dataset import Dataset, Sample
from specks.datasets.load import load_dataset
from specks.datasets.shapes import Polygons
from specks.datasets.writer import write_dataset
from specks.evaluation.evaluate import score_detector, score_results
from specks.measurement.feret import size_of
from specks.simulation.crystals import wires
from specks.sources.reader import read_image

PEER = "yolo11n-seg"
PEER_SIZES = {"seeds": 320, "particles": 320, "wires": 640}  # Wires are too thin to halve.
SAME_WIRE_PX = 8  # between the centres of two boxes


def parts_of(name: str, real: Path) -> tuple[Dataset, Dataset]:
    """Returns the images that training is given, and those that are scored."""
    if name == "wires":
        if not (folder := WORK / "data/wires").exists():
            wires.simulate(folder)
        whole = load_dataset(folder)
        scored = whole.split("test")
    else:
        whole = load_dataset(real / name)
        scored = whole.split("val") or sorted(whole.samples, key=lambda own: own.name)[3::4]
    given = [sample for sample in whole.samples if sample not in scored]
    return replace(whole, samples=given), replace(whole, samples=scored)


def counts(samples: list[Sample], findings: list[specks.Detections]) -> str:
    true = np.array([len(sample.xyxy) for sample in samples])
    errors = np.array([len(found) for found in findings]) - true
    within = (abs(errors) <= 0.02 * true).sum()
    each = ", ".join(f"{count}{error:+}" for count, error in zip(true, errors, strict=True))
    return f"count within 2% in {within} of {len(true)} images: {each}"


def diameters(samples: list[Sample], findings: list[specks.Detections]) -> str:
    def whole(sample: Sample, xyxy: np.ndarray) -> np.ndarray:
        gaps = np.minimum(xyxy[:, :2], (sample.width, sample.height) - xyxy[:, 2:])
        return np.flatnonzero(gaps.min(1) >= 1)

    true = [sample.shapes[row].area for sample in samples for row in whole(sample, sample.xyxy)]
    ours = [
        Polygons.of(found.outlines[row]).area
        for sample, found in zip(samples, findings, strict=True)
        for row in whole(sample, found.xyxy)
    ]
    true_d50, d50 = (np.median(2 * np.sqrt(np.divide(areas, np.pi))) for areas in (true, ours))
    return f"D50 {d50:.1f} px of {len(ours)}; the truth is {true_d50:.1f} px of {len(true)}"


def lengths(samples: list[Sample], findings: list[specks.Detections]) -> str:
    with (WORK / "data/wires/truth.csv").open(encoding="utf-8") as file:
        truth = list(csv.DictReader(file))
    errors: dict[str, list[float]] = {"True": [], "False": []}
    for sample, found in zip(samples, findings, strict=True):
        rows = [row for row in truth if Path(row["source"]).name == sample.image.name]
        centres = [(float(row["x_px"]), float(row["y_px"])) for row in rows]
        apart = cdist(centres, boxes.centres(found.xyxy)).clip(0, SAME_WIRE_PX)
        sizes = np.full(len(rows), np.nan)
        for row, own in zip(*linear_sum_assignment(apart), strict=True):
            if apart[row, own] < SAME_WIRE_PX:
                sizes[row] = size_of(found.outlines[own]).length
        for row, size in zip(rows, sizes, strict=True):
            if row["whole"] == "True":
                errors[row["crosses"]].append(size / float(row["length_px"]) - 1)
    groups = {"all": errors["True"] + errors["False"], "crossing": errors["True"]}
    return "; ".join(
        f"{name}: {np.isfinite(own).mean():.1%} sized, median error in length "
        f"{np.nanmedian(np.abs(own)):.1%}, bias {np.nanmedian(own):+.1%}"
        for name, own in groups.items()
    )


MEASURES = {"seeds": counts, "particles": diameters, "wires": lengths}


def mask_scores(scores: dict) -> list[str]:
    return [f"{scores[key]:.3f}" for key in ("mask_map50", "mask_map50_95")]


def peer_scores(name: str, given: Dataset, scored: Dataset, minutes: float) -> list[str]:
    data, run = WORK / f"data/{name}-yolo", WORK / f"peer-runs/{name}-{PEER}-{minutes:g}"
    if not data.exists():
        splits = (("train", given), ("val", scored))
        samples = [replace(own, split=split) for split, part in splits for own in part.samples]
        write_dataset(given, data, "yolo", samples)
    if not (run / "results.json").exists():
        size = PEER_SIZES[name]
        more = json.dumps({"overlap_mask": False, "mask_ratio": 2})
        options = "--size", size, "--batch", 4, "--minutes", minutes, "--settings", more
        run_peer("train.py", data, run, "--model", PEER, *options)
    return mask_scores(score_results(run / "results.json", scored, "all").overall)


def growth(detector: specks.Detector, frame: np.ndarray) -> Iterator[list[str]]:
    """Lays one crowded frame side by side with itself, up to ten times 5,000 objects."""
    for side in (2, 5, 15):
        large = np.tile(frame, (side, side, 1)[: frame.ndim])
        tracemalloc.start()
        count, peak = len(detector(large)), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        began = time.process_time()
        detector(large)
        seconds = time.process_time() - began
        yield [f"{count:,}", f"{1e6 * seconds / count:.0f}", f"{peak / count / 1000:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("--sets", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--peer-minutes", type=float, help=f"also train {PEER} for this long")
    parser.add_argument("--speed", action="store_true", help=f"also time calls against {PEER}")
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        given, scored = parts_of(name, args.real)
        if not ((run := WORK / f"runs/{name}-{args.minutes:g}") / "model.onnx").exists():
            specks.train(given, run, minutes=args.minutes, overwrite=True)
        detector = specks.Detector.load(run)
        frames = [read_image(sample.image).pixels for sample in scored.samples]
        scores = mask_scores(score_detector(detector, scored, "all").overall)
        rows.append([name, "speck", *scores, MEASURES[name](scored.samples, detector(frames))])
        if args.peer_minutes:
            rows.append([name, PEER, *peer_scores(name, given, scored, args.peer_minutes), ""])
        if args.speed and name != "particles":  # Those frames differ in size.
            peers = start_peer("speed.py", PEER, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            ours, peer, theirs = side_by_side(detector, frames, peers, "640x640")
            peers.communicate()
            print(f"{name}: {ours:.2f} ms; {peer}: {theirs:.1f} ms; {theirs / ours:.1f}×")
        if name == "seeds":
            heading = ["objects", "CPU µs for each", "peak kB of arrays for each"]
            print_markdown(heading, growth(detector, frames[0]))
    print_markdown(["set", "detector", "mask AP50", "mask AP50-95", "sizes"], rows)


if __name__ == "__main__":
    main()
