import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import NAMES, found, sample, scene, write, write_set

import specks
from specks.boxes import to_xywh
from specks.datasets.coco import to_json
from specks.datasets.load import load_dataset
from specks.evaluation.scores import Evaluation


def noisy(seed, images, most):
    rng, samples, findings = np.random.default_rng(seed), [], []
    for index in range(images):
        count = rng.integers(1, most) * (index != 1)
        low = rng.uniform(0, 800, (count, 2))
        xyxy, class_id = (
            np.c_[low, low + rng.uniform(8, 150, (count, 1))],
            rng.integers(2, size=count),
        )
        samples.append(sample(xyxy, class_id, crowd=(0,) if count > 5 else ()))
        rows = rng.integers(count or 1, size=2 * count)
        guess = xyxy[rows] + rng.uniform(-3.5, 3.5, (len(rows), 4))
        wrong = rng.random(len(rows)) < 0.2
        findings.append(
            found(guess, np.sort(rng.uniform(0.01, 1, len(rows)))[::-1], class_id[rows] ^ wrong)
        )
    return samples, findings


def pycocotools(samples, findings):
    truth = COCO()
    truth.dataset = to_json(NAMES, samples)
    truth.createIndex()
    results = [
        {"image_id": image, "category_id": int(c) + 1, "bbox": box.tolist(), "score": score}
        for image, f in enumerate(findings, 1)
        for box, score, c in zip(to_xywh(f.xyxy), f.confidence, f.class_id, strict=True)
    ]
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.params.maxDets = [10**6]
    scoring.evaluate()
    scoring.accumulate()
    return scoring.eval["precision"][..., 0], scoring.eval["recall"][..., 0]


def mean(values):
    return pytest.approx(values[values >= 0].mean(), abs=1e-9) if (values >= 0).any() else None


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([4, 30, 250]))
def test_scores_equal_pycocotools_with_its_cap_lifted(seed, most):
    samples, findings = noisy(seed, 4, most)
    ours, (precision, recall) = (
        Evaluation(samples, findings, (0, 0), "all"),
        pycocotools(samples, findings),
    )
    assert ours.overall["map50"] == mean(precision[0, :, :, 0])
    assert ours.overall["map50_95"] == mean(precision[..., 0])
    for index, size in enumerate(("small", "medium", "large"), 1):
        assert ours.by_size[size]["map50_95"] == mean(precision[..., index])
    for name, row in ours.by_class.items():
        if row["objects"]:
            assert row["map50"] == mean(precision[0, :, NAMES.index(name), 0])
            assert row["recall"] == pytest.approx(recall[0, NAMES.index(name), 0])


def test_counts_and_confusion_of_a_worked_case():
    a, b, c, d = ([x, 0, x + 10, 10] for x in (0, 20, 40, 60))
    findings = found([a, a, b, d, c], [0.9, 0.8, 0.7, 0.6, 0.3], [0, 0, 1, 1, 1])
    evaluation = Evaluation([sample([a, b, c], [0, 0, 1])], [findings], (0.5, 0.5), "all")
    scores = [evaluation.overall[key] for key in ("precision", "recall", "f1")]
    assert scores == pytest.approx([1 / 4, 1 / 3, 2 / 7])
    assert evaluation.confusion.tolist() == [[1, 1, 0], [0, 0, 1], [1, 1, 0]]


def test_no_findings_score_zero_and_no_objects_have_no_map():
    nothing, box = found([], [], []), [[0, 0, 9, 9]]
    assert Evaluation([sample(box)], [nothing], (0.5, 0.5), "all").summary()["map50"] == 0
    clean = Evaluation([sample([])], [found(box, [0.9], [0])], (0.5, 0.5), "all").summary()
    assert (clean["map50"], clean["false_alarms"]) == (None, 1)


def test_images_that_the_model_met_are_never_passed_off_as_unseen(run, shapes, tmp_path):
    test, val, everything = (
        specks.evaluate(run, shapes, split=s).summary() for s in (None, "val", "all")
    )
    assert (test["split"], test["trained_on"], test["tuned_on"]) == ("test", 0, 0)
    assert (val["trained_on"], val["tuned_on"]) == (0, 8)
    assert (everything["trained_on"], everything["unseen"]["images"]) == (40, 8)
    assert "TRAINED on 3" in specks.evaluate(run, write_set(tmp_path, {"test": 3})).provenance


def test_classes_are_matched_by_name(run, tmp_path):
    def swapped(seed):
        pixels, xyxy, class_id = scene(500 + seed)
        return pixels, xyxy, 1 - class_id

    write_set(tmp_path, {"test": 6}, swapped, ("Square", "disc"))
    assert specks.evaluate(run, tmp_path).overall["map50"] > 0.9


def test_another_detectors_results_are_scored(shapes, tmp_path):
    results = [
        {"image_id": s.name, "category_id": int(c), "bbox": box.tolist(), "score": 0.9}
        for s in load_dataset(shapes).split("test")[:4]
        for box, c in zip(to_xywh(s.xyxy), s.class_id, strict=True)
    ]
    scores = specks.evaluate(write(tmp_path / "r.json", json.dumps(results)), shapes).overall
    assert (scores["precision"], scores["recall"]) == (1, 0.5)
    with pytest.raises(specks.SpecksError, match="another split"):
        specks.evaluate(tmp_path / "r.json", shapes, split="val")
