"""Running a study. Each finished training stays on disk, so a study resumes."""

import hashlib
import json
import re
from dataclasses import asdict, replace
from pathlib import Path

from specks.datasets.dataset import Dataset, Sample
from specks.datasets.load import load_dataset
from specks.datasets.split import split_samples
from specks.evaluation.evaluate import score_detector, score_results
from specks.evaluation.scores import Evaluation
from specks.files import require_empty
from specks.progress import log
from specks.reports.comparison import Comparison, Figures, write_comparison
from specks.runtime.detector import Detector
from specks.sources.reader import read_image
from specks.studies.cost import cost_of
from specks.studies.study import Entry, Study
from specks.training.request import labels_digest
from specks.training.run import Run, train
from specks.training.storage import load_model

_SCORES = "precision", "recall", "f1", "map50", "map50_95"


def _with_test_split(dataset: Dataset) -> tuple[Dataset, str]:
    """The scored images must have no part in picking checkpoints or thresholds."""
    sizes = dataset.split_sizes()
    if "test" in sizes:
        return dataset, "the test split"
    if "val" in sizes:
        samples, scored = dataset.samples, "the val split"
    else:
        samples, scored = split_samples(dataset.samples, (8, 2)), "a fifth of the set"
    samples = [replace(s, split="test") if s.split == "val" else s for s in samples]
    return replace(dataset, samples=samples), f"{scored}, which no training saw"


def _scores(evaluation: Evaluation) -> Figures:
    figures = {key: evaluation.overall[key] or 0.0 for key in _SCORES}
    for key in ("map50", "map50_95"):
        by_class = evaluation.by_class.items()
        figures |= {f"{key}:{name}": row[key] for name, row in by_class if row[key] is not None}
    return figures


def _trained(
    study: Study, entry: Entry, seed: int, dataset: Dataset, out: Path, device: str
) -> Run:
    """The folder is named by all that decides the run, so a changed row never reuses an old one."""
    request = asdict(study.request(entry, seed))
    identity = json.dumps([request, labels_digest(dataset)], sort_keys=True, default=str)
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    words = "-".join(re.findall(r"[a-z0-9]+", entry.title.lower()))[:40]
    folder = out / "runs" / f"{words or entry.model}-seed{seed}-{digest}"
    log.info("%s, seed %d", entry.title, seed)
    return train(dataset, folder, **request, resume=True, device=device)


def _measured(run: Run, dataset: Dataset, typical: Sample) -> Figures:
    detector = Detector.load(run)
    cost = cost_of(load_model(run), detector, run.model.stat().st_size, read_image(typical.image))
    latency = cost.preprocess_ms + cost.inference_ms + cost.postprocess_ms
    evaluation = score_detector(detector, dataset, "test")
    return _scores(evaluation.unseen or evaluation) | asdict(cost) | {"latency_ms": latency}


def compare(study: Study, out: Path, device: str = "auto") -> Comparison:
    """Train what is missing, then score and time everything, and write the table and report."""
    if not (out / "runs").is_dir():
        require_empty(out)
    assert study.data is not None
    dataset, scored = _with_test_split(load_dataset(study.data).require_sound())
    rows = {
        entry.title: [_scores(score_results(file, dataset, "test")) for file in entry.result_files]
        for entry in study.models
    }
    (out / "runs").mkdir(parents=True, exist_ok=True)
    # Seed by seed: a machine that slows down for a while then favours no model.
    runs = [
        (entry.title, _trained(study, entry, seed, dataset, out, device))
        for seed in study.seeds
        for entry in study.models
        if entry.model
    ]
    test = sorted(dataset.split("test"), key=lambda sample: sample.width * sample.height)
    typical = test[len(test) // 2]
    for title, run in runs:
        log.info("scoring %s", run.path.name)
        rows[title].append(_measured(run, dataset, typical))
    budget = f"{study.epochs} epochs" if study.epochs else "the recipe's own"
    facts = {
        "Data": dataset.path,
        "Scored on": f"{scored}: {len(test)} images",
        "Recipe": study.recipe,
        "Budget for each run": f"{study.minutes:g} minutes" if study.minutes else budget,
        "Seeds": ", ".join(map(str, study.seeds)),
        "GFLOPs and latency": f"for one {typical.width}×{typical.height} frame, on this CPU",
    }
    if any(entry.results for entry in study.models):
        facts["Results files"] = "their thresholds were picked on the scored images"
    comparison = Comparison(rows)
    write_comparison(out, comparison, title=study.title, facts=facts)
    return comparison
