import shutil
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from support import free_port, interrupt, scene, write, write_set

import specks
from specks.training.storage import Checkpoint, load, load_model

SMALL = {"batch": 8}
FORGET = {"forget": True}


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
    tuned = specks.train(data, tmp_path / "tuned", epochs=2, start_from=run, recipe_options=FORGET)
    assert map50(tuned, data) > 0.9


def test_training_stops_when_it_no_longer_gains(run, shapes, tmp_path, caplog):
    caplog.set_level("INFO", "specks")
    frozen = SMALL | FORGET | {"learning_rate": 1e-9, "patience": 1}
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


def test_progress_is_reported_and_a_cancelled_run_resumes_exactly(shapes, tmp_path):
    settings = {"epochs": 3, "recipe_options": SMALL | {"patience": 99}}
    seen, cancel = [], threading.Event()
    unbroken = specks.train(shapes, tmp_path / "a", on_progress=seen.append, **settings)
    assert [own.step for own in seen] == list(range(1, len(seen) + 1))
    assert (seen[-1].share, seen[-1].epoch) == (1, 3) and seen[-1].map50 is not None

    def stop_at_five(progress):
        if progress.step == 5:
            cancel.set()

    with pytest.raises(specks.TrainingCancelled, match="step 6"):
        specks.train(shapes, tmp_path / "b", on_progress=stop_at_five, cancel=cancel, **settings)
    resumed = specks.train(shapes, tmp_path / "b", resume=True)
    assert resumed.model.read_bytes() == unbroken.model.read_bytes()


@pytest.mark.parametrize("images", [2, 4])
def test_too_few_validation_labels_choose_nothing(run, tmp_path, caplog, images):
    def make(seed):  # Two images have objects enough, and four have too few.
        return scene(seed, count=12 if images == 2 else 4)

    data, seen = write_set(tmp_path / "data", {"train": 8, "val": images}, make), []
    frozen = SMALL | FORGET | {"learning_rate": 1e-9, "patience": 1}
    new = specks.train(
        data,
        tmp_path / "run",
        epochs=8,
        start_from=run,
        recipe_options=frozen,
        on_progress=seen.append,
    )
    assert seen[-1].epoch == 8
    assert specks.Detector.load(new).card.thresholds == (0.4, 0.4)
    assert "too few held-out" in caplog.text and "too few held-out" in new.report.read_text("utf-8")


def test_a_float16_overflow_skips_its_step_and_the_scale_is_resumed(shapes, tmp_path, monkeypatch):
    def overflow_once(learner):
        def overflow(layer, inputs, output):
            hook.remove()
            return output * torch.inf

        layers = (own for own in learner.model.modules() if isinstance(own, torch.nn.Conv2d))
        hook = next(layers).register_forward_hook(overflow)

    def stop_after_eight(progress):
        if progress.step >= 8:
            cancel.set()

    monkeypatch.setattr("specks.training.engine.learner._step_dtype", lambda *_: torch.float16)
    interrupt(monkeypatch, 6, overflow_once)
    data = write_set(tmp_path / "data", {"train": 12, "val": 1})
    settings, cancel, seen = (
        {"epochs": 6, "recipe_options": {"batch": 4, "crop": 64}},
        threading.Event(),
        [],
    )
    unbroken = specks.train(data, tmp_path / "a", on_progress=seen.append, **settings)
    assert 7 not in [own.step for own in seen] and seen[-1].step > 10
    with pytest.raises(specks.TrainingCancelled):
        specks.train(data, tmp_path / "b", on_progress=stop_after_eight, cancel=cancel, **settings)
    assert load(tmp_path / "b/checkpoint.safetensors", Checkpoint)[1]["scaler/scale"] < 2**16
    resumed = specks.train(data, tmp_path / "b", resume=True)
    assert resumed.model.read_bytes() == unbroken.model.read_bytes()


def test_pretrained_weights_stay_near_what_they_were(tmp_path, monkeypatch):
    fetched = {}

    def fetch(network):
        fetched.update({k: w.detach().clone() for k, w in network.backbone.named_parameters()})

    monkeypatch.setattr("specks.networks.yolo.Yolo.fetch_pretrained", fetch)
    data = write_set(tmp_path / "data", {"train": 4, "val": 1})
    settings = {"options": {"imagenet": True}, "recipe_options": {"batch": 2, "crop": 64}}
    run = specks.train(data, tmp_path / "run", model="mbsim", epochs=3, **settings)
    trained = dict(load_model(run).network.backbone.named_parameters())
    moved = [(trained[k] - w).norm() / w.norm() for k, w in fetched.items() if w.ndim == 4]
    assert 0 < max(moved) < 0.03
