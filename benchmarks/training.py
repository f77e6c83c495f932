"""Train with default settings, and score on unseen images with pycocotools.

REAL is a folder with deeppcb, whitefly, bccd, tiles and solar. The peers' results are kept in
peer/results.json; --peers trains them again.
"""

import argparse
import contextlib
import json
import shutil
import sys
from pathlib import Path

import scenes
from common import HERE, WORK, measure, print_markdown, run_peer, specks_command
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import specks
from specks.boxes import to_xywh
from specks.datasets.coco import to_json
from specks.datasets.dataset import spread_over
from specks.datasets.load import load_dataset
from specks.datasets.writer import write_dataset
from specks.evaluation.evaluate import unlabelled_samples
from specks.simulation.jet.dataset import simulate as simulate_jet

REAL_SETS = "deeppcb", "whitefly", "bccd", "tiles", "solar"
SETS = *REAL_SETS, "deeppcb-20", "jet", "large-objects", "specks"
PEER_RESULTS = HERE / "peer" / "results.json"


def places(name: str, real: Path) -> tuple[Path, Path]:
    """What `train` is given, and the set whose test or val split is scored."""
    made = WORK / "data" / name
    if name in ("deeppcb", "whitefly", "solar"):
        return real / name / "images" / "train", real / name
    if name == "bccd":
        return real / name, real / name
    if name == "tiles":
        if not made.exists():  # Its good frames serve as images without objects.
            defective = load_dataset(real / "tiles/images/train")
            good = unlabelled_samples(real / "tiles/good/train")
            write_dataset(defective, made, "yolo", defective.samples + good)
        return made, real / name
    if name == "deeppcb-20":
        if not made.exists():
            every = load_dataset(real / "deeppcb/images/train")
            write_dataset(every, made, "yolo", spread_over(every.samples, 20))
        return made, real / "deeppcb"
    if name != "jet":
        scenes.write(
            made,
            scenes.specks_in_ten_megapixels() if name == "specks" else scenes.large_objects(real),
        )
    elif not made.exists():
        simulate_jet(made, 450, seed=0)
    return made, made


def scores(model: Path, data: Path) -> list[str]:
    """mAP50 and mAP50-95, with no cap on detections."""
    evaluation = specks.evaluate(model, data)
    evaluation = evaluation.unseen or evaluation  # solar's val has copies of a few train images.
    assert not evaluation.trained_on and not evaluation.tuned_on
    results = [
        {"image_id": image, "category_id": int(class_id) + 1, "bbox": box.tolist(), "score": score}
        for image, found in enumerate(evaluation.findings, 1)
        for box, score, class_id in zip(
            to_xywh(found.xyxy), found.confidence, found.class_id, strict=True
        )
    ]
    with contextlib.redirect_stdout(sys.stderr):
        truth = COCO()
        truth.dataset = to_json(evaluation.class_names, evaluation.samples)
        truth.createIndex()
        scoring = COCOeval(truth, truth.loadRes(results), "bbox")
        scoring.params.maxDets = [10**6]
        scoring.params.areaRng = scoring.params.areaRng[:1]
        scoring.evaluate()
        scoring.accumulate()
    precision = scoring.eval["precision"]
    return [f"{part[part >= 0].mean():.3f}" for part in (precision[0], precision)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--pretrained", help="a timm backbone, in place of speck's own")
    parser.add_argument("--peers", action="store_true")
    args = parser.parse_args()
    peers, rows = json.loads(PEER_RESULTS.read_text()), []
    for name in args.sets:
        given, scored = places(name, args.real.resolve())
        detector, more = args.pretrained or "speck", ["--overwrite", "--minutes", args.minutes]
        more += ["--pretrained", detector] if args.pretrained else []
        # Other benchmarks use the default runs, so those keep the set's plain name.
        is_default = (detector, args.minutes) == ("speck", 3)
        run = WORK / "runs" / (name if is_default else f"{name}-{detector}-{args.minutes:g}")
        seconds, megabytes = measure(specks_command("train", given, "--out", run, *more))
        minutes = f"{seconds / 60:.1f}"
        rows.append([name, detector, minutes, *scores(run, scored), f"{megabytes:.0f}"])
        if peer := peers.get(name):
            if args.peers:
                shutil.rmtree(out := WORK / "peer-runs" / name, ignore_errors=True)
                run_peer("train.py", scored, out, "--minutes", peer["minutes"], *peer["arguments"])
                peer.pop("run_as", None)
                peer["scores"] = scores(out / "results.json", scored)
                PEER_RESULTS.write_text(json.dumps(peers, indent=2) + "\n")
            if "scores" in peer:
                rows.append([name, "YOLOv8n", peer["minutes"], *peer["scores"], ""])
    print_markdown(["set", "detector", "minutes", "mAP50", "mAP50-95", "peak MB"], rows)


if __name__ == "__main__":
    main()
