"""Each paper's main ablation, on its own simulated scene and on bccd, with speck beside it.

REAL is a folder with bccd. The scores are kept in papers.json, and only missing ones are trained.
"""

import argparse
import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import torch
from common import HERE, WORK, print_markdown
from scenes import Scene, write
from scipy import stats

from specks import boxes, images
from specks.datasets.load import load_dataset
from specks.evaluation.evaluate import score_detector
from specks.simulation.crystals import dataset as crystals
from specks.simulation.guard import foreign
from specks.simulation.jet import dataset as jet
from specks.sources.reader import read_image
from specks.studies.study import read_study
from specks.threads import usable_cores
from specks.training.engine.distributed import join_processes
from specks.training.engine.learner import Learner
from specks.training.model import Model
from specks.training.planning import choose_architecture, make_plan
from specks.training.request import TrainingRequest

# Each paper's scene, the score that it claims to raise, and its rows' points over YOLOv8n.
CLAIMS = {
    "mbsim": ("jet", "map50_95", (-1.1, 0.5, 0.6, 0.3, 1.3)),
    "mey": ("bags", "map50", (0.3, 0.5, 0.8, 0.9)),
    "pbesw": ("crystals", "map50", (1.2, 1.4, 1.3, 1.9, 3.0)),
}
# Small windows keep a step cheap, so that a CPU can afford the 105 trainings.
SIDE, SCENES, WINDOWS_IN_A_SCENE = 64, 180, 3
SCALES = {"jet": 0.47, "bags": 0.4, "crystals": 0.3, "bccd": 0.2}
RECIPE = {"size": SIDE, "batch": 8, "optimizer": "muon", "learning_rate": 0.01, "momentum": 0.9}
RECIPE |= {"weight_decay": 0.05, "warmup_epochs": 1, "warmup_bias_rate": 0, "nms_iou": 0.5}
RECIPE |= {"mosaic": 0, "zoom": 0.15, "saturation": 0.2, "value": 0.2}
SEEDS = 0, 1, 2


def scenes_of(name: str, real: Path) -> Iterator[Scene]:
    """A third of the scenes are for testing. For jets they are the last two of nine conditions."""
    if name == "bccd":
        bccd = load_dataset(real / name)
        for own in bccd.split("train", "test"):
            labels = [bccd.class_names[c] for c in own.class_id]
            yield own.split, read_image(own.image).pixels, own.xyxy, labels
        return
    for index in range(SCENES):
        rng, split = np.random.default_rng(index), "test" if index // 9 % 3 == 2 else "train"
        if name == "jet":
            split, rig = "test" if index % 9 > 6 else "train", jet.Rig.random(rng, "down")
            pixels, drops, _ = jet.scene(*jet.CONDITIONS[index % 9], rig, rng)
            yield split, pixels, drops.xyxy, [jet.CLASS_NAMES[c] for c in drops.class_id]
        elif name == "bags":
            pixels, xyxy, class_id = foreign.scene([3, 2, 1, 0, 0], rng, (480, 480))
            yield split, pixels, xyxy, [foreign.CLASS_NAMES[c] for c in class_id]
        else:
            droplets = crystals.droplets_of(crystals.CONDITIONS[index % 9], rng)
            pixels, xyxy, class_id, _ = crystals.micrograph(droplets, rng)
            yield split, pixels, xyxy, [crystals.CLASS_NAMES[c] for c in class_id]


def windows_of(name: str, real: Path) -> Iterator[Scene]:
    """Yields windows around objects. One that a window cuts is labelled if 40% of it shows."""
    rng = np.random.default_rng(0)
    for split, pixels, xyxy, labels in scenes_of(name, real):
        pixels, xyxy = images.rescaled(pixels, SCALES[name]), xyxy * SCALES[name]
        for centre in rng.permutation(boxes.centres(xyxy))[:WINDOWS_IN_A_SCENE]:
            corner = centre - rng.uniform(0.25, 0.75, 2) * SIDE
            x, y = corner.clip(0, np.subtract(pixels.shape[1::-1], SIDE)).astype(int)
            shown = boxes.clip(xyxy - (x, y, x, y), SIDE, SIDE)
            kept = boxes.area(shown) >= 0.4 * np.minimum(boxes.sides(xyxy), SIDE).prod(1)
            window = pixels[y : y + SIDE, x : x + SIDE]
            yield split, window, shown[kept], np.array(labels)[kept].tolist()


