"""Fine-tuning keeps what the earlier model knew."""

import numpy as np
import pytest
from support import NAMES, STORED, interrupt, scene, write_set

import specks

QUICK = {"batch": 12, "rehearsal": {"probes_per_class": 24, "inversion_steps": 30}}


def without_square_labels(seed, *, erased):
    pixels, xyxy, class_id = scene(700 + seed, 160, 96, count=8)
    for x1, y1, x2, y2 in xyxy[class_id == 1].astype(int) if erased else ():
        pixels[y1:y2, x1:x2] = np.random.default_rng(seed).normal(70, 6, (y2 - y1, x2 - x1))
    return pixels, xyxy[class_id == 0], class_id[class_id == 0]


@pytest.mark.parametrize(
    ("version", "names", "erased"), [("1", NAMES, True), ("2", ("Disc",), False)]
)
def test_a_class_that_the_new_labels_lack_is_still_found(shapes, tmp_path, version, names, erased):
    def make(seed):
        return without_square_labels(seed, erased=erased)

    earlier = STORED / version / "run"
    data = write_set(tmp_path / "data", {"train": 12, "val": 8}, make, names)
    run = specks.train(data, tmp_path / "run", start_from=earlier, epochs=25, recipe_options=QUICK)
    scores = specks.evaluate(run, shapes, split="train").by_class
    assert min(row["recall"] for row in scores.values()) >= 0.95
    old, new = (specks.Detector.load(own).card for own in (earlier, run))
    assert new.thresholds[1] == old.thresholds[1] and new.stop_threshold <= old.stop_threshold
    assert set(new.appearance.sizes_wh) == {(128, 96), (160, 96)}
    assert new.appearance.has_size(128, 96) and new.appearance.darkest <= old.appearance.darkest


@pytest.mark.parametrize(
    "settings",
    [{}, {"model": "mbsim", "recipe": "yolov8", "recipe_options": {"size": 64, "batch": 2}}],
    ids=["speck", "mbsim"],
)
def test_a_rehearsal_resumes_exactly_without_the_earlier_run(tmp_path, monkeypatch, settings):
    first = write_set(tmp_path / "first", {"train": 2, "val": 1})
    earlier = specks.train(first, tmp_path / "earlier", epochs=1, **settings)
    data = write_set(tmp_path / "data", {"train": 3, "val": 1}, names=("disc", "star"))
    quick = {"batch": 2, "rehearsal": {"probes_per_class": 2, "inversion_steps": 2}}
    tuning = {"start_from": earlier, "epochs": 4, "recipe_options": quick}
    unbroken = specks.train(data, tmp_path / "a", **tuning)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, 2)
        specks.train(data, tmp_path / "b", **tuning)
    earlier.weights.unlink()
    resumed = specks.train(data, tmp_path / "b", resume=True)
    assert resumed.model.read_bytes() == unbroken.model.read_bytes()
    assert specks.Detector.load(resumed).class_names == ("disc", "star", "square")


def test_a_new_class_is_learned_while_the_earlier_ones_are_kept(shapes, tmp_path):
    def dark_things(seed):
        pixels, xyxy, class_id = scene(900 + seed)
        return np.where(pixels == 200, 0, pixels).astype(np.uint8), xyxy, 0 * class_id

    data = write_set(tmp_path / "data", {"train": 12, "val": 6}, dark_things, ("hole",))
    earlier = STORED / "1/run"
    run = specks.train(data, tmp_path / "run", start_from=earlier, epochs=120, recipe_options=QUICK)
    assert specks.evaluate(run, data).by_class["hole"]["recall"] >= 0.9
    assert specks.evaluate(run, shapes).overall["recall"] >= 0.95
