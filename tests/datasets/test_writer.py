from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from support import scene, write, write_set

from specks.datasets.dataset import Sample
from specks.datasets.load import load_dataset
from specks.datasets.writer import DatasetWriter, write_dataset
from specks.errors import FileError


def contents(dataset):
    return [
        (s.name, s.split, s.image.read_bytes(), [dataset.class_names[c] for c in s.class_id])
        for s in sorted(dataset.samples, key=lambda sample: sample.name)
    ]


def corners(dataset):
    return np.concatenate([s.xyxy for s in sorted(dataset.samples, key=lambda s: s.name)])


@settings(max_examples=12)
@given(st.permutations(["yolo", "voc", "coco"]), st.integers(0, 1000))
def test_a_round_trip_returns_the_same_boxes(tmp_path_factory, formats, offset):
    def make(seed):
        pixels, xyxy, class_id = scene(offset + seed, count=seed % 4)
        return pixels, xyxy + np.random.default_rng(seed).uniform(0, 1, xyxy.shape), class_id

    root = tmp_path_factory.mktemp("trip")
    splits, names = {"train": 5, "val": 2, "test": 1}, ("划痕 <&>", "no")
    first = dataset = load_dataset(write_set(root / "first", splits, make, names))
    for label_format in formats:
        write_dataset(dataset, root / label_format, label_format)
        dataset = load_dataset(root / label_format)
        assert (dataset.format, dataset.problems) == (label_format, [])
        assert contents(dataset) == contents(first)
        assert np.allclose(corners(dataset), corners(first), atol=1e-3)


def test_pycocotools_reads_the_coco_files(shapes, tmp_path):
    write_dataset(load_dataset(shapes), tmp_path, "coco")
    truth = COCO(str(tmp_path / "annotations/instances_val.json"))
    assert (len(truth.imgs), len(truth.anns)) == (8, 32)


def test_images_of_one_name_in_two_splits_both_survive(tmp_path):
    for seed, split in enumerate(("train", "val")):
        write(tmp_path / f"in/images/{split}/a.png", scene(seed)[0])
        write(tmp_path / f"in/labels/{split}/a.txt", "0 .5 .5 .1 .1")
    write_dataset(load_dataset(tmp_path / "in"), tmp_path / "out", "voc")
    assert load_dataset(tmp_path / "out").split_sizes() == {"train": 1, "val": 1}


def test_nothing_is_overwritten(shapes, tmp_path):
    write(tmp_path / "mine.txt", "kept")
    with pytest.raises(FileError, match="not an empty folder"):
        write_dataset(load_dataset(shapes), tmp_path, "voc")


@pytest.mark.parametrize("label_format", ["yolo", "voc", "coco", "labelme"])
def test_a_name_that_is_not_utf_8_is_copied_under_one_that_is(tmp_path, label_format, caplog):
    image = write(tmp_path / "a.png", scene(0)[0])
    sample = Sample(image, "pi\udce8ce.png", 128, 96, np.array([[1.0, 2, 9, 8]]), np.zeros(1, int))
    writer = DatasetWriter(tmp_path / "out", label_format, ("pit",))
    writer.add(replace(sample, split="train"))
    writer.close()
    (copy,) = load_dataset(tmp_path / "out").split("train")
    assert (copy.name, len(copy.xyxy)) == ("pièce.png", 1)
    assert "pièce.png" in caplog.text
