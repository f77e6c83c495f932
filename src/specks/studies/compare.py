"""Running a study. Each finished training stays on disk, so a study resumes."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import onnx
import torch

from specks import __version__
from specks.datasets.dataset import Dataset, Sample
from specks.datasets.load import load_dataset
from specks.datasets.split import split_samples
from specks.errors import SpecksError
from specks.evaluation.evaluate import score_detector, score_results
from specks.evaluation.scores import Evaluation
from specks.files import require_empty
from specks.jobs.cores import own_cores
from specks.jobs.pool import Pool
from specks.progress import log
from specks.reports.comparison import Comparison, Figures, write_comparison
from specks.runtime.detector import Detector
from specks.sources.reader import read_image
from specks.studies.cost import cost_of
from specks.studies.study import Study, StudyRow
from specks.threads import usable_cores
from specks.training.data.hold_out import labels_digest
from specks.training.folder import RunFolder
from specks.training.request import TrainingRequest
from specks.training.run import train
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


def _folder(study: Study, row: StudyRow, seed: int, dataset: Dataset, out: Path) -> Path:
    """The name covers all that decides a run, so a changed row or release is trained anew."""
    request = asdict(study.request(row, seed))
    identity = json.dumps(
        [__version__, request, labels_digest(dataset)], sort_keys=True, default=str
    )
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    words = "-".join(re.findall(r"[a-z0-9]+", row.title.lower()))[:40]
    return out / "runs" / f"{words or row.model}-seed{seed}-{digest}"


class _Training(NamedTuple):
    title: str
    request: TrainingRequest
    folder: Path


def _train(
    dataset: Dataset, device: str, on_cluster: bool, job: _Training
) -> RunFolder | SpecksError:
    # Another worker of this machine, or another study, may be offered the same cores.
    with own_cores() if on_cluster or job.request.epochs is None else nullcontext():
        if on_cluster:
            torch.set_num_threads(usable_cores())  # Dask would leave it one
        log.info("%s, seed %d", job.title, job.request.seed)
        try:
            return train(dataset, job.folder, **asdict(job.request), resume=True, device=device)
        except SpecksError as error:
            return error


def _trained(
    jobs: list[_Training], dataset: Dataset, device: str, scheduler: str | None
) -> Iterator[tuple[_Training, RunFolder | SpecksError]]:
    """Each machine trains one at a time, since a budget in minutes must buy each the same."""
    if scheduler is None:
        pool = Pool()
    else:
        from specks.jobs.cluster import Machines

        pool = Machines(scheduler)
    with closing(pool):
        task = partial(_train, dataset, device, scheduler is not None)
        for job, (run,) in zip(jobs, pool.map(task, ([job] for job in jobs)), strict=True):
            if isinstance(run, SpecksError):
                log.error("%s, seed %d: %s", job.title, job.request.seed, run)
            elif scheduler:
                log.info("trained %s, seed %d", job.title, job.request.seed)
            yield job, run


def _measured(run: RunFolder, dataset: Dataset, typical: Sample) -> Figures:
    detector = Detector.load(run)
    cost = cost_of(load_model(run), detector, run.model.stat().st_size, read_image(typical.image))
    latency = cost.preprocess_ms + cost.inference_ms + cost.postprocess_ms
    evaluation = score_detector(detector, dataset, "test")
    is_int8 = any(node.op_type == "QuantizeLinear" for node in onnx.load(run.model).graph.node)
    costs = asdict(cost) | {"latency_ms": latency, "int8": int(is_int8)}
    return _scores(evaluation.unseen or evaluation) | costs


def compare(
    study: Study, out: Path, device: str = "auto", scheduler: str | None = None
) -> Comparison:
    """Trains what is missing, scores and times everything, and writes the table and report.

    A training that fails is listed, and stops no other.
    """
    if not (out / "runs").is_dir():
        require_empty(out)
    assert study.data is not None
    dataset, scored = _with_test_split(load_dataset(study.data).require_sound())
    rows = {
        row.title: [_scores(score_results(file, dataset, "test")) for file in row.result_files]
        for row in study.models
    }
    (out / "runs").mkdir(parents=True, exist_ok=True)
    # Seed by seed: a machine that slows down for a while then favours no model.
    jobs = [
        _Training(
            row.title,
            study.request(row, seed),
            _folder(study, row, seed, dataset, out.absolute()),
        )
        for seed in study.seeds
        for row in study.models
        if row.model
    ]
    runs = list(_trained(jobs, dataset, device, scheduler))
    test = sorted(dataset.split("test"), key=lambda sample: sample.width * sample.height)
    typical = test[len(test) // 2]
    failures = {}
    for job, run in runs:
        if isinstance(run, SpecksError):
            failures[f"{job.title}, seed {job.request.seed}"] = str(run)
        else:
            log.info("scoring %s", run.path.name)
            rows[job.title].append(_measured(run, dataset, typical))
    if not any(rows.values()):
        raise SpecksError("every training failed")
    budget = f"{study.epochs} epochs" if study.epochs else "the recipe's own"
    facts = {
        "Data": dataset.path,
        "Scored on": f"{scored}: {len(test)} images",
        "Recipe": study.recipe,
        "Budget for each run": f"{study.minutes:g} minutes" if study.minutes else budget,
        "Seeds": ", ".join(map(str, study.seeds)),
        "GFLOPs and latency": f"for one {typical.width}×{typical.height} frame, on this CPU",
    }
    if any(row.results for row in study.models):
        facts["Results files"] = "their thresholds were picked on the scored images"
    comparison = Comparison({title: runs for title, runs in rows.items() if runs}, failures)
    write_comparison(out, comparison, title=study.title, facts=facts)
    return comparison
