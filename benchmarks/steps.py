"""Training steps a second, and how busy a GPU is, with and without prefetched batches.

DATA is a labelled set. The peer needs it as images/{train,val} and labels/{train,val}.
"""

import argparse
import json
import shutil
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from common import WORK, print_markdown, run_peer

from specks.datasets.dataset import Dataset
from specks.datasets.load import load_dataset
from specks.training.data.prefetch import BATCHES_AHEAD
from specks.training.engine.distributed import DistributedContext, join_processes
from specks.training.engine.learner import Learner
from specks.training.model import Model
from specks.training.planning import make_plan
from specks.training.request import TrainingRequest

_WARM_STEPS, _SAMPLING_S = 12, 0.2


def timed(
    dataset: Dataset, request: TrainingRequest, context: DistributedContext, seconds: float
) -> list[str]:
    """Returns the batch, the steps a second, and the share of time in which the GPU was busy."""
    on_gpu, samples = context.device.type == "cuda", dataset.split("train", None)
    plan, pool = make_plan(request, dataset.class_names, samples, on_gpu=on_gpu)
    learner, busy = Learner(Model(plan.spec), plan, pool, context), []
    with closing(learner.batches), torch.backends.cudnn.flags(True, deterministic=True):
        for step in range(_WARM_STEPS):
            learner.step(step, 0.1)
        began, steps = time.perf_counter(), 0
        while (spent := time.perf_counter() - began) < seconds:
            learner.step(_WARM_STEPS + steps, 0.1)
            steps += 1
            if on_gpu and spent > 1 + len(busy) * _SAMPLING_S:  # The driver looks a second back.
                busy.append(torch.cuda.utilization())
    batch = "{} of {}×{}".format(plan.batch, *plan.input_wh)
    return [batch, f"{steps / spent:.1f}", f"{np.mean(busy):.0f}%" if busy else ""]


def peer_row(data: Path, size: int, device: torch.device) -> list[str]:
    shutil.rmtree(out := WORK / "peer-runs/steps", ignore_errors=True)
    arguments = "--size", size, "--batch", 16, "--epochs", 8, "--device", device
    run_peer("train.py", data.resolve(), out, *arguments)
    timing = json.loads((out / "timing.json").read_text())
    busy = f"{timing['gpu_busy']:.0f}%" if timing["gpu_busy"] else ""
    return ["the peer's YOLOv8n", "", f"16 of {size}×{size}", f"{1 / timing['step_s']:.1f}", busy]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", default=["speck"])
    parser.add_argument("--size", type=int, default=640, help="of the frames, except for speck")
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--peer", action="store_true")
    args = parser.parse_args()
    dataset, rows = load_dataset(args.data), []
    with join_processes(args.device) as context:
        for model in args.models:
            frames = {"recipe": "yolov8", "recipe_options": {"size": args.size}}
            request = TrainingRequest(model, **({} if model == "speck" else frames))
            for name, ahead in (("on", {}), ("off", {"cpu": 0, "cuda": 0})):
                with mock.patch.dict(BATCHES_AHEAD, ahead):
                    rows.append([model, name, *timed(dataset, request, context, args.seconds)])
        if args.peer:
            rows.append(peer_row(args.data, args.size, context.device))
    print_markdown(["model", "prefetch", "batch", "steps a second", "GPU busy"], rows)


if __name__ == "__main__":
    main()