def ablation(paper: str) -> dict[str, TrainingRequest]:
    study = read_study(HERE.parent / "studies" / f"{paper}-parts.toml", data=WORK)
    rows = {row.title: TrainingRequest(row.model, row.options) for row in study.models}
    return rows | {"`speck`": TrainingRequest("speck")}


def key_of(request: TrainingRequest) -> str:
    """Names a model by how it differs from YOLOv8n, so that papers share the rows they have."""
    name, architecture = choose_architecture(request)
    changes = architecture.model_dump(exclude_defaults=True)
    return " ".join(f"{key}={value}" for key, value in changes.items()) or name


def train(data: Path, request: TrainingRequest, steps: int, device: str) -> dict[str, float]:
    """Takes the steps that `specks train` would, with no checkpoint picked and no export."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    dataset = load_dataset(data)
    if request.model != "speck":
        request = replace(request, recipe="yolov8", recipe_options=RECIPE)
    plan, pool = make_plan(replace(request, epochs=1), dataset.class_names, dataset.split("train"))
    torch.manual_seed(plan.seed)
    with join_processes(device) as context:
        learner = Learner(Model(plan.spec), plan, pool, context)
        with closing(learner.batches):
            for step in range(steps):
                learner.step(step, step / steps)
    overall = score_detector(learner.averaged.detector(), dataset, "test").overall
    return {key: round(100 * overall[key], 2) for key in ("map50", "map50_95")}


def margin_of(rows: dict, score: str) -> float:
    """Returns half the 95% interval of a difference, from the seeds' spread in all YOLO rows."""
    runs = [[run[score] for run in rows[key].values()] for key in rows if key != "speck"]
    variance, freedom = np.var(runs, axis=1, ddof=1).mean(), len(runs) * (len(SEEDS) - 1)
    return stats.t.ppf(0.975, freedom) * np.sqrt(2 * variance / len(SEEDS))


def verdict(gain: float, margin: float, claim: float) -> str:
    if claim <= 0:
        return "no gain claimed"
    return "shows" if gain > margin else "fails" if gain + margin < claim else "noise"


def print_tables(results: dict) -> None:
    for paper, (scene, score, claims) in CLAIMS.items():
        rows, heading = ablation(paper), [f"{paper}, {score}", "claimed"]
        claims = None, *claims, None
        columns = [list(rows), [f"{claim:+.1f}" if claim else "" for claim in claims]]
        for name in (scene, "bccd"):
            margin = margin_of(results[name], score)
            runs = (results[name][key_of(request)].values() for request in rows.values())
            means = np.array([np.mean([run[score] for run in own]) for own in runs])
            heading += [name, f"change, ±{margin:.1f}"]
            changes = [
                f"{gain:+.1f}" + (f", {verdict(gain, margin, claim)}" if claim else "")
                for gain, claim in zip(means - means[0], claims, strict=True)
            ]
            columns += [[f"{mean:.1f}" for mean in means], ["", *changes[1:]]]
        print_markdown(heading, zip(*columns, strict=True))
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--results", type=Path, default=HERE / "papers.json")
    args = parser.parse_args()
    stored = json.loads(args.results.read_text()) if args.results.exists() else {}
    results = stored.setdefault(f"{args.steps} steps", {})
    sets = {n: write(WORK / f"data/windows-{n}", windows_of(n, args.real)) for n in SCALES}
    wanted = {
        (name, key_of(request), str(seed)): replace(request, seed=seed)
        for seed in SEEDS
        for paper, (scene, *_) in CLAIMS.items()
        for name in (scene, "bccd")
        for request in ablation(paper).values()
    }
    with ProcessPoolExecutor(args.workers, get_context("spawn")) as workers:
        running = {
            workers.submit(train, sets[name], request, args.steps, args.device): (name, key, seed)
            for (name, key, seed), request in wanted.items()
            if seed not in results.setdefault(name, {}).setdefault(key, {})
        }
        for done in as_completed(running):
            name, key, seed = running[done]
            results[name][key][seed] = done.result()
            args.results.write_text(json.dumps(stored, sort_keys=True) + "\n")
    print_tables(results)


if __name__ == "__main__":
    main()
