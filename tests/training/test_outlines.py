import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NAMES, sample, write

import specks
from specks.datasets import rings
from specks.datasets.dataset import Dataset
from specks.datasets.shapes import Mask, Polygons
from specks.runtime import outline_codes
from specks.runtime.decode import decode, merge, outlines_of, scaled
from specks.runtime.tiles import Span
from specks.simulation.crystals.shapes import grow
from specks.training.data.object_stats import ObjectStats
from specks.training.data.outlines import encode
from specks.training.planning import make_plan
from specks.training.request import TrainingRequest

WIDTH, HEIGHT = 144, 96


def code_of(shape):
    return encode(rings.ring_of(shape)[None])[0]


def iou(first, second):
    one, other = (shape.scaled(4, 4).draw(800, 800) for shape in (first, second))
    return (one & other).sum() / (one | other).sum()


def centre_of(corners):
    moments = cv2.moments(np.float32(corners))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_a_code_keeps_the_shape_area_and_place_of_every_crystal_form(seed, form):
    true = Polygons.of(grow(form, 1, np.random.default_rng(seed)).points + 100)
    (corners,) = outline_codes.corners(code_of(true)[None])
    assert iou(true, Polygons.of(corners)) > 0.8
    assert Polygons.of(corners).area == pytest.approx(true.area, rel=0.02)
    assert centre_of(corners) == pytest.approx(centre_of(true.outline()), abs=0.3)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12))
def test_any_mask_or_tangled_polygon_has_a_sane_code_or_none(seed, width, height):
    rng = np.random.default_rng(seed)
    pixels = rng.random((height, width)) < 0.4
    pixels[0, 0] = True
    for shape in (Mask.of(pixels), Polygons.of(rng.uniform(0, (width, 50 * height), (7, 2)))):
        code = code_of(shape)
        assert np.isnan(code).all() or abs(code).max() < 20 * max(shape.bounds)


def rows_of(shapes):
    return np.float32([[*shape.bounds, *code_of(shape)] for shape in shapes])


def test_wires_that_cross_in_one_box_are_two_findings_and_a_repeat_is_none():
    wires = [
        Polygons.turned_box(x, 50, 60, 3, turn) for x, turn in ((50, 0.8), (50, -0.8), (52, 0.8))
    ]
    rows, confidence, class_id = rows_of(wires), np.array([0.9, 0.8, 0.3]), np.zeros(3, int)
    assert merge(rows, confidence, class_id, 0.5, np.array([True]))[1].tolist() == [0.9, 0.8]
    assert merge(rows, confidence, class_id, 0.5, np.array([False]))[1].tolist() == [0.9]


