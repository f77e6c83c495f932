"""A run folder has one owner, never mixes two runs, and survives a kill at any moment."""

import os
import shutil

import pytest
from support import scene, write, write_set

import specks
from specks.training.engine import inputs
from specks.training.storage import load_weights

QUICK = {"epochs": 2, "recipe_options": {"batch": 4}}


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    return write_set(folder, {"train": 4, "val": 1}, lambda seed: scene(500 + seed), ("a", "b"))


def test_a_kill_at_each_stage_of_an_overwrite_resumes_to_the_new_run(
    run, other, tmp_path, monkeypatch
):
    """A copy of the folder is what a kill leaves. One is taken before each change to a file."""
    folder, kills = shutil.copytree(run, tmp_path / "run"), []
    write(folder / "report.html", "old")

    def watched(function):
        def call(*arguments, **options):
            kills.append(shutil.copytree(folder, tmp_path / f"kill{len(kills)}"))
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for owner, name in ((os, "replace"), (os, "unlink"), (inputs, "load_dataset")):
            patch.setattr(owner, name, watched(getattr(owner, name)))
        wanted = specks.train(other, folder, overwrite=True, **QUICK).model.read_bytes()
    states = {
        frozenset((f.name, f.stat().st_size) for f in kill.rglob("*")): kill for kill in kills
    }
    assert len(states) > 10
    for kill in states.values():
        names = specks.Detector.load(kill).class_names
        if (kill / "weights.safetensors").exists():
            assert load_weights(kill)[0].plan.spec.class_names == names
        if (kill / "report.html").exists():
            is_old = (kill / "report.html").read_bytes() == b"old"
            assert is_old == (names != ("a", "b"))
        resumed = specks.train(other, kill, resume=True, **QUICK)
        assert resumed.model.read_bytes() == wanted
        assert sorted(os.listdir(kill)) == ["model.onnx", "report.html", "weights.safetensors"]


def test_a_finished_run_is_not_passed_off_as_another(other, shapes, tmp_path):
    specks.train(other, tmp_path, **QUICK)
    with pytest.raises(specks.SpecksError, match="other images"):
        specks.train(shapes, tmp_path, resume=True)
    with pytest.raises(specks.SpecksError, match="began with epochs 2"):
        specks.train(other, tmp_path, resume=True, epochs=3)


def test_a_refused_overwrite_leaves_the_old_run(run, shapes, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(specks.SpecksError, match="unknown model"):
        specks.train(shapes, folder, overwrite=True, model="nothing")
    assert sorted(os.listdir(folder)) == sorted(os.listdir(run))


def test_a_second_training_into_one_folder_is_refused(other, tmp_path):
    refusals = []

    def intrude(progress):
        for how in ({}, {"resume": True}, {"overwrite": True}):
            with pytest.raises(specks.SpecksError, match="in use by another training") as refusal:
                specks.train(other, tmp_path, **how)
            refusals.append(refusal)

    assert specks.train(other, tmp_path, on_progress=intrude, **QUICK).model.exists()
    assert refusals
