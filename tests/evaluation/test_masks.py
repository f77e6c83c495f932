import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as reference
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import NAMES, found, sample, write

from specks.datasets import coco
from specks.datasets.dataset import Dataset
from specks.datasets.shapes import Mask, Polygons
from specks.errors import FileError
from specks.evaluation.evaluate import score_results
from specks.evaluation.scores import Evaluation

SIZE = 200, 150


def blob(rng):
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    radii = rng.uniform(0.5, 1, (12, 1)) * rng.uniform(3, 25, 2)
    return rng.uniform(0, SIZE) + radii * np.c_[np.cos(angles), np.sin(angles)]


def noisy(seed, most):
    """Half of the labels are masks. Some cross the frame's edge, and one image has none."""
    rng, samples, findings = np.random.default_rng(seed), [], []
    for count in (most, 0, 3):
        corners, class_id = [blob(rng) for _ in range(count)], rng.integers(2, size=count)
        shapes = [Polygons.of(own.round(3)) for own in corners]
        shapes[::2] = [Mask.of(shape.draw(*SIZE)) for shape in shapes[::2]]
        more = {"shapes": tuple(shapes), "crowd": (0,) * (count > 5)}
        samples.append(sample([shape.bounds for shape in shapes], class_id, SIZE, **more))
        rows = rng.integers(count or 1, size=2 * count)
        outlines = [(corners[row] + rng.normal(0, 1, (12, 2))).clip(0, SIZE) for row in rows]
        xyxy = [Polygons.of(outline).bounds for outline in outlines]
        confidence = np.sort(rng.uniform(0.02, 1, len(rows)))[::-1]
        own = found(xyxy, confidence, class_id[rows] ^ (rng.random(len(rows)) < 0.2))
        findings.append(replace(own, outlines=outlines))
    return samples, findings


def results_of(findings):
    """The records that `detect --json` prints, as pycocotools's own masks."""
    return [
        {
            "image_id": image,
            "category_id": NAMES.index(record["label"]) + 1,
            "score": record["confidence"],
            "segmentation": encoded(np.ravel(record["outline"]).tolist()),
        }
        for image, own in enumerate(findings, 1)
        for record in own.to_records()
    ]


def encoded(polygon):
    (runs,) = reference.frPyObjects([polygon], *SIZE[::-1])
    return runs | {"counts": runs["counts"].decode()}


def pycocotools(folder, samples, results):
    coco.write(folder, NAMES, samples)
    truth = COCO(folder / "annotations/instances_default.json")
    scoring = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), "segm")
    scoring.params.maxDets = [10**6]
    scoring.evaluate()
    scoring.accumulate()
    return scoring.eval["precision"][..., 0, 0]


def mean(values):
    return pytest.approx(values[values >= 0].mean(), abs=1e-9)


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([8, 120]))
def test_mask_ap_equals_pycocotools(tmp_path_factory, seed, most):
    samples, findings = noisy(seed, most)
    precision = pycocotools(tmp_path_factory.mktemp("coco"), samples, results_of(findings))
    ours = Evaluation(samples, findings, (0, 0), "all")
    assert ours.overall["mask_map50"] == mean(precision[0])
    assert ours.overall["mask_map50_95"] == mean(precision)
    for name, row in ours.by_class.items():
        if row["objects"]:
            assert row["mask_map50_95"] == mean(precision[..., NAMES.index(name)])


def as_coco_set(samples):
    numbered = [replace(own, coco_id=number) for number, own in enumerate(samples, 1)]
    return Dataset(Path("set"), "coco", NAMES, numbered, coco_categories={1: 0, 2: 1})


def test_the_masks_of_a_results_file_are_scored_as_by_pycocotools(tmp_path):
    samples, findings = noisy(1, 40)
    results = results_of(findings)
    results[0]["segmentation"] = encoded([0] * 6)
    file = write(tmp_path / "results.json", json.dumps(results))
    ours = score_results(file, as_coco_set(samples)).overall
    assert ours["mask_map50_95"] == mean(pycocotools(tmp_path, samples, results))


@pytest.mark.parametrize("place", [{}, {"segmentation": "x"}, {"segmentation": [[1, 2, 3]]}])
def test_a_result_with_no_place_is_named(tmp_path, place):
    result = {"image_id": 1, "category_id": 1, "score": 0.5} | place
    with pytest.raises(FileError, match="result 0 has"):
        score_results(write(tmp_path / "r.json", json.dumps([result])), as_coco_set(noisy(1, 3)[0]))


def test_a_plain_box_is_left_out_of_mask_ap_and_boxes_alone_have_none():
    shapes = Polygons.ellipse(20, 20, 10, 10), None
    labelled = sample([[10, 10, 30, 30], [50, 10, 70, 30]], shapes=shapes)
    boxes = found(labelled.xyxy[::-1], [0.9, 0.8], [0, 0])
    outlined = replace(
        boxes, outlines=[Polygons.ellipse(x, 20, 10, 10).outline() for x in (60, 20)]
    )

    def scores(labels, findings):
        return Evaluation([labels], [findings], (0.5, 0.5), "all").overall

    assert scores(labelled, outlined)["mask_map50_95"] == pytest.approx(1)
    assert "mask_map50" not in scores(labelled, boxes)
    assert "mask_map50" not in scores(replace(labelled, shapes=()), outlined)
