import json
import os

import numpy as np
import pytest
from PIL import Image
from support import real, write

from specks.datasets.load import load_dataset
from specks.errors import SpecksError

PIXELS = np.zeros((100, 200), np.uint8)
ROWS = "0 0.25 0.5 0.1 0.2\n1 0.75 0.25 0.2 0.1\n"
XYXY = [[40, 40, 60, 60], [130, 20, 170, 30]]


def voc(*objects, size=(200, 100)):
    box = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    inner = "\n".join(box.format(*item) + "</bndbox></object>" for item in objects)
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>{stated}\n{inner}</annotation>"


def coco(name):
    annotations = [
        {"id": n, "image_id": 7, "category_id": c, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for n, (c, (x1, y1, x2, y2)) in enumerate(zip((3, 9), XYXY, strict=True))
    ]
    categories = [{"id": 9, "name": "nut"}, {"id": 3, "name": "bolt"}]
    images = [{"id": 7, "file_name": name, "width": 200, "height": 100}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


VOC = voc(("bolt", *XYXY[0]), ("nut", *XYXY[1]))
CLASSES, NAMES = "bolt\nnut\n", "names: [bolt, nut]\n"
TRAIN = {"images/train/a.png": PIXELS, "labels/train/a.txt": ROWS}
FLAT = {"a.png": PIXELS, "a.txt": ROWS, "classes.txt": CLASSES}
LAYOUTS = {
    "ultralytics": TRAIN | {"data.yaml": "train: images/train\nnames: {0: bolt, 1: nut}"},
    "another machine's path": TRAIN | {"data.yaml": f"path: /home/x/set\ntrain: images/train\n{NAMES}"},
    "a Windows path": TRAIN | {"set.yml": f"train: C:\\Users\\x\\set\\images\\train\n{NAMES}"},
    "a split list": TRAIN | {"train.txt": "./images/train/a.png", "data.yaml": f"train: train.txt\n{NAMES}"},
    "roboflow": {
        "train/images/a.png": PIXELS,
        "train/labels/a.txt": ROWS,
        "data.yaml": f"train: ../train/images\ntest: ../test/images\n{NAMES}",
        "README.roboflow.txt": "Exported 2 days ago",
    },
    "labelimg": FLAT,
    "clutter": FLAT | {"._a.txt": b"\0\5", "._a.png": b"\0\5", "Thumbs.db": b"", "__MACOSX/a.txt": "x"},
    "cvat yolo": {
        "obj_train_data/a.png": PIXELS,
        "obj_train_data/a.txt": ROWS,
        "obj.names": CLASSES,
        "train.txt": "data/obj_train_data/a.png\n",
    },
    "flat voc": {"a.png": PIXELS, "a.xml": VOC},
    "voc": {"JPEGImages/a.jpg": PIXELS, "Annotations/a.xml": VOC, "ImageSets/Main/train.txt": "a"},
    "roboflow coco": {"train/a.png": PIXELS, "train/_annotations.coco.json": coco("a.png")},
    "cvat coco": {"images/default/a.png": PIXELS, "annotations/instances_default.json": coco("a.png")},
    "coco from Windows": {"pics/a.png": PIXELS, "labels.json": coco("D:\\work\\pics\\a.png")},
}  # fmt: skip


def load(root, files):
    for name, content in files.items():
        write(root / name, content)
    return load_dataset(root)


def problems(dataset):
    return [str(problem) for problem in dataset.problems]


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_boxes(tmp_path, files):
    dataset = load(tmp_path / "Prüfung 检查", files).require_sound()
    (sample,) = dataset.samples
    assert np.allclose(sample.xyxy, XYXY)
    assert [dataset.class_names[index] for index in sample.class_id] == ["bolt", "nut"]


@pytest.mark.parametrize(
    "text",
    [
        ROWS.replace(".", ","),
        "\ufeff" + ROWS,
        ROWS.replace("\n", "\r\n"),
        ROWS.replace(" ", "\t"),
        ROWS.replace(" ", ","),
        ROWS.replace(".", ",").replace(" ", ";"),
        "\n" + ROWS.replace("\n", "  \n\n"),
        "class x y w h\n" + ROWS,
        "0.0 2.5e-1 0.5 0.1 0.2 0.93\n1 0.75 0.25 0.2 0.1",
        "0 0.25 0.5 0.1 0.2\n1 0.65 0.2 0.85 0.25 0.7 0.3\n",
    ],
)
def test_labels_as_people_save_them_read_like_clean_ones(tmp_path, text):
    dataset = load(tmp_path, FLAT | {"a.txt": text})
    assert problems(dataset) == []
    assert np.allclose(dataset.samples[0].xyxy, XYXY)


@pytest.mark.parametrize(
    ("row", "cause", "severity"),
    [
        ("0 0.5 0.5 0.1", "4 values", "error"),
        ("5 0.5 0.5 0.1 0.1", "unknown class 5", "error"),
        ("0 50 50 10 10", "out of bounds", "error"),
        ("0 1.5 0.5 0.1 0.1", "out of bounds", "error"),
        ("0 nan 0.5 0.1 0.1", "not a number", "error"),
        ("bolt 0.5 0.5 0.1 0.1", "expected numbers", "error"),
        ("0 0.99 0.5 0.1 0.1", "out of bounds", "warning"),
        ("0 0.5 0.5 0 0.1", "no area", "warning"),
        ("0 0.25 0.5 0.1 0.2", "doubled", "warning"),
    ],
)
def test_a_bad_row_is_named_with_its_file_and_line(tmp_path, row, cause, severity):
    (problem,) = load(tmp_path, FLAT | {"a.txt": ROWS + row}).problems
    assert (problem.file, problem.line, problem.severity) == (str(tmp_path / "a.txt"), 3, severity)
    assert cause in problem.message


def test_a_missing_label_file_is_not_an_empty_one(tmp_path):
    more = {"empty.png": PIXELS, "empty.txt": "", "todo.png": PIXELS, "orphan.txt": ROWS}
    dataset = load(tmp_path, FLAT | more)
    assert [sample.name for sample in dataset.samples] == ["a.png", "empty.png"]
    assert "todo.png: has no labels" in problems(dataset)[1]
    assert "orphan.txt: is an orphan" in problems(dataset)[0]


def test_unused_names_are_harmless_and_a_conflict_names_both_files(tmp_path):
    files = {f"{folder}/{name}": content for folder in "xy" for name, content in FLAT.items()}
    assert problems(load(tmp_path, files | {"y/classes.txt": CLASSES + "dog\n"})) == []
    (problem,) = problems(load(tmp_path, {"y/classes.txt": "nut\nbolt\n"}))
    assert str(tmp_path / "x/classes.txt") in problem
    assert str(tmp_path / "y/classes.txt") in problem


def test_class_names_stay_text(tmp_path):
    dataset = load(tmp_path, TRAIN | {"data.yaml": "train: images/train\nnames: [no, 划痕, 010]"})
    assert dataset.class_names == ("no", "划痕", "010")


def test_an_edit_is_used_and_nothing_is_left_in_the_set(tmp_path):
    load(tmp_path, FLAT)
    assert len(load(tmp_path, {"a.txt": ROWS.splitlines()[0]}).samples[0].xyxy) == 1
    assert {path.name for path in tmp_path.iterdir()} == set(FLAT)


def test_a_path_that_is_nowhere_is_named(tmp_path):
    with pytest.raises(SpecksError, match="/mnt/old/pictures"):
        load(tmp_path, TRAIN | {"data.yaml": f"train: /mnt/old/pictures\n{NAMES}"}).require_sound()


def test_labels_are_of_the_photo_as_displayed(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS.T.copy()).save(tmp_path / "a.jpg", exif=exif)
    assert np.allclose(load(tmp_path, {"a.txt": ROWS}).samples[0].xyxy, XYXY)
    (tmp_path / "a.txt").unlink()
    (problem,) = problems(load(tmp_path, {"a.xml": voc(("bolt", *XYXY[0]), size=(100, 200))}))
    assert "EXIF" in problem


def test_a_label_file_past_the_limit_is_refused(tmp_path):
    (problem,) = problems(load(tmp_path, FLAT | {"a.txt": b" " * 11_000_000}))
    assert "the limit is 10 MB" in problem


def test_bccd_reads_as_published():
    dataset = load_dataset(real("bccd")).require_sound()
    assert dataset.split_sizes() == {"train": 205, "val": 87, "test": 72}
    assert sum("no area" in problem for problem in problems(dataset)) == 2


def test_a_list_may_spell_a_name_in_another_case_where_the_disk_allows_it(tmp_path, monkeypatch):
    files = TRAIN | {"train.txt": "images/train/a.PNG", "data.yaml": f"train: train.txt\n{NAMES}"}
    for name, content in files.items():
        write(tmp_path / name, content)
    exists = os.path.exists
    monkeypatch.setattr(os.path, "exists", lambda path: exists(str(path).replace(".PNG", ".png")))
    assert [sample.name for sample in load_dataset(tmp_path).split("train")] == ["a.png"]
