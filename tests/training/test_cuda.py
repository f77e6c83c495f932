"""Training on a GPU. These tests are skipped where there is none."""

import threading

import numpy as np
import pytest
import torch
from support import scene, write_set

import specks
from specks.datasets.load import load_dataset
from specks.training.catalogue import named_models
from specks.training.engine.distributed import DistributedContext
from specks.training.engine.learner import Learner
from specks.training.model import Model
from specks.training.planning import make_plan
from specks.training.request import TrainingRequest
from specks.training.storage import Checkpoint, load

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
FRAMES = {"model": "pbesw", "recipe": "pbesw", "recipe_options": {"size": 128, "batch": 8}}


def map50(run, data):
    return specks.evaluate(run, data).overall["map50"]


def learner_on(device, data, **settings):
    dataset = load_dataset(data)
    plan, pool = make_plan(TrainingRequest(**settings), dataset.class_names, dataset.samples)
    torch.manual_seed(0)
    return Learner(Model(plan.spec), plan, pool, DistributedContext(torch.device(device)))


@pytest.mark.parametrize("model", named_models())
def test_every_model_learns_and_its_export_runs_on_a_cpu(shapes, tmp_path, monkeypatch, model):
    monkeypatch.setattr(
        "specks.networks.pretrained.PretrainedSpeck.fetch_pretrained", lambda _: None
    )
    run = specks.train(shapes, tmp_path, model=model, epochs=60, device="cuda")
    assert "on cuda" in run.report.read_text("utf-8")
    assert map50(run, shapes) > 0.9


@pytest.mark.parametrize("settings", [{"recipe_options": {"batch": 8}}, FRAMES])
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(shapes, tmp_path, settings):
    def stop(progress):
        if progress.step == 14:
            cancel.set()

    settings, cancel = settings | {"epochs": 6, "device": "cuda"}, threading.Event()
    unbroken = specks.train(shapes, tmp_path / "a", **settings)
    for name in ("cuda", "cpu"):
        cancel.clear()
        with pytest.raises(specks.TrainingCancelled):
            specks.train(shapes, tmp_path / name, on_progress=stop, cancel=cancel, **settings)
        assert specks.train(shapes, tmp_path / name, resume=True, device=name).model.exists()
    assert (tmp_path / "cuda/model.onnx").read_bytes() == unbroken.model.read_bytes()


@pytest.mark.parametrize("settings", [{}, FRAMES])
def test_steps_in_float32_give_the_losses_that_a_cpu_gives(shapes, monkeypatch, settings):
    monkeypatch.setattr("specks.training.engine.learner._step_dtype", lambda *_: None)
    cpu, gpu = (learner_on(device, shapes, **settings) for device in ("cpu", "cuda:0"))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected, found = ([own.step(step, 0) for step in range(3)] for own in (cpu, gpu))
    assert found[0] is None and found[1:] == pytest.approx(expected[:2], rel=0.02)


def test_a_step_on_whole_frames_never_waits_for_its_own_results(shapes):
    learner = learner_on("cuda:0", shapes, **FRAMES)
    learner.step(0, 0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert learner.step(1, 0) > 0
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_deep_frames_train_in_float16(tmp_path):
    def make(seed):
        pixels, xyxy, class_id = scene(seed)
        return pixels.astype(np.uint16) * 16, xyxy, class_id

    data, cancel = write_set(tmp_path / "data", {"train": 40, "val": 8}, make), threading.Event()
    cancel.set()
    with pytest.raises(specks.TrainingCancelled):
        specks.train(data, tmp_path / "run", epochs=60, device="cuda", cancel=cancel)
    assert "scaler/scale" in load(tmp_path / "run/checkpoint.safetensors", Checkpoint)[1]
    assert map50(specks.train(data, tmp_path / "run", resume=True, device="cuda"), data) > 0.9


def test_fine_tuning_rehearses_the_classes_that_new_images_lack(run, shapes, tmp_path):
    def discs(seed):
        return next(own for n in range(99) if not (own := scene(99 * seed + n, count=2))[2].any())

    data = write_set(tmp_path / "data", {"train": 20, "val": 4}, discs)
    tuned = specks.train(data, tmp_path / "run", start_from=run, epochs=20, device="cuda")
    assert map50(tuned, shapes) > 0.9


@pytest.mark.parametrize("model", ["yolov8n", "mbsim"])
@pytest.mark.parametrize("recipe", ["fast", "yolov8"])
def test_objects_beyond_the_reach_of_yolo_heads_are_found_whole(tmp_path, model, recipe):
    def make(seed):
        return scene(seed, 1600, 1600, count=1, radii=(550, 750))

    data = write_set(tmp_path / "data", {"train": 16, "val": 6}, make)
    frames = {
        "size": 1600,
        "batch": 2,
        "optimizer": "muon",
        "validations": 1,
        "mosaic": 0,
        "zoom": 0.2,
    }
    options = {} if recipe == "fast" else frames | {"warmup_bias_rate": 0}
    settings = {"model": model, "recipe": recipe, "recipe_options": options}
    run = specks.train(data, tmp_path / "run", epochs=60, device="cuda", **settings)
    assert map50(run, data) > 0.9


def test_a_nan_stops_the_run(shapes, tmp_path):
    with pytest.raises(specks.SpecksError, match="diverged"):
        specks.train(
            shapes, tmp_path, epochs=30, device="cuda", recipe_options={"learning_rate": 1e30}
        )
