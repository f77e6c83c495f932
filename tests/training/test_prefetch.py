"""What keeps a GPU fed, as far as a CPU can show it."""

from contextlib import closing

import numpy as np
import pytest
import torch

from specks.datasets.load import load_dataset
from specks.training.architectures.yolo import MODELS
from specks.training.data import prefetch
from specks.training.data.batches import targets_of
from specks.training.losses.yolo import YoloLoss
from specks.training.planning import make_plan
from specks.training.request import TrainingRequest


@pytest.mark.parametrize(("ahead", "cores"), [(0, 2), (1, 2), (8, 2), (8, 16)])
def test_batches_built_ahead_are_those_built_in_turn(shapes, monkeypatch, ahead, cores):
    def new_sampler():
        request = TrainingRequest(recipe_options={"batch": 4, "near_mistakes": 0.9})
        plan, pool = make_plan(request, data.class_names, data.split("train"))
        return plan.recipe.sampler(plan, pool)

    def memory_before(step):
        return np.array([[row, 3 * step, 40, 0] for row in range(40 * (step > 0))]).reshape(-1, 4)

    monkeypatch.setitem(prefetch.BATCHES_AHEAD, "cpu", ahead)
    monkeypatch.setattr(prefetch, "usable_cores", lambda: cores)
    monkeypatch.setattr("specks.training.data.pool.MAX_FRAMES", 6)  # The pool moves at each step.
    data, memories = load_dataset(shapes), []
    in_turn = new_sampler()
    for steps in (range(12), range(12, 24)):  # The second part resumes the first.
        with closing(prefetch.Prefetcher(sampler := new_sampler(), torch.device("cpu"))) as batches:
            batches.restore(memories)
            for step in steps:
                sampler.memory = memory_before(step)
                expected = in_turn.batch(step, 0, memory_before(step - ahead))
                assert torch.equal(batches.batch(step, 0).pixels, expected.pixels)
            memories = batches.memories


def test_the_yolo_loss_reads_no_value_from_its_device():
    with torch.device("meta"):  # Its tensors have shapes, and no values to read.
        network = MODELS["pbesw"].network(classes=2, channels=1)
        loss = YoloLoss(network, (64, 64), "wiou-v3")
        maps = [torch.empty(2, 66, 64 // s, 64 // s, requires_grad=True) for s in network.strides]
    ones = np.ones(3)
    targets = targets_of(ones, np.ones((3, 4)), ones, ones == 0, ones)
    on_device = targets._make(own if own is None else own.to("meta") for own in targets)
    loss(maps, on_device)[0].backward()
    assert all(level.grad.shape == level.shape for level in maps)