def test_an_outline_comes_back_through_a_tile_and_a_pyramid_level():
    true = Polygons.ellipse(412, 236, 40, 22, 0.5)
    (row,) = scaled(rows_of([true]), 1 / 4)  # It lies at (103, 59), in cell (4, 3) of this tile.
    x, y, centre = Span(64, 160, 80, 160), Span(32, 96, 48, 96), np.array([100, 60])
    row[:4] = abs(row[:4] - np.tile(centre, 2)) / 8
    row[4:6] -= centre
    outline_codes.scale(row[None, 4:], 1 / 8)
    maps = np.full((1 + len(row), 8, 12), -9, np.float32)
    maps[:, 3, 4] = 2, *row
    geometry = scaled(decode(maps, 1, 8, x, y, 0)[0], 4)
    (outline,) = outlines_of(geometry, np.array([True]), 1000, 1000)
    assert geometry[0, :4] == pytest.approx(true.bounds, abs=0.01)
    assert Polygons.of(outline).bounds == pytest.approx(true.bounds, abs=0.3)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The discs are ellipses with outlines, and the squares have plain boxes."""
    folder, rng, samples = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0), []
    for number in range(24):
        centres = np.mgrid[24:WIDTH:48, 24:HEIGHT:48].reshape(2, -1).T + rng.uniform(-6, 6, (6, 2))
        class_id = rng.permutation([0, 0, 0, 0, 1, 1])
        shapes = [
            Polygons.turned_box(x, y, 14, 14, 0)
            if is_square
            else Polygons.ellipse(x, y, *rng.uniform((12, 6), (16, 8)), rng.uniform(0, np.pi))
            for (x, y), is_square in zip(centres, class_id, strict=True)
        ]
        fine = sum(shape.scaled(4, 4).draw(4 * WIDTH, 4 * HEIGHT) for shape in shapes)
        pixels = 60 + 140 * fine.reshape(HEIGHT, 4, WIDTH, 4).mean((1, 3))
        path = write(folder / f"{number}.png", pixels.astype(np.uint8))
        labels = tuple(None if c else shape for shape, c in zip(shapes, class_id, strict=True))
        more = {"shapes": labels, "split": "train" if number < 20 else "val"}
        own = sample([shape.bounds for shape in shapes], class_id, (WIDTH, HEIGHT), **more)
        samples.append(replace(own, image=path, name=path.name))
    return Dataset(folder, "coco", NAMES, samples)


def as_boxes(samples):
    return [replace(own, shapes=()) for own in samples]


def batch_of(samples, **request):
    changes = {"lighting": 0, "blur": 0}
    plan, pool = make_plan(TrainingRequest(recipe_options=changes, **request), NAMES, samples)
    return plan.recipe.sampler(plan, pool).batch(4, 0.1)


def test_outlines_follow_their_pixels_through_augmentation(mixed):
    pixels, targets, _ = batch_of(mixed.samples)
    assert targets.outline[targets.class_id == 1].isnan().all()
    is_whole = (targets.xyxy > 3).all(1) & (targets.xyxy < pixels.shape[1] - 3).all(1)
    chosen, errors = is_whole & (targets.class_id == 0), []
    outlines = outline_codes.corners(targets.outline[chosen].numpy())
    for image, corners in zip(targets.image[chosen], outlines, strict=True):
        cover = (pixels[image, ..., 0].numpy() * 255 - 60) / 140
        inside = Polygons.of(corners).draw(*cover.shape[::-1]).astype(np.uint8)
        cover *= cv2.dilate(inside, np.ones((5, 5)))
        moments = cv2.moments(cover)
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
        errors.append([*(centre_of(corners) - centre), Polygons.of(corners).area / cover.sum() - 1])
        assert cover[inside > 0].mean() > 0.9
    assert len(errors) > 20
    assert (np.median(np.abs(errors), 0) < [0.05, 0.05, 0.01]).all()


def test_upright_rectangles_and_refused_outlines_train_as_plain_boxes(mixed):
    rectangles = [
        replace(own, shapes=tuple(Polygons.of(box[[0, 1, 2, 1, 2, 3, 0, 3]]) for box in own.xyxy))
        for own in mixed.samples
    ]
    plain = batch_of(as_boxes(mixed.samples))
    for batch in (batch_of(rectangles), batch_of(mixed.samples, options={"outlines": False})):
        assert batch.targets.outline is None
        assert batch.pixels.equal(plain.pixels) and batch.targets.xyxy.equal(plain.targets.xyxy)


@pytest.mark.parametrize("least", [0.4, 0.7, 1])
def test_the_labels_show_how_much_of_a_cut_object_they_ask_for(least):
    centres = np.random.default_rng(0).uniform(-40, 2040, (40_000, 2))
    xyxy = np.c_[centres - 40, centres + 40].clip(0, 2000)
    labelled = xyxy[(xyxy[:, 2:] - xyxy[:, :2]).min(1) >= 80 * least - 1e-6]
    objects = ObjectStats.of([sample(labelled, size=(2000, 2000))])
    assert objects.least_visible(0, 0.4) == pytest.approx(least, abs=0.06)
    assert ObjectStats.of([sample([400, 400, 440, 440])]).least_visible(0, 0.4) == 0.4


def test_a_model_learns_the_outlines_that_its_labels_have(mixed, tmp_path):
    cancel, settings = threading.Event(), {"epochs": 40, "recipe_options": {"batch": 8}}
    with pytest.raises(specks.TrainingCancelled):
        specks.train(
            mixed, tmp_path / "run", on_progress=lambda _: cancel.set(), cancel=cancel, **settings
        )
    run = specks.train(mixed, tmp_path / "run", resume=True)
    detector, held = specks.Detector.load(run), mixed.split("val")[0]
    found = detector(held.image)
    assert sorted(found.labels) == ["disc"] * 4 + ["square"] * 2
    for record in found.to_records():
        assert ("outline" in record) == (record["label"] == "disc")
        if "outline" in record:
            outline = Polygons.of(record["outline"])
            assert max(iou(outline, shape) for shape in held.shapes if shape) > 0.7
    blank = detector(np.full((HEIGHT, WIDTH), 60, np.uint8))
    assert blank.outlines == []

    boxes = replace(mixed, samples=as_boxes(mixed.samples))
    slow = {"learning_rate": 1e-4, "batch": 8}
    tuned = specks.train(boxes, tmp_path / "tuned", start_from=run, epochs=1, recipe_options=slow)
    again = specks.Detector.load(tuned)(held.image, min_confidence=0.3)
    assert again.outlines is None and len(again) >= 6
