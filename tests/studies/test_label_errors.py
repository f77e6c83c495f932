import json

import numpy as np
from support import found, sample, scene, specks, write, write_set

from specks.evaluation.scores import Evaluation
from specks.studies.label_errors import suspects


def test_planted_errors_are_listed_with_crops_and_sound_labels_are_not(run, tmp_path):
    planted = {}

    def spoiled(seed):
        pixels, xyxy, class_id = scene(500 + seed)
        if seed == 1:
            planted["unlabelled"] = xyxy[0]
            return pixels, xyxy[1:], class_id[1:]
        if seed == 2:
            planted["wrong class"], class_id[0] = xyxy[0], 1 - class_id[0]
        if seed == 3:
            planted["wrong box"] = xyxy[0].copy()
            xyxy[0] += 0.28 * (xyxy[0, 2] - xyxy[0, 0])
        if seed == 4:
            planted["nothing there"] = xyxy[0]
            pixels = scene(500 + seed, count=0)[0]
            return pixels, xyxy[:1], class_id[:1]
        return pixels, xyxy, class_id

    data = write_set(tmp_path / "data", {"train": 12}, spoiled)
    printed = specks("data", "check", data, "--model", run.path, "--json", "--out", tmp_path / "r")
    result = json.loads(printed.stdout)
    assert [one["kind"] for one in result["suspects"]] == list(planted)
    assert np.allclose(
        [one["xyxy"] for one in result["suspects"]], list(planted.values()), atol=2.5
    )
    assert sum("has no label" in problem["message"] for problem in result["problems"]) == 1
    assert (tmp_path / "r/report.html").read_text("utf-8").count("<figure>") == 4

    write(data / "images/train/s9.png", (data / "images/train/s9.png").read_bytes()[:200])
    result = json.loads(specks("data", "check", data, "--model", run.path, "--json", code=1).stdout)
    assert len(result["suspects"]) == 4


def test_an_unlabelled_neighbour_counts_but_a_second_box_on_an_object_does_not():
    labelled, touching, again = [0, 0, 40, 40], [25, 0, 65, 40], [5, 5, 25, 25]
    findings = [found([labelled, touching, again], [0.9, 0.8, 0.7], [0, 0, 0])]
    (only,) = suspects(Evaluation([sample([labelled])], findings, (0.5, 0.5), "all"))
    assert (only.kind, only.xyxy.tolist()) == ("unlabelled", touching)


def test_a_model_that_does_not_know_a_class_contradicts_none_of_its_labels():
    evaluation = Evaluation([sample([[0, 0, 9, 9]])], [found([], [], [])], (0.5, 0.5), "all")
    assert suspects(evaluation) == []
