from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import NAMES, sample, scene, write_set

from specks.datasets.load import load_dataset
from specks.training.architectures.speck import head_strides
from specks.training.data import pool as pools
from specks.training.data.object_stats import ObjectStats
from specks.training.engine.optimizers import optimizers_for, set_schedule
from specks.training.planning import make_plan
from specks.training.recipes.crops import working_scale
from specks.training.recipes.frames import RECIPES
from specks.training.request import TrainingRequest

PLAIN_COLOUR = {"size": 128, "value": 0, "mixup": 0, "degrees": 0}


def sampler_for(request, samples):
    plan, pool = make_plan(request, NAMES, samples)
    return plan.recipe.sampler(plan, pool)


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [("fast", {"lighting": 0, "blur": 0}), ("mey", PLAIN_COLOUR)],
)
def test_boxes_follow_their_pixels_through_augmentation(shapes, recipe, changes):
    request = TrainingRequest(recipe=recipe, recipe_options=changes)
    sampler = sampler_for(request, load_dataset(shapes).samples)
    pixels, (image, xyxy, class_id, *_), _ = sampler.batch(3, 0.1)
    inner = (
        (xyxy[:, :2] > 2).all(1)
        & (xyxy[:, 2] < pixels.shape[2] - 2)
        & (xyxy[:, 3] < pixels.shape[1] - 2)
    )
    squares = inner & (class_id == 1)
    assert squares.sum() > 10
    for index, box in zip(image[squares], xyxy[squares].numpy(), strict=True):
        x1, y1, x2, y2 = box.astype(int) + np.array([-1, -1, 2, 2])
        y, x = np.nonzero(pixels[index, y1:y2, x1:x2, 0].numpy() > 0.53)
        assert np.allclose(
            [x1 + x.min(), y1 + y.min(), x1 + x.max() + 1, y1 + y.max() + 1], box, atol=0.8
        )


def test_early_crops_are_small_and_many_and_no_light_passes_white(shapes):
    request = TrainingRequest(recipe_options={"lighting": 1}, epochs=1)
    sampler = sampler_for(request, load_dataset(shapes).samples)
    early, late = (sampler.batch(1, progress).pixels for progress in (0.1, 0.9))
    assert early.shape == (128, 48, 48, 1) and late.shape == (32, 96, 96, 1)
    assert early.min() >= 0 and early.max() <= 1
    assert early.mean((1, 2, 3)).std() > 0.03


def test_a_small_crop_never_teaches_a_long_object_cut_short(shapes):
    labels = [[10, 10, 18, 18], [110, 10, 118, 18], [110, 80, 118, 88], [20, 30, 100, 90]]
    samples = [
        replace(own, xyxy=np.array(labels, float), class_id=np.array([0, 0, 0, 1]))
        for own in load_dataset(shapes).samples
    ]
    sampler = sampler_for(TrainingRequest(), samples)
    for step, is_taught in ((1, False), (4, True)):
        _, xyxy, class_id, ignored, *_ = sampler.batch(step, 0).targets
        long = xyxy[(class_id == 1) & ~ignored]
        spanning = (long[:, 2:] - long[:, :2]).amax(1) >= sampler.batch(1, 0).pixels.shape[1]
        assert bool(spanning.any()) == is_taught


def ovals(seed):
    """Forty ellipses, half of them upright, on a dark ground."""
    pixels, xyxy = np.full((240, 384), 40, np.uint8), []
    for number, (y, x) in enumerate(np.ndindex(5, 8)):
        centre, axes = np.array([x, y]) * 48 + 24, np.roll([12, 7], number)
        cv2.ellipse(pixels, centre.tolist(), axes.tolist(), 0, 0, 360, 220 + seed % 9, -1)
        xyxy.append([*(centre - axes), *(centre + axes + 1)])
    return pixels, np.array(xyxy, float), np.zeros(40, int)


