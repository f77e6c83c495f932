import shutil
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from support import scene, write, write_set, yolo_rows

from specks.cli import data
from specks.datasets.check import check_dataset
from specks.datasets.load import load_dataset
from specks.datasets.picking import save_varied
from specks.datasets.split import hold_out_validation, split_samples
from specks.errors import SpecksError
from specks.sources import live
from specks.sources.frame import Frame


def add(root, name, seed, noise=0, class_id=None):
    pixels, xyxy, classes = scene(seed)
    pixels = pixels + np.random.default_rng(noise).integers(3, size=pixels.shape, dtype=np.uint8)
    classes = classes if class_id is None else np.full_like(classes, class_id)
    write(root / f"{name}.png", pixels)
    write(root / f"{name}.txt", yolo_rows(xyxy, classes, 128, 96))


def sides(samples, key):
    found = defaultdict(set)
    for sample in samples:
        found[key(sample.name)].add(sample.split)
    return found


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    root = tmp_path_factory.mktemp("recordings")
    for seed in range(100):
        add(root, f"clip{seed // 5}_{seed % 5:04}", seed, class_id=int(seed >= 80))
    return load_dataset(root).samples


@pytest.mark.parametrize("seed", range(3))
def test_recordings_stay_whole_and_every_split_gets_its_share(recordings, seed):
    samples = split_samples(recordings, (6, 3, 1), seed=seed)
    assert {len(splits) for splits in sides(samples, lambda n: n.split("_")[0]).values()} == {1}
    sizes = Counter(sample.split for sample in samples)
    assert [sizes[name] for name in ("train", "val", "test")] == pytest.approx([60, 30, 10], abs=5)
    assert {s.split for s in samples if s.class_id[0] == 1} >= {"train", "val"}


def test_named_conditions_are_held_out(recordings):
    samples = split_samples(recordings, (8, 1, 1), hold_out=["clip1", "CLIP9"])
    assert {s.name.split("_")[0] for s in samples if s.split == "test"} == {"clip1", "clip9"}
    with pytest.raises(SpecksError, match="clip99"):
        split_samples(recordings, (8, 2), hold_out=["clip99"])


@pytest.mark.parametrize("noise", [0, 1], ids=["identical", "nearly"])
def test_twins_under_unrelated_names_are_never_parted(tmp_path, noise):
    for seed in range(30):
        add(tmp_path, f"a{seed}x", seed)
        add(tmp_path, f"b{seed}x", seed, noise, class_id=0)
    samples = split_samples(load_dataset(tmp_path).samples, (1, 1))
    assert {len(splits) for splits in sides(samples, lambda name: name[1:]).values()} == {1}


def test_check_finds_leaks_twins_and_damage(tmp_path):
    for seed in range(12):
        add(tmp_path / "train", f"t{seed}", seed)
    add(tmp_path / "val", "copy", 3, class_id=0)
    add(tmp_path / "val", "next", 7, noise=1)
    cut = tmp_path / "train/t0.png"
    cut.write_bytes(cut.read_bytes()[:500])
    damaged, copy, following = check_dataset(tmp_path).problems
    assert (damaged.file, damaged.severity) == (str(cut), "error")
    assert "t3.png, with different labels: a leak between train and val" in copy.message
    assert "near-duplicate of" in following.message
    assert "t7.png: a leak" in following.message


def test_a_clean_set_has_no_problems(tmp_path):
    assert check_dataset(write_set(tmp_path, {"train": 6, "val": 2})).problems == []
    shutil.rmtree(tmp_path / "labels")
    assert "no YOLO, Pascal VOC or COCO labels" in check_dataset(tmp_path).problems[0].message


def test_rare_frames_are_among_those_picked(tmp_path):
    rng, rare = np.random.default_rng(0), {40: 1, 111: 2, 199: 3}
    frames = (
        Frame(
            scene(rare.get(i, 0))[0] + rng.integers(4, size=(96, 128), dtype=np.uint8), "v.mp4", i
        )
        for i in range(200)
    )
    save_varied(frames, 5, tmp_path)
    paths = list(tmp_path.iterdir())
    assert len(paths) == 5
    assert {int(path.stem[2:]) for path in paths} >= set(rare)


def test_ctrl_c_ends_picking_from_a_live_source_as_a_success(tmp_path, monkeypatch, capsys):
    def watched(frames, name):
        yield from (Frame(scene(index)[0], name, index) for index in range(3))
        raise KeyboardInterrupt

    monkeypatch.setattr(live, "read_webcam", lambda number: None)
    monkeypatch.setattr(live, "keep_up", watched)
    data.frames(["webcam:0"], tmp_path / "picked")
    assert capsys.readouterr().out.endswith("picked: 3 frames\n")


def test_a_twin_outside_the_split_folders_is_no_leak_from_train(tmp_path):
    add(tmp_path / "train", "a", 1)
    add(tmp_path, "b", 1)
    (twin,) = check_dataset(tmp_path).problems
    assert "duplicate" in twin.message
    assert "leak" not in twin.message


@pytest.mark.parametrize(
    "name",
    [
        lambda i: f"{'huge' if i > 1 else 'tiny'}_{i}",
        lambda i: f"{'ab'[i % 2]}/frame{i}",
        lambda i: f"clip{i // 25}_{i}",
    ],
    ids=["huge and tiny", "two conditions", "four recordings"],
)
def test_odd_groupings_still_give_the_shares_asked_for(recordings, name):
    samples = [replace(s, name=f"{name(i)}.png") for i, s in enumerate(recordings)]
    training, validation = hold_out_validation(samples)
    assert 8 <= len(validation) == 100 - len(training) <= 12
    assert {s.class_id[0] for s in validation} == {0, 1}
    assert [s.name for s in hold_out_validation(samples)[1]] == [s.name for s in validation]
    sizes = Counter(s.split for s in split_samples(samples, (6, 3, 1)))
    assert [sizes[name] for name in ("train", "val", "test")] == pytest.approx([60, 30, 10], 0.25)


def test_exposures_of_a_part_stay_together_and_empty_images_are_shared(tmp_path):
    for part in range(40):
        pixels, xyxy, classes = scene(part, 256, 192)
        for exposure in range(3):
            name = f"exp{exposure}_{part}"
            glare = np.linspace(0, 4 * exposure, 256) + pixels * (0.5 + 0.2 * exposure)
            write(tmp_path / f"{name}.png", glare.astype(np.uint8))
            write(tmp_path / f"{name}.txt", yolo_rows(xyxy, classes, 256, 192) if part % 2 else "")
    training, validation = hold_out_validation(load_dataset(tmp_path).samples)
    assert Counter(s.is_object.any() for s in validation) == {True: 6, False: 6}
    assert not {s.name[5:] for s in training} & {s.name[5:] for s in validation}
