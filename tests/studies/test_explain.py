import json

import numpy as np
import pytest
from PIL import Image
from support import scene, specks, write

from specks import Detector, boxes, train
from specks.evaluation.stops import surest_on
from specks.sources.frame import Frame
from specks.studies.explain import explain


def cost_of_hiding(detector, pixels, found, centre):
    (x1, y1), (x2, y2) = (np.maximum(centre + shift, 0).astype(int) for shift in (-5, 6))
    hidden = pixels.copy()
    hidden[y1:y2, x1:x2] = 100
    after = detector(hidden, min_confidence=0.01)
    after = after[after.class_id == found.class_id[0]]
    return found.confidence[0] - surest_on(found.xyxy, after, 0.3)[0][0]


@pytest.mark.parametrize("name", ["speck", "mbsim"])  # mbsim must be explained on whole tiles
def test_hiding_the_hottest_region_costs_more_than_a_random_one(name, detector, shapes, tmp_path):
    if name != "speck":
        quick = {"batch": 8, "crop": 64}
        detector = Detector.load(
            train(shapes, tmp_path, model=name, epochs=10, recipe_options=quick)
        )
    rng, hottest, random = np.random.default_rng(0), [], []
    for seed in range(900, 908):  # on any one object, a model may shrug the patch off
        pixels = scene(seed, 64, 64, count=1)[0]
        found = detector(pixels, min_confidence=0.01)[0]
        heat = explain(detector, Frame(pixels, ""), found).heat
        peak = np.argwhere(heat == heat.max()).mean(0)[::-1]
        hottest.append(cost_of_hiding(detector, pixels, found, peak))
        # Random places near the object, which is harder to beat than anywhere in the frame.
        near = boxes.centres(found.xyxy) + boxes.sides(found.xyxy) * rng.uniform(-1, 1, (8, 2))
        random += [cost_of_hiding(detector, pixels, found, centre) for centre in near]
    assert np.mean(hottest) > max(np.mean(random), 0)


def test_a_class_heats_its_own_objects_only_in_a_large_frame(detector):
    pixels, xyxy, class_id = scene(7, 1500, 1100, count=8)
    found = detector(pixels)
    heat = explain(detector, Frame(pixels, ""), found[found.class_id == 1]).heat
    on_objects = [heat[y1:y2, x1:x2].max() for x1, y1, x2, y2 in xyxy.astype(int)]
    assert ((np.array(on_objects) > 0.005) == (class_id == 1)).all()


def test_the_command_draws_the_frame_and_overwrites_nothing(run, tmp_path):
    image, out = write(tmp_path / "a.png", scene(5)[0]), tmp_path / "heat.png"
    printed = specks("explain", run.path, image, "--out", out, "--detection", 1, "--json").stdout
    (explained,) = json.loads(printed)["detections"]
    assert explained["xyxy"] == Detector.load(run)(image).to_records()[1]["xyxy"]
    assert Image.open(out).size == (128, 96)
    assert "exists" in specks("explain", run.path, image, "--out", image, code=1).stderr
    empty = write(tmp_path / "b.png", scene(5, count=0)[0])
    assert (
        "no detection"
        in specks("explain", run.path, empty, "--out", tmp_path / "c.png", code=1).stderr
    )
