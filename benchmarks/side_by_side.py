"""Training several models at once on the same batches.

A small network leaves most of a GPU idle, and processes only take turns on it. Here each model has
a CUDA stream of its own, so their steps overlap. Each takes the steps that `specks train` would.
"""

from contextlib import closing
from functools import lru_cache

import torch

from specks.datasets.dataset import Dataset
from specks.evaluation.evaluate import score_detector
from specks.progress import reported
from specks.training.engine.distributed import join_processes
from specks.training.engine.learner import Learner
from specks.training.model import Model
from specks.training.planning import make_plan
from specks.training.request import TrainingRequest


def train_together(
    dataset: Dataset, requests: list[TrainingRequest], steps: int, device: str
) -> list[Model]:
    """Trains on all but the test split. The requests must agree on seed and augmentation."""
    samples, learners = [s for s in dataset.samples if s.split != "test"], []
    with join_processes(device) as context, torch.backends.cudnn.flags(True, deterministic=True):
        for request in requests:
            plan, pool = make_plan(request, dataset.class_names, samples)
            torch.manual_seed(plan.seed)
            learners.append(Learner(Model(plan.spec), plan, pool, context))
        shared = lru_cache(1)(learners[0].batches.batch)
        for learner in learners:
            learner.batches.batch = shared
        on_gpu = context.device.type == "cuda"
        streams = [torch.cuda.Stream() if on_gpu else None for _ in learners]
        with closing(learners[0].batches):
            for step in reported(range(steps), steps, dataset.path.name):
                for learner, stream in zip(learners, streams, strict=True):
                    if on_gpu and step == 0:  # The weights were copied on the default stream.
                        torch.cuda.synchronize()
                    with torch.cuda.stream(stream):
                        learner.step(step, step / steps)
        if on_gpu:
            torch.cuda.synchronize()
    return [learner.averaged.cpu() for learner in learners]


def test_scores(model: Model, dataset: Dataset) -> list[float]:
    """Returns mAP50 and mAP50-95 on the test split."""
    overall = score_detector(model.detector(), dataset, "test").overall
    return [round(overall[key] or 0, 4) for key in ("map50", "map50_95")]
