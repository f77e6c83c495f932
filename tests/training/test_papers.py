"""The papers' four detectors learn, whatever the size of the objects."""

import numpy as np
import pytest
import torch
from support import scene, write_set

from specks.datasets.load import load_dataset
from specks.evaluation.evaluate import score_detector
from specks.training.architectures.yolo import MODELS
from specks.training.engine.distributed import DistributedContext
from specks.training.engine.learner import Learner
from specks.training.model import Model
from specks.training.planning import make_plan
from specks.training.request import TrainingRequest

QUICK = {"size": 64, "batch": 4, "mosaic": 0, "zoom": 0.1, "value": 0}
QUICK |= {"optimizer": "adamw", "momentum": 0.8}
QUICK |= {"warmup_epochs": 1, "warmup_bias_rate": 0}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    def with_dark_squares(seed):
        pixels, xyxy, class_id = scene(seed, 64, 64, count=3)
        for x1, y1, x2, y2 in xyxy[class_id == 1].astype(int):
            pixels[y1:y2, x1:x2] = 0
        return pixels, xyxy, class_id

    splits = {"train": 32, "test": 16}
    return load_dataset(write_set(tmp_path_factory.mktemp("small"), splits, with_dark_squares))


@pytest.mark.parametrize("name", MODELS)
def test_each_learns_a_small_set_to_an_map50_of_85(small, name):
    steps, rate = (80, 0.01) if name == "mbsim" else (52, 0.004)  # The smallest learns slowest.
    request = TrainingRequest(name, recipe="yolov8", recipe_options=QUICK | {"learning_rate": rate})
    plan, pool = make_plan(request, small.class_names, small.split("train"))
    torch.manual_seed(0)
    learner = Learner(Model(plan.spec), plan, pool, DistributedContext(torch.device("cpu")))
    for step in range(steps):
        learner.step(step, step / steps)
    learner.batches.close()
    assert score_detector(learner.averaged.detector(), small).overall["map50"] > 0.85


@pytest.mark.parametrize(
    ("recipe", "options"), [("fast", {"scale": 1}), ("yolov8", {"size": 1400})]
)
def test_frames_shrink_until_the_heads_can_box_the_large_objects(tmp_path, caplog, recipe, options):
    data = load_dataset(
        write_set(tmp_path, {"train": 2}, lambda seed: scene(seed, 1400, 1400, 1, (600, 650)))
    )
    request = TrainingRequest("mbsim", recipe=recipe, recipe_options=options)
    plan, _ = make_plan(request, data.class_names, data.samples)
    network = Model(plan.spec).network
    furthest = torch.full((1, 4, 16), -99.0).index_fill(2, torch.tensor(15), 0).flatten(1)
    reach = 2 * network.distances(furthest).max().item() * max(network.strides)
    longest = max(np.ptp(s.xyxy[0, ::2]) for s in data.samples)
    seen = longest * plan.spec.preparation.scale_for(1400, 1400)
    assert longest > reach > seen > 0.35 * reach and seen < min(plan.input_wh)
    assert "sees the frames at a scale of" in caplog.text