@pytest.mark.parametrize(("step", "flips"), [(0, True), (4000, True), (4000, False)])
def test_few_objects_are_turned_once_they_recur_and_their_boxes_follow(tmp_path, step, flips):
    samples = load_dataset(write_set(tmp_path, {"train": 3}, ovals)).samples
    request = TrainingRequest(recipe_options={"lighting": 0, "blur": 0, "flips": flips})
    pixels, targets, _ = sampler_for(request, samples).batch(step, 0.9)
    inner = (targets.xyxy[:, :2] > 2).all(1) & (targets.xyxy[:, 2:] < 94).all(1)
    slants = []
    for index, box in zip(targets.image[inner], targets.xyxy[inner].numpy(), strict=True):
        x1, y1, x2, y2 = box.astype(int) + np.array([-2, -2, 3, 3])
        y, x = np.nonzero(pixels[index, y1:y2, x1:x2, 0].numpy() > 0.5)
        seen = [x1 + x.min(), y1 + y.min(), x1 + x.max() + 1, y1 + y.max() + 1]
        assert np.allclose(seen, box, atol=1.5)
        slants.append(abs(np.corrcoef(x, y)[0, 1]))
    assert len(slants) > 30
    assert (max(slants) > 0.3) == (step > 0 and flips)


def test_every_object_in_a_crop_has_a_box(tmp_path):
    samples = load_dataset(write_set(tmp_path, {"train": 3}, ovals)).samples
    request = TrainingRequest(recipe_options={"lighting": 0, "blur": 0})
    pixels, targets, _ = sampler_for(request, samples).batch(4001, 0.1)
    for index, (x1, y1, x2, y2) in zip(targets.image, targets.xyxy.int(), strict=True):
        pixels[index, max(y1 - 2, 0) : y2 + 3, max(x1 - 2, 0) : x2 + 3] = 0
    assert pixels.max() < 0.5


def test_rods_are_never_turned():
    rods = ObjectStats.of([sample([[0, 0, 40, 4], [0, 0, 30, 30], [0, 0, 4, 40]])])
    assert rods.most_turn == 0


def test_long_narrow_frames_are_never_made_square(tmp_path):
    samples = load_dataset(write_set(tmp_path, {"train": 3}, lambda s: scene(s, 136, 1020))).samples
    plan, pool = make_plan(TrainingRequest("mbsim", recipe="mbsim"), NAMES, samples)
    assert (plan.input_wh, plan.spec.preparation.gamma) == ((160, 1024), 2.2)
    assert plan.recipe.sampler(plan, pool).batch(0, 0).pixels.shape == (16, 1024, 160, 1)


def test_a_set_too_large_for_memory_passes_through_a_window(shapes, monkeypatch):
    monkeypatch.setattr(pools, "MAX_BYTES", 10 * 128 * 96)
    samples = load_dataset(shapes).samples
    plan, pool = make_plan(TrainingRequest(), NAMES, samples)
    sampler = plan.recipe.sampler(plan, pool)
    for step in range(12):
        last = sampler.batch(step, 0)
        assert len(pool.frames) == 10
    assert len(pool.fingerprints) == len(samples)
    resumed = plan.recipe.sampler(plan, pools.FramePool(samples, plan.spec.preparation, plan.seed))
    assert resumed.batch(11, 0).pixels.equal(last.pixels)


@pytest.mark.parametrize(
    ("frame", "side", "scale", "coarsest"),
    [
        ((3840, 2748), 6, 1, 8),
        ((3840, 2748), 26, 0.5, 8),
        ((200, 200), 140, 1, 32),
        ((4000, 3000), 1500, 0.0625, 16),
    ],
)
def test_scale_and_depth_follow_from_the_labels(frame, side, scale, coarsest):
    objects = ObjectStats.of([sample([[0, 0, side, side]], size=frame)] * 5)
    assert working_scale(objects) == scale
    assert head_strides(objects, scale, pyramid=True)[-1] == coarsest


def test_the_papers_schedule_warms_up_and_then_falls():
    import torch

    recipe = RECIPES["yolov8"]
    optimizers = optimizers_for(recipe, torch.nn.Conv2d(1, 1, 1))

    def at(step):
        set_schedule(optimizers, recipe, step=step, steps_per_epoch=10, progress=step / 1000)
        weights, _, biases = optimizers[0].param_groups
        return pytest.approx([weights["lr"], biases["lr"], weights["momentum"]], rel=0.02)

    assert at(14) == [0.005, 0.055, 0.8685]
    assert at(500) == [0.00505, 0.00505, 0.937]
    assert at(1000) == [0.0001, 0.0001, 0.937]
