"""One default model for small and large objects, and for those that the frame's border cuts."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import sample, write_set

import specks
from specks import boxes
from specks.datasets.load import load_dataset
from specks.training.architectures.speck import SpeckArchitecture
from specks.training.data.object_stats import ObjectStats
from specks.training.data.pyramid import Pyramid
from specks.training.planning import make_plan
from specks.training.request import TrainingRequest

SIDE = 320


def specks_and_a_stain(seed):
    """Specks of 8 px, and a stain of up to most of the frame."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal(120, 5, (SIDE, SIDE)).astype(np.uint8)
    width, height = rng.integers(100, 290, 2).tolist()
    x, y = rng.integers((SIDE - width, SIDE - height)).tolist()
    pixels[y : y + height, x : x + width] -= 60
    rows = [(x, y, x + width, y + height)]
    for x, y in rng.integers(SIDE - 8, size=(4, 2)).tolist():
        pixels[y : y + 8, x : x + 8] = 230
        rows.append((x, y, x + 8, y + 8))
    return pixels, np.array(rows, float), np.array([1, 0, 0, 0, 0])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    splits, folder = {"train": 40, "val": 6, "test": 12}, tmp_path_factory.mktemp("mixed")
    return write_set(folder, splits, specks_and_a_stain, ("speck", "stain"))


@pytest.fixture(scope="module")
def mixed_run(mixed, tmp_path_factory):
    return specks.train(mixed, tmp_path_factory.mktemp("run"), epochs=50, device="cpu")


def test_specks_and_stains_are_both_found_by_one_model(mixed, mixed_run):
    scores = specks.evaluate(mixed_run, mixed).by_class
    assert specks.Detector.load(mixed_run).card.tiling.pyramid_levels == 3
    assert scores["speck"]["map50"] > 0.85 and scores["stain"]["map50"] > 0.85


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (33, 17)])
def test_a_frame_too_small_to_halve_is_still_run(mixed_run, shape):
    assert len(specks.Detector.load(mixed_run)(np.full(shape, 120, np.uint8))) == 0


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("side", [96, 100])
def test_an_object_halved_by_any_border_is_found(mixed_run, turns, side):
    pixels = np.random.default_rng(0).normal(120, 5, (side, side)).astype(np.uint8)
    pixels[40:48, :4] = 230
    pixels = np.ascontiguousarray(np.rot90(pixels, turns))
    x, y, width, height = cv2.boundingRect((pixels == 230).astype(np.uint8))
    found = specks.Detector.load(mixed_run)(pixels, min_confidence=0.25)
    assert boxes.iou(found.xyxy, np.array([x, y, x + width, y + height])).max(initial=0) > 0.3


@pytest.mark.parametrize("step", range(4))
def test_a_crops_boxes_lie_on_its_objects_at_every_level(mixed, step):
    request = TrainingRequest(recipe_options={"lighting": 0, "blur": 0})
    plan, pool = make_plan(request, ("speck", "stain"), load_dataset(mixed).samples)
    pixels, targets, places = plan.recipe.sampler(plan, pool).batch(step, 0.9)
    assert plan.input_wh == (96, 96) and set(places.levels) == {0, 1, 2}
    stains = (targets.class_id == 1) & ~targets.ignored
    assert stains.any()
    for image, xyxy in zip(targets.image[stains], targets.xyxy[stains], strict=True):
        x1, y1, x2, y2 = xyxy.round().int().tolist()
        assert places.levels[image] > 0 or max(x2 - x1, y2 - y1) <= 80
        assert pixels[image, y1:y2, x1:x2].median() == pytest.approx(60 / 255, abs=0.02)


@given(st.integers(1, 6), st.lists(st.floats(1, 5000), min_size=1), st.integers(0, 99))
def test_every_size_is_sent_to_a_level_that_takes_it(levels, lengths, seed):
    pyramid, lengths = Pyramid(levels, 80), np.array(lengths)
    level = pyramid.level_for(lengths, np.random.default_rng(seed))
    assert pyramid.takes(lengths / 2**level, level).all()


@pytest.mark.parametrize(
    ("lengths", "strides", "levels"),
    [([30, 40], (8,), 1), ([20, 120], (8, 16), 1), ([100, 200], (16, 32), 1), ([10, 600], (8,), 4)],
)
def test_the_pyramid_is_for_sets_that_mix_small_and_large(lengths, strides, levels):
    labelled = sample([[0, 0, length, length] for length in lengths], [0, 1])
    options = SpeckArchitecture().options_for(
        ObjectStats.of([labelled]), 1, trained=False, pruned=False, pyramid=True
    )
    assert (options["strides"], options["pyramid_levels"]) == (strides, levels)


@pytest.mark.parametrize(
    ("second", "classes", "options", "expected"),
    [
        (40, [0, 0], {}, 0.3),
        (12, [0, 1], {}, 0.3),
        (12, [0, 0], {}, 0.5),
        (40, [0, 0], {"nms_iou": 0.6}, 0.6),
    ],
)
def test_findings_may_overlap_only_where_labels_of_one_class_do(
    tmp_path, second, classes, options, expected
):
    def make(_):
        xyxy = np.array([[0, 0, 20, 20], [second, 0, second + 20, 20]], float)
        return np.zeros((64, 64), np.uint8), xyxy, np.array(classes)

    dataset = load_dataset(write_set(tmp_path, {"train": 3}, make))
    request = TrainingRequest(recipe_options=options)
    assert make_plan(request, dataset.class_names, dataset.samples)[0].spec.nms_iou == expected
