"""How often a model stops good frames, and how often it passes objects.

    python benchmarks/verdicts.py REAL JOB...

REAL is the folder of the real sets. The jobs are `deeppcb`, `tiles`, `good-bottles`,
`good-deeppcb`, `good-tiles` and `bags`. Each trains with default settings, unless its run is there
already, and is scored on frames that had no part in that.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from common import WORK, print_markdown
from scipy.stats import mannwhitneyu

import specks
from specks import images
from specks.datasets.dataset import Sample
from specks.evaluation.intervals import as_text, share_with_interval
from specks.evaluation.stops import Stops
from specks.simulation.guard import foreign, unfamiliar
from specks.simulation.guard.dataset import simulate, simulate_good
from specks.threads import map_ahead

# These are each set's good frames to train on, and its other good frames.
GOOD = {
    "deeppcb": ("deeppcb-good", "deeppcb-clean"),
    "tiles": ("tiles/good/train", "tiles/good/test"),
    "bottles": ("bottles/good/train", "bottles/good/test"),
}


def trained(job: str, data: Path | None, good: Path, minutes: float) -> specks.Detector:
    if not (run := WORK / "runs" / f"verdicts-{job}").joinpath("model.onnx").exists():
        specks.train(data, run, good=good, overwrite=True, minutes=minutes)
    return specks.Detector.load(run)


def real_set(real: Path, job: str) -> None:
    name = job.removeprefix("good-")
    good, clean = (real / folder for folder in GOOD[name])
    data = real / name / "images/train" if name == job else None
    detector = trained(job, data, good, 5 if data else 3)
    began = time.perf_counter()
    evaluation = specks.evaluate(detector, real / name, clean=clean)
    ms = 1000 * (time.perf_counter() - began) / len(evaluation.samples)
    assert not evaluation.trained_on and not evaluation.tuned_on
    stops, station = evaluation.stops, evaluation.station
    good_scores, bad_scores = stops.scores[stops.is_clean], stops.scores[stops.has_objects]
    auroc = mannwhitneyu(bad_scores, good_scores).statistic / len(bad_scores) / len(good_scores)
    in_hindsight = np.sort(good_scores)[-1 - len(good_scores) // 100]
    row = {
        "job": job,
        "threshold": station["threshold"],
        "good frames stop": as_text(station["false_stops"]),
        "of those, faults": stops.is_fault[stops.is_clean].sum(),
        "objects pass": as_text(station["missed"]),
        "defective frames pass": as_text(station["passed_frames"]),
        "objects pass where 1% stop": f"{np.mean(stops.objects <= in_hindsight):.1%}",
        "AUROC": f"{auroc:.3f}",
        "mAP50": f"{evaluation.overall['map50']:.3f}",
        "ms a frame": f"{ms:.0f}",
    }
    print_markdown(list(row), [row.values()])


def trained_on_bags() -> specks.Detector:
    if not (data := WORK / "data/bags").exists():
        simulate(data, 80)
    if not (good := WORK / "data/good-bags").exists():
        simulate_good(good, 300)
    return trained("bags", data, good, 10)


def bags() -> None:
    """Scores 1,000 filings, 20 objects of each unfamiliar kind, and 100 bags of three frames."""

    def rng(*seed: int) -> np.random.Generator:
        return np.random.default_rng([99, *seed])

    detector = trained_on_bags()
    threshold = detector.card.stop_threshold_for(cameras=3)

    def inspected(pixels: np.ndarray):
        return detector.inspect(images.encode(pixels, ".jpg"), threshold=threshold)

    def found(scenes) -> np.ndarray:
        samples, findings = [], []
        for pixels, xyxy, *_ in scenes:
            xyxy = xyxy.reshape(-1, 4)
            samples.append(Sample(Path(), "", *foreign.SIZE, xyxy, np.zeros(len(xyxy), int)))
            findings.append(inspected(pixels).findings)
        return Stops.of(samples, findings).objects > 0

    def stops(scenes) -> np.ndarray:
        return np.array([inspected(scene[0]).stop for scene in scenes])

    filings = [foreign.FILING] * 50
    scenes = map_ahead(lambda n: foreign.scene([], rng(1, n)), range(300))
    clean = [inspected(scene[0]) for scene in scenes]
    events = {
        "filings found": found(map_ahead(lambda n: foreign.scene(filings, rng(2, n)), range(20))),
        "clean bags stopped": np.reshape([own.stop for own in clean], (-1, 3)).any(1),
        "clean frames that are faults": np.array([bool(own.fault) for own in clean]),
    }
    for kind in unfamiliar.KINDS:
        scenes = map_ahead(lambda n, kind=kind: unfamiliar.scene(kind, rng(3, n)), range(20))
        events[f"stopped for a {kind}"] = stops(scenes)
    shares = (share_with_interval(int(own.sum()), len(own)) for own in events.values())
    print_markdown([f"at {threshold}", "share"], zip(events, map(as_text, shares), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("jobs", nargs="+")
    given = parser.parse_args()
    for job in given.jobs:
        bags() if job == "bags" else real_set(given.real, job)
