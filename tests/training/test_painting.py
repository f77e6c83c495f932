import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import NAMES, write

from specks.datasets.dataset import Sample
from specks.datasets.load import load_dataset
from specks.detections import UNKNOWN
from specks.errors import SpecksError
from specks.runtime.card import Preparation
from specks.sources.reader import read_image
from specks.training.architectures.speck import SpeckArchitecture
from specks.training.data.batches import targets_of
from specks.training.data.painted_set import write_painted_set
from specks.training.data.painting import PaintingSettings, paint
from specks.training.losses.speck import FocalLossSettings, SpeckLoss
from specks.training.planning import make_plan
from specks.training.request import TrainingRequest

ALWAYS = PaintingSettings(share=1)
UNLIT = TrainingRequest(recipe_options={"lighting": 0, "blur": 0})


def good_frames(folder, count=3, shape=(150, 200)):
    frames = np.random.default_rng(0).normal(90, 1, (count, *shape)).astype(np.uint8)
    boxes = np.empty((0, 4)), np.empty(0, int)
    return [
        Sample(write(folder / f"{n}.png", f), f"{n}", *shape[::-1], *boxes)
        for n, f in enumerate(frames)
    ]


@given(
    seed=st.integers(0, 999),
    height=st.sampled_from([16, 48, 96]),
    channels=st.sampled_from([(), (3,)]),
    white=st.sampled_from([255, 4095, 65535]),
)
def test_each_box_holds_a_visible_change_and_nothing_else_changes(seed, height, channels, white):
    rng = np.random.default_rng(seed)
    shares = rng.random((8, 1, 1, *channels)) + rng.normal(0, 0.01, (8, height, 64, *channels))
    before = (shares.clip(0, 1) * white).astype(np.uint8 if white == 255 else np.uint16)
    crops = before.copy()
    image, xyxy, severity, _ = paint(crops, np.arange(6), white, ALWAYS, rng)
    change = np.abs(crops.astype(int) - before).reshape(8, height, 64, -1).max(3) / white
    assert np.flatnonzero(change.any((1, 2))).tolist() == image.tolist()
    assert (image < 6).all() and crops.max() <= white
    assert ((severity >= ALWAYS.least_severity) & (severity <= 1)).all()
    for own, (x1, y1, x2, y2) in zip(change[image], xyxy.astype(int), strict=True):
        strongest = own[y1:y2, x1:x2].max()
        own[y1:y2, x1:x2] = 0
        assert strongest > 0.055 and own.max() < strongest / 3 + 0.005


def test_a_change_that_drowns_in_the_texture_is_not_painted():
    rng = np.random.default_rng(0)
    smooth, rough = (
        rng.normal(128, spread, (200, 48, 48)).clip(0, 255).astype(np.uint8) for spread in (2, 70)
    )
    counts = [
        len(paint(crops, np.arange(200), 255, ALWAYS, rng).image) for crops in (smooth, rough)
    ]
    assert counts[1] < 0.7 * counts[0]


@pytest.mark.parametrize("shape", [(150, 200), (20, 900), (1700, 1700)])
def test_good_frames_alone_are_planned_at_full_scale_and_give_defects(tmp_path, shape):
    plan, pool = make_plan(UNLIT, (UNKNOWN,), good_frames(tmp_path, 2, shape), finds_unknown=True)
    assert plan.spec.preparation.scale == 1
    pixels, targets, _ = plan.recipe.sampler(plan, pool).batch(1, 0)
    has_defect = (pixels - 90 / 255).abs().amax((1, 2, 3)) > 0.05
    assert has_defect.nonzero()[:, 0].tolist() == targets.image.tolist()
    assert len(targets.image) > len(pixels) / 5


def test_no_labelled_object_is_painted_over(shapes, tmp_path):
    samples = load_dataset(shapes).samples[:4] + good_frames(tmp_path)
    plan, pool = make_plan(UNLIT, (*NAMES, UNKNOWN), samples, finds_unknown=True)
    targets = plan.recipe.sampler(plan, pool).batch(1, 0).targets
    painted, labelled = (
        set(targets.image[(targets.class_id == 2) == own].tolist()) for own in (True, False)
    )
    assert painted and labelled and painted.isdisjoint(labelled)


def test_a_recipe_that_cannot_paint_is_refused(tmp_path):
    with pytest.raises(SpecksError, match="recipe mey needs labelled objects"):
        make_plan(
            TrainingRequest(recipe="mey"), (UNKNOWN,), good_frames(tmp_path), finds_unknown=True
        )


@pytest.mark.parametrize("shape", [(250, 400), (20, 900), (50, 60)])
def test_the_painted_set_is_labelled_where_it_is_painted(tmp_path, shape):
    samples = write_painted_set(
        good_frames(tmp_path, 2, shape), Preparation(channels=1), 3, tmp_path
    )
    assert sum(len(sample.xyxy) for sample in samples) >= 10
    for sample in samples:
        change = np.abs(read_image(sample.image).pixels - 90.0)
        assert change.shape == (sample.height, sample.width) and set(sample.class_id) <= {3}
        for x1, y1, x2, y2 in sample.xyxy.astype(int):
            assert change[y1:y2, x1:x2].max() > 10
            change[y1:y2, x1:x2] = 0
        assert change.max() < 60


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_defects_points_lie_on_it_and_none_of_it_is_taught_as_background(seed):
    rng, crops = np.random.default_rng(seed), np.full((8, 96, 96), 90, np.uint8)
    image, xyxy, severity, points = paint(crops, np.arange(8), 255, PaintingSettings(), rng)
    x, y = points.astype(int).transpose(2, 0, 1)
    assert len(image) and (crops[image[:, None], y, x] != 90).all()

    none = np.zeros(len(image))
    targets = targets_of(image, xyxy, none, none > 0, severity)
    targets = targets._replace(points=torch.from_numpy(points).float())
    network = SpeckArchitecture().network(classes=1, channels=1)
    maps = [torch.full((8, 5, 12, 12), -1.0, requires_grad=True)]
    SpeckLoss(network, FocalLossSettings(), painted_class=0)(maps, targets)[0].backward()
    pushed_down = maps[0].grad[:, 0].numpy() > 0
    assert (maps[0].grad[image[:, None], 0, y // 8, x // 8] < 0).all()
    is_covered = (crops != 90).reshape(8, 12, 8, 12, 8).all((2, 4))
    for row, (x1, y1, x2, y2) in zip(image, (xyxy / 8).round().astype(int), strict=True):
        assert not (pushed_down & is_covered)[row, y1:y2, x1:x2].any()
