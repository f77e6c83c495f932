import json
import shutil
import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from support import interrupt, write, write_set

import specks
from specks.training.storage import load_model

MEAN, STD = [0.1, 0.5, 0.9], [0.2, 0.3, 0.4]
SMALL = {"batch": 4, "crop": 64, "rehearsal": {"probes_per_class": 2, "inversion_steps": 2}}
QUICK = {"epochs": 1, "recipe_options": SMALL | {"validations": 1}}


def write_timm(folder, name="test_resnet"):
    """A tiny timm model with random weights, stored as the hub stores the real ones."""
    config = {"architecture": name, "pretrained_cfg": {"mean": MEAN, "std": STD}}
    write(folder / "config.json", json.dumps(config))
    torch.manual_seed(0)
    save_file(timm.create_model(name).state_dict(), folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("data"), {"train": 12, "val": 2})


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return write_timm(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="module")
def trained(data, backbone, tmp_path_factory):
    return specks.train(data, tmp_path_factory.mktemp("run"), pretrained=backbone, **QUICK)


def test_the_backbone_gets_its_own_normalisation(trained):
    model, seen = load_model(trained), []
    model.network.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    pixels = torch.randint(256, (1, 32, 32, 1), dtype=torch.uint8)
    model(pixels, 255), model(pixels / 255)
    expected = (pixels / 255 - torch.tensor(MEAN)) / torch.tensor(STD)
    assert all(torch.allclose(own.permute(0, 2, 3, 1), expected, atol=1e-4) for own in seen)


def test_its_weights_stay_near_what_they_were(trained, backbone):
    before = load_file(backbone / "model.safetensors")
    after = load_model(trained).network.backbone.model.named_parameters()
    moved = [(w - before[name]).norm() / before[name].norm() for name, w in after if w.ndim == 4]
    assert 0 < max(moved) < 0.05


def test_a_run_resumes_and_is_fine_tuned_without_the_folder(data, tmp_path, monkeypatch):
    folder = write_timm(tmp_path / "backbone", "test_efficientnet")  # It pools over its input.
    unbroken = specks.train(data, tmp_path / "a", pretrained=folder, **QUICK)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, 3)
        specks.train(data, tmp_path / "b", pretrained=folder, **QUICK)
    shutil.rmtree(folder)
    with pytest.raises(specks.SpecksError, match="other model options"):
        specks.train(data, tmp_path / "b", pretrained="resnet18", resume=True)
    resumed = specks.train(data, tmp_path / "b", pretrained=folder, resume=True)
    assert resumed.model.read_bytes() == unbroken.model.read_bytes()
    tuned = load_model(specks.train(data, tmp_path / "c", start_from=resumed, **QUICK))
    assert tuned.network.std.flatten().tolist() == pytest.approx(STD)
    assert tuned.tiling().exact


def test_the_model_file_runs_without_pytorch(trained, data):
    script = "import sys; sys.modules['torch'] = None; from specks.cli import main; main()"
    arguments = ["detect", trained.path, data / "images/val", "--json"]
    output = subprocess.check_output([sys.executable, "-c", script, *arguments])
    assert len(output.splitlines()) == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("resnet18.nothing", "neither a folder nor the name"),
        ("test_vit", "cannot serve .* strides 8 and 16"),
        ("mobilevit_xxs", "cannot serve .* every size"),
    ],
)
def test_a_backbone_that_cannot_serve_is_refused_before_training(data, tmp_path, name, cause):
    with pytest.raises(specks.SpecksError, match=cause):
        specks.train(data, tmp_path / "run", pretrained=name)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("file", "content"),
    [("config.json", "<html>"), ("config.json", "[]"), ("model.safetensors", "version https:")],
)
def test_a_wrong_folder_is_named(data, tmp_path, file, content):
    write(write_timm(tmp_path / "wrong") / file, content)
    with pytest.raises(specks.SpecksError, match="wrong"):
        specks.train(data, tmp_path / "run", pretrained=tmp_path / "wrong")


def test_fetching_is_announced(data, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    caplog.set_level("INFO", "specks")
    with pytest.raises(specks.SpecksError, match="weights of test_resnet from Hugging Face"):
        specks.train(data, tmp_path / "run", pretrained="test_resnet")
    assert "fetching timm/test_resnet from Hugging Face" in caplog.text
