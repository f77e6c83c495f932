"""Each paper's main ablation, on its own simulated scene and on bccd, with speck beside it.

REAL is a folder with bccd. The scores are kept in papers.json, and only missing ones are trained.
"""

import argparse
import json
import logging
import math
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import torch
from common import HERE, WORK, print_markdown
from scenes import Scene, write
from scipy import stats
from side_by_side import test_scores, train_together

from specks.datasets.load import load_dataset
from specks.simulation.crystals import dataset as crystals
from specks.simulation.guard import foreign
from specks.simulation.jet import dataset as jet
from specks.sources.reader import read_image
from specks.studies.study import read_study
from specks.threads import usable_cores
from specks.training.planning import choose_architecture
from specks.training.request import TrainingRequest

OWN_SCENES = {"mbsim": "jet", "mey": "bags", "pbesw": "crystals"}
LONG_SIDES = {"jet": 512, "bags": 192, "crystals": 256, "bccd": 192}
RECIPE = {"optimizer": "muon", "learning_rate": 0.005, "momentum": 0.9, "weight_decay": 0.05}
RECIPE |= {"warmup_bias_rate": 0}
SEEDS, MODELS_IN_A_PROCESS = (0, 1, 2), 7


def _scene(name: str, index: int) -> Scene:
    """A fifth of the scenes are for testing. For jets they are the last two of nine conditions."""
    rng, split = np.random.default_rng(index), "test" if index % 5 == 4 else "train"
    if name == "jet":
        split = "test" if index % 9 > 6 else "train"
        pixels, drops, _ = jet.scene(*jet.CONDITIONS[index % 9], jet.Rig.random(rng, "down"), rng)
        return split, pixels, drops.xyxy, [jet.CLASS_NAMES[c] for c in drops.class_id]
    if name == "bags":  # At 192 px, this part of a bag has the paper's scale of 800 to 3840.
        pixels, xyxy, class_id = foreign.scene([3, 3, 2, 2, 1, 1, 0, 0, 0, 0], rng, (920, 920))
        return split, pixels, xyxy, [foreign.CLASS_NAMES[c] for c in class_id]
    droplets = crystals.droplets_of(crystals.CONDITIONS[index % 9], rng)
    pixels, xyxy, class_id, _ = crystals.micrograph(droplets, rng)
    return split, pixels, xyxy, [crystals.CLASS_NAMES[c] for c in class_id]


def _shrunk(name: str, scene: Scene) -> Scene:
    split, pixels, xyxy, labels = scene
    scale = LONG_SIDES[name] / max(pixels.shape)
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return split, pixels, xyxy * scale, labels


def _small_scene(name: str, index: int) -> Scene:
    return _shrunk(name, _scene(name, index))


def make_set(name: str, real: Path, count: int, workers: ProcessPoolExecutor) -> None:
    if (out := WORK / "data" / f"small-{name}").exists():
        return
    if name != "bccd":
        write(out, workers.map(_small_scene, [name] * count, range(count), chunksize=8))
        return
    bccd = load_dataset(real / name)
    labels = np.array(bccd.class_names)
    scenes = (
        (s.split, read_image(s.image).pixels, s.xyxy, labels[s.class_id].tolist())
        for s in bccd.samples
    )
    write(out, (_shrunk(name, scene) for scene in scenes))


def ablation(paper: str) -> dict[str, TrainingRequest]:
    study = read_study(HERE.parent / "studies" / f"{paper}-parts.toml", data=WORK)
    return {row.title: TrainingRequest(row.model, row.options) for row in study.models}


def key_of(request: TrainingRequest) -> str:
    """Names a model by how it differs from YOLOv8n, so that papers share the rows they have."""
    name, architecture = choose_architecture(request)
    changes = architecture.model_dump(exclude_defaults=True)
    return " ".join(f"{key}={value}" for key, value in changes.items()) or name


def train(name: str, requests: list[TrainingRequest], steps: int, device: str) -> list[list[float]]:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    dataset = load_dataset(WORK / "data" / f"small-{name}")
    if requests[0].model != "speck":
        options = RECIPE | {"size": LONG_SIDES[name]}
        requests = [replace(own, recipe="yolov8", recipe_options=options) for own in requests]
    models = train_together(dataset, [replace(own, epochs=1) for own in requests], steps, device)
    return [test_scores(model, dataset) for model in models]


def missing_groups(results: dict, name: str, seed: int) -> list[list[TrainingRequest]]:
    papers = [paper for paper, own in OWN_SCENES.items() if name in (own, "bccd")]
    rows = {key_of(own): own for paper in papers for own in ablation(paper).values()}
    rows["speck"] = TrainingRequest("speck")
    done = {key for key, seeds in results.get(name, {}).items() if str(seed) in seeds}
    left = [replace(own, seed=seed) for key, own in rows.items() if key not in done]
    yolos = [own for own in left if own.model != "speck"]
    count = math.ceil(len(yolos) / MODELS_IN_A_PROCESS)
    return [yolos[n::count] for n in range(count)] + [[own] for own in left if own not in yolos]


def change(runs: np.ndarray, before: np.ndarray) -> str:
    """The mean change in points, with the 95% interval of Welch's test."""
    low, high = stats.ttest_ind(100 * runs, 100 * before, equal_var=False).confidence_interval()
    return f"{(low + high) / 2:+.1f} ± {(high - low) / 2:.1f}"


def print_tables(results: dict) -> None:
    for paper, own in OWN_SCENES.items():
        rows, table = ablation(paper) | {"speck": TrainingRequest("speck")}, []
        for title, request in rows.items():
            table.append([title])
            for scores in (results.get(own, {}), results.get("bccd", {})):
                runs, first = (
                    np.array([*scores.get(key, {}).values()]).reshape(-1, 2).T
                    for key in (key_of(request), "yolov8n")
                )
                for ours, base in zip(runs, first, strict=True):
                    is_row = min(len(ours), len(base)) > 1 and key_of(request) != "yolov8n"
                    against = f" ({change(ours, base)})" if is_row else ""
                    table[-1].append(f"{100 * ours.mean():.1f}{against}" if len(ours) else "")
        print_markdown([paper, f"{own} mAP50", "mAP50-95", "bccd mAP50", "mAP50-95"], table)
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(LONG_SIDES), choices=LONG_SIDES)
    parser.add_argument("--only", choices=["speck", "yolo"])
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--scenes", type=int, default=450, help="of each simulated set")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--results", type=Path, default=HERE / "papers.json")
    args = parser.parse_args()
    results = json.loads(args.results.read_text()) if args.results.exists() else {}
    jobs = [
        (name, group)
        for name in args.sets
        for seed in SEEDS
        for group in missing_groups(results, name, seed)
        if args.only in (None, "speck" if group[0].model == "speck" else "yolo")
    ]
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as workers:
        for name in {name for name, _ in jobs}:
            make_set(name, args.real, args.scenes, workers)
        running = {workers.submit(train, *job, args.steps, args.device): job for job in jobs}
        for done in as_completed(running):
            name, group = running[done]
            for request, scores in zip(group, done.result(), strict=True):
                seeds = results.setdefault(name, {}).setdefault(key_of(request), {})
                seeds[str(request.seed)] = scores
            args.results.write_text(json.dumps(results, sort_keys=True) + "\n")
    print_tables(results)


if __name__ == "__main__":
    main()
