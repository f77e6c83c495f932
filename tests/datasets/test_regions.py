"""Every command takes a partly done frame for what it is."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NAMES, found, sample, scene, write

from specks.datasets import labelme, regions
from specks.datasets.check import check_dataset, summary
from specks.datasets.load import load_dataset
from specks.datasets.writer import write_dataset
from specks.evaluation.matching import Matches
from specks.evaluation.precision import AveragePrecision
from specks.evaluation.stops import Stops
from specks.sources.reader import read_image

sides = st.lists(st.integers(0, 12), min_size=2, max_size=2, unique=True).map(sorted)
boxes = st.lists(st.tuples(sides, sides).map(lambda xy: np.array(xy).T.ravel()), max_size=5)


def painted(xyxy, width=12, height=12):
    canvas = np.zeros((height, width), bool)
    for x1, y1, x2, y2 in np.array(xyxy, int).reshape(-1, 4):
        canvas[y1:y2, x1:x2] = True
    return canvas


@given(boxes, boxes)
def test_what_holes_leave_is_what_painting_leaves(areas, holes):
    left = regions.without(*(np.array(own, float).reshape(-1, 4) for own in (areas, holes)))
    assert (painted(left) == painted(areas) & ~painted(holes)).all()


def write_frame(root, name, state, xyxy=(), finished=(), version=1):
    write(root / f"{name}.png", scene(len(name))[0])
    shapes = [
        {"label": "square", "shape_type": "rectangle", "points": [b[:2], b[2:]]} for b in xyxy
    ]
    progress = {"state": state, "finished": finished, "version": version}
    write(root / f"{name}.json", labelme.file_content(f"{name}.png", (128, 96), shapes, **progress))


@pytest.fixture
def mixed(tmp_path):
    root, two = tmp_path / "set", [[30, 30, 40, 44], [90, 70, 100, 80]]
    write(root / "classes.txt", "disc\nsquare\n")
    write_frame(root, "done", "done", two)
    write_frame(root, "good_", "good")
    write_frame(root, "partly", "partly done", two, [[20, 10, 60, 50]])
    write_frame(root, "nothing_in_it", "partly done", [], [[20, 10, 60, 50]])
    write_frame(root, "only_drawn", "partly done", two)
    write_frame(root, "covered", "partly done", [], [[0, 0, 128, 96]])
    write_frame(root, "raw", "unlabelled")
    return root


def described(dataset):
    return {
        s.name: (s.xyxy[s.is_object].tolist(), painted(s.xyxy[~s.is_object], 128, 96).sum())
        for s in dataset.samples
    }


def test_only_a_good_frame_is_empty_and_only_finished_regions_count(mixed):
    rest = 128 * 96 - 40 * 40
    assert described(load_dataset(mixed)) == {
        "done.png": ([[30, 30, 40, 44], [90, 70, 100, 80]], 0),
        "good_.png": ([], 0),
        "partly.png": ([[30, 30, 40, 44]], rest),
        "nothing_in_it.png": ([], rest),
    }
    counts = summary(check_dataset(mixed))
    assert (counts["classes"], counts["empty_images"], counts["partly_done_images"]) == (
        {"disc": 0, "square": 3},
        1,
        2,
    )


@pytest.mark.parametrize("name", ["coco", "labelme"])
def test_a_copy_keeps_the_unfinished_part(mixed, tmp_path, name):
    write_dataset(load_dataset(mixed), tmp_path / "copy", name)
    copy = load_dataset(tmp_path / "copy")
    assert described(copy) == described(load_dataset(mixed))
    part = next(s for s in copy.samples if s.name == "partly.png")
    stray = found(
        [[30, 30, 40, 44], [90, 70, 100, 80], [90, 10, 100, 20]], [0.9, 0.8, 0.7], [1, 0, 1]
    )
    assert Matches.of([part], [stray]).is_hit.tolist() == [True]


@pytest.mark.parametrize("name", ["yolo", "voc"])
def test_formats_without_crowds_get_the_regions_as_images(mixed, tmp_path, name):
    write_dataset(load_dataset(mixed), tmp_path / "copy", name)
    copies = {s.name: s for s in load_dataset(tmp_path / "copy").samples}
    assert sorted(copies) == ["done.png", "good_.png", "partly_at_20_10.png"]
    part = copies["partly_at_20_10.png"]
    np.testing.assert_allclose(part.xyxy, [[10, 20, 20, 34]], atol=0.01)
    assert (
        read_image(part.image).pixels == read_image(mixed / "partly.png").pixels[10:50, 20:60]
    ).all()


def test_a_later_format_is_refused(tmp_path):
    write_frame(tmp_path, "a", "good", version=2)
    assert "upgrade Specks" in str(load_dataset(tmp_path).problems[0])
    assert json.loads((tmp_path / "a.json").read_text())["specks"]["version"] == 2


@pytest.mark.parametrize("class_id", [0, 1])
def test_a_finding_outside_the_regions_is_neither_right_nor_wrong(class_id):
    part = regions.partly_done(
        sample([[110, 110, 130, 130], [150, 150, 170, 170]], [0, 1]),
        np.array([[100.0, 100, 300, 300]]),
    )
    outside = [[500, 500, 520, 520], [85, 85, 105, 105], [295, 200, 315, 220]]
    findings = found([*outside, *part.xyxy[:2]], [0.9, 0.9, 0.9, 0.5, 0.5], [class_id] * 3 + [0, 1])
    assert AveragePrecision.of([part], [findings]).means()["map50"] == pytest.approx(1)
    assert Matches.of([part], [findings]).is_hit.tolist() == [True, True]
    stops = Stops.of([part], [findings])
    assert (len(stops.strays), stops.scores[0], stops.is_clean[0]) == (0, 0.5, False)
    inside = found([[200, 200, 220, 220], *part.xyxy[:2]], [0.9, 0.5, 0.5], [class_id, 0, 1])
    assert AveragePrecision.of([part], [inside]).means()["map50"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("model", "recipe", "options"), [("speck", "fast", {}), ("yolov8n", "yolov8", {"size": 448})]
)
def test_no_batch_shows_an_unfinished_place_as_background(tmp_path, model, recipe, options):
    from specks.training.planning import make_plan
    from specks.training.request import TrainingRequest

    # Only the unfinished part is bright, so every bright pixel of a batch must be ignored.
    pixels = np.full((400, 900), 255, np.uint8)
    pixels[97:263, 297:463] = 10
    whole = sample(
        [[320, 120, 340, 140], [400, 200, 420, 220]],
        [0, 1],
        (900, 400),
        str(write(tmp_path / "a.png", pixels)),
    )
    part = regions.partly_done(whole, np.array([[300.0, 100, 460, 260]]))
    plan, pool = make_plan(
        TrainingRequest(model, recipe=recipe, recipe_options=options | {"batch": 8}, epochs=1),
        NAMES,
        [part],
    )
    sampler = plan.recipe.sampler(plan, pool)
    warp = sampler.warp
    shown = []
    sampler.warp = lambda *arguments: shown.append(warp(*arguments)) or shown[-1]
    for step in range(2000, 2012):
        shown.clear()
        targets = sampler.batch(step, 0.5).targets
        for image, crop in enumerate(shown):
            ignored = targets.xyxy[(targets.image == image) & targets.ignored].numpy().round()
            assert not (crop == 255)[~painted(ignored, *crop.shape[1::-1])].any()
        assert not targets.ignored.all()
