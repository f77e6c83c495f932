import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from support import free_port, interrupt, scene, write, write_set

import specks
from specks.training.storage import Checkpoint, load, load_weights

SMALL = {"batch": 8}


def weights(run):
    return {name: tensor.tolist() for name, tensor in load_weights(run)[1].items()}


def map50(run, data):
    return specks.evaluate(run, data).overall["map50"]


def test_a_run_learns_and_leaves_three_files(shapes, tmp_path):
    run = specks.train(shapes, tmp_path, epochs=60)
    names = sorted(path.name for path in run.path.iterdir())
    assert names == ["model.onnx", "report.html", "weights.safetensors"]
    assert map50(run, shapes) > 0.97


@pytest.mark.parametrize(
    "settings",
    [
        {"recipe_options": SMALL},
        {"model": "pbesw", "recipe": "pbesw", "recipe_options": {"size": 64, "batch": 10}},
    ],
    ids=["speck", "pbesw"],
)
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(shapes, tmp_path, monkeypatch, settings):
    settings = settings | {"epochs": 2, "seed": 5, "device": "cpu"}
    unbroken = specks.train(shapes, tmp_path / "a", **settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, 5)
        specks.train(shapes, tmp_path / "b", **settings)
    with pytest.raises(specks.SpecksError, match="--resume"):
        specks.train(shapes, tmp_path / "b", **settings)
    with pytest.raises(specks.SpecksError, match="began with seed 5"):
        specks.train(shapes, tmp_path / "b", seed=6, resume=True)
    resumed = specks.train(shapes, tmp_path / "b", resume=True, device="cpu")
    assert resumed.model.read_bytes() == unbroken.model.read_bytes()


def test_a_nan_stops_the_run_and_the_last_good_checkpoint_stays(shapes, tmp_path, monkeypatch):
    interrupt(monkeypatch, 4, lambda learner: next(learner.model.parameters()).data.fill_(np.nan))
    with pytest.raises(specks.SpecksError, match="diverged at step 4"):
        specks.train(shapes, tmp_path, epochs=9)
    record, tensors = load(tmp_path / "checkpoint.safetensors", Checkpoint)
    assert record.state.step == 4
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_a_run_is_never_overwritten_unasked(run, shapes):
    before = run.model.read_bytes()
    with pytest.raises(specks.SpecksError, match="--overwrite"):
        specks.train(shapes, run, epochs=1)
    specks.train(shapes, run, resume=True)
    assert run.model.read_bytes() == before


def test_fine_tuning_keeps_what_was_learned_by_class_name(run, tmp_path):
    def renumbered(seed):
        pixels, xyxy, class_id = scene(700 + seed)
        return pixels, xyxy, 2 - class_id

    data = write_set(
        tmp_path / "data", {"train": 8, "val": 4}, renumbered, ("new", "square", "disc")
    )
    assert map50(specks.train(data, tmp_path / "tuned", epochs=2, start_from=run), data) > 0.9


def test_training_stops_when_it_no_longer_gains(run, shapes, tmp_path, caplog):
    caplog.set_level("INFO", "specks")
    frozen = SMALL | {"learning_rate": 1e-9, "patience": 1}
    specks.train(shapes, tmp_path, epochs=16, start_from=run, recipe_options=frozen)
    assert "stopping early" in caplog.text


def test_mostly_empty_twelve_bit_frames_train_with_no_split_and_no_network(tmp_path, monkeypatch):
    def make(seed):
        pixels, xyxy, class_id = scene(seed, count=4 * (seed % 10 == 0))
        return pixels.astype(np.uint16) * 16, xyxy, 0 * class_id

    monkeypatch.setattr(socket, "socket", None)
    data = write_set(tmp_path / "data", {"train": 120}, make, ("thing",))
    detector = specks.Detector.load(specks.train(data, tmp_path / "run", epochs=200, gamma=2.2))
    how = detector.card.preparation
    assert (how.intensity_range, how.gamma) == ((0, 4095), 2.2)
    assert [len(detector(make(seed)[0])) for seed in (1000, 1001)] == [4, 0]
    assert len(detector(scene(1000)[0])) == 4  # 8-bit frames are brought to its range


def test_objects_that_fill_half_the_frame_are_learned(tmp_path):
    def make(seed):
        pixels, xyxy, class_id = scene(seed, 180, 180, count=1, radii=(50, 80))
        return pixels, xyxy, class_id

    data = write_set(tmp_path / "data", {"train": 30, "val": 10}, make)
    assert map50(specks.train(data, tmp_path / "run", epochs=60), data) > 0.9


def test_a_single_image_trains_and_the_report_says_what_was_scored(tmp_path):
    run = specks.train(write_set(tmp_path / "data", {"train": 1}), tmp_path / "run", epochs=2)
    assert "TRAINED on 1" in run.report.read_text("utf-8")


def test_errors_in_the_data_stop_training_before_it_starts(shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    write(data / "labels/train/s1.txt", "7 0.5 0.5 0.1 0.1")
    with pytest.raises(specks.SpecksError, match=r"s1\.txt:1: unknown class 7"):
        specks.train(data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_two_processes_train_together(shapes, tmp_path):
    port = free_port()
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    train = ["-m", "specks", "train", shapes, "--out", tmp_path, "--epochs=60", "--device=cpu"]
    subprocess.run(
        [sys.executable, *torchrun, f"--master-port={port}", *train], check=True, timeout=300
    )
    assert "2 processes" in (tmp_path / "report.html").read_text("utf-8")
    assert map50(tmp_path, shapes) > 0.9
