import shutil

import numpy as np
import pytest
from support import STORED, found, interrupt, sample, scene, write, write_set

import specks
from specks.studies.cost import untrained_model
from specks.training.architectures.yolo import MODELS
from specks.training.data.teaching import certainty, taught
from specks.training.planning import choose_architecture
from specks.training.request import TrainingRequest
from specks.training.storage import load_model


def parameters(run):
    return sum(weights.numel() for weights in load_model(run).parameters())


def test_a_pruned_model_is_smaller_resumes_and_can_be_tuned_again(shapes, tmp_path, monkeypatch):
    run = STORED / "1/run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, 3)
        specks.train(shapes, tmp_path / "a", start_from=run, prune=0.5, epochs=50)
    pruned = specks.train(shapes, tmp_path / "a", resume=True)
    assert parameters(pruned) < 0.3 * parameters(run)
    assert specks.evaluate(pruned, shapes).overall["map50"] > 0.9
    more = write_set(tmp_path / "data", {"train": 4, "val": 2}, names=("disc", "square", "new"))
    again = specks.train(more, tmp_path / "b", start_from=pruned, epochs=1)
    assert parameters(again) - parameters(pruned) == 17  # one more class, on 16 channels


def test_only_speck_is_pruned():
    earlier = untrained_model("mbsim", MODELS["mbsim"], classes=1, channels=1, size_wh=(64, 64))
    with pytest.raises(specks.SpecksError, match="to shrink mbsim, give it as --teacher"):
        choose_architecture(TrainingRequest(prune=0.5, start_from="run"), earlier.spec)


def test_a_student_learns_from_unlabelled_frames(shapes, tmp_path):
    run = STORED / "1/run"
    data = write_set(
        tmp_path / "data", {"train": 3, "val": 4}, lambda seed: scene(300 + seed, count=1)
    )
    frames = shutil.copytree(shapes / "images/train", tmp_path / "frames")
    write(frames / "leak.png", (data / "images/val/s4.png").read_bytes())
    student = specks.train(data, tmp_path / "run", teacher=run, unlabelled=frames, epochs=80)
    assert specks.evaluate(student, shapes).overall["map50"] > 0.95
    assert not specks.evaluate(student, data).trained_on
    assert len(specks.evaluate(student, shapes, split="train").trained_on) == 40


def test_a_teacher_must_know_every_class(run, tmp_path):
    data = write_set(tmp_path / "data", {"train": 4}, names=("disc", "star"))
    with pytest.raises(specks.SpecksError, match="cannot teach star"):
        specks.train(data, tmp_path / "run", teacher=run)


def test_labels_and_teacher_count_half_each():
    assert certainty(np.array([0.3, 0.6]), np.array([0.3, 0.6])) == pytest.approx(0.5, abs=1e-3)
    labels = sample([[0, 0, 10, 10], [50, 50, 60, 60]])
    findings = found([[2, 0, 12, 10], [0, 0, 9, 9], [80, 80, 90, 90]], [0.9] * 3, [0, 1, 1])
    soft = taught(labels, findings, np.array([0.8, 0.8, 0.6]), is_labelled=True)
    assert soft.xyxy.tolist() == [[1, 0, 11, 10], [50, 50, 60, 60], [80, 80, 90, 90]]
    assert soft.certainty == pytest.approx([0.9, 0.5, 0.3])
