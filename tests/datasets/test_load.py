import json
import os

import numpy as np
import pytest
from PIL import Image
from support import real, write, write_set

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


def coco(name, *categories, **first):
    annotations = [
        {"id": n, "image_id": 7, "category_id": c, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for n, (c, (x1, y1, x2, y2)) in enumerate(zip((3, 9), XYXY, strict=True))
    ]
    annotations[0] |= first
    categories += ({"id": 9, "name": "nut", "supercategory": "parts"}, {"id": 3, "name": "bolt"})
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
    "the folder above": {f"set/{name}": content for name, content in TRAIN.items()}
    | {"set/data.yaml": f"train: images/train\n{NAMES}"},
    "images in the yaml": TRAIN | {"data.yaml": f"train: [images/train/a.png]\n{NAMES}"},
    "makesense": {"a.png": PIXELS, "a.txt": ROWS, "labels.txt": CLASSES},
    "darknet": {"a.png": PIXELS, "a.txt": ROWS, "_darknet.labels": CLASSES},
    "stray settings": FLAT | {"cam.yaml": b"\xb5s: 1", "cam.json": b"\xb5", "b.yml": "lens_names: [x]"},
    "label studio": {"images/é b.png": PIXELS, "labels/0a1b2c3d-%C3%A9_b.txt": ROWS, "classes.txt": CLASSES},
    "label studio coco": {"a.png": PIXELS, "result.json": coco("/data/upload/1/0a1b2c3d-a.png")},
    "a parent category": {"a.png": PIXELS, "x.json": coco("a.png", {"id": 0, "name": "parts"})},
    "coco with no bbox": {"a.png": PIXELS, "x.json": coco("a.png", bbox=[], segmentation=[[40, 40, 60, 40, 50, 60]])},
    "coco from the far corner": {"a.png": PIXELS, "x.json": coco("a.png", bbox=[60, 60, -20, -20])},
    "voc from the far corner": {"a.png": PIXELS, "a.xml": voc(("bolt", 60, 60, 40, 40), ("nut", *XYXY[1]))},
    "tracks": FLAT | {"a.txt": ROWS.replace("\n", " 0.9 1\n")},
    "keypoints": FLAT | {"a.txt": ROWS.replace("\n", " 0.2 0.3 2 0 0 0\n")},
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
    assert (dataset.class_names, sample.class_id.tolist()) == (("bolt", "nut"), [0, 1])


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
        ("0 0.5 0.5 0.1 0.1 -0.7", "turned box", "error"),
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


BOX = "<bndbox><xmin>80</xmin><ymin>40</ymin><xmax>120</xmax><ymax>50</ymax></bndbox>"
ROTATION = "<attributes><attribute><name>rotation</name><value>45</value></attribute></attributes>"
TURNED = "<robndbox><cx>100</cx><cy>45</cy><w>40</w><h>10</h><angle>0.785398</angle></robndbox>"


@pytest.mark.parametrize(
    "files",
    [
        {"x.json": coco("a.png", bbox=[80, 40, 40, 10], attributes={"rotation": 45})},
        {"a.xml": f"<annotation><object><name>x</name>{BOX}{ROTATION}</object></annotation>"},
        {"a.xml": f"<annotation><object><name>x</name>{TURNED}</object></annotation>"},
    ],
)
def test_a_turned_box_keeps_its_corners_and_gets_the_box_around_them(tmp_path, files):
    (sample,) = load(tmp_path, {"a.png": PIXELS} | files).samples
    half = 25 / 2**0.5
    assert np.allclose(sample.xyxy[0], [100 - half, 45 - half, 100 + half, 45 + half])
    assert np.allclose(sample.shape(0).outline()[0], [100 - 15 / 2**0.5, 45 - half])


MASK = {"counts": [4040, 20, 15940], "size": [100, 200]}


@pytest.mark.parametrize(
    ("first", "crowd", "note"),
    [
        ({"segmentation": MASK, "category_id": 9, "attributes": {"occluded": False}}, (), ""),
        ({"segmentation": MASK}, (), "count as objects"),
        ({"segmentation": MASK, "category_id": 9}, (0,), "neither learned nor scored"),
    ],
)
def test_a_brush_mask_is_an_object_and_a_true_crowd_is_named(tmp_path, first, crowd, note):
    dataset = load(tmp_path, {"a.png": PIXELS, "x.json": coco("a.png", iscrowd=1, **first)})
    assert dataset.samples[0].crowd == crowd
    assert note in "".join(problems(dataset)) and bool(note) == bool(dataset.problems)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"x.json": coco("a.png", bbox=[])}, "of a.png, has an empty bbox"),
        ({"x.json": coco("a.png", bbox=[1, 1, 5, 5, 30])}, "bbox of 5 values"),
        ({"x.json": coco("a.png", bbox=[], segmentation=MASK | {"counts": [1]})}, "empty bbox"),
        ({"a.txt": ROWS, "classes.txt": "sep=;\n" + CLASSES}, "heading or class 0"),
        ({"x.json": coco("a.png", {"id": 1, "name": " "})}, "class 1 has no name"),
        ({"a.xml": voc(("bolt", 0.1, 0.2, 0.3, 0.4))}, "shares of the image"),
        ({"a.txt": ROWS, "data.yaml": "names: [bolt, '']"}, "class 1 has no name"),
        ({"a.txt": ROWS, "data.yaml": "names: {0: a, 1: b, 1: c}"}, "given twice"),
        ({"a.txt": ROWS, "classes.txt": "Class name\n" + CLASSES}, "heading or class 0"),
        ({"a.txt": ROWS, "classes.txt": "My parts\n\n" + CLASSES}, "heading or class 0"),
    ],
)
def test_what_is_ambiguous_stops_with_its_cause(tmp_path, files, cause):
    with pytest.raises(SpecksError, match=cause):
        load(tmp_path, {"a.png": PIXELS} | files).require_sound()


@pytest.mark.parametrize(
    "segmentation",
    [
        [[1, 2, 3]],
        [[1, 2], [5, 6], [1, 9]],
        "none",
        MASK | {"counts": [20000]},
        MASK | {"size": [200, 100]},
    ],
)
def test_a_box_outlives_its_unusable_outline(tmp_path, segmentation):
    dataset = load(tmp_path, {"a.png": PIXELS, "x.json": coco("a.png", segmentation=segmentation)})
    assert np.allclose(dataset.require_sound().samples[0].xyxy, XYXY)
    assert "only its box is kept" in problems(dataset)[0]


TWO = FLAT | {"b.png": PIXELS, "b.txt": ROWS}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"holdout.txt": "b.png"}, "holdout.txt"),
        ({"val.csv": "file\nb.png"}, "val.csv"),
        ({"splits.json": '{"val": ["b"]}'}, "splits.json"),
        ({"val_1.txt": "a", "val_2.txt": "b"}, "val_2.txt"),
        ({"val.txt": "c.png"}, "val.txt"),
        ({"val.txt": ""}, "val.txt"),
        ({"classes.txt": ""}, "classes.txt"),
        ({"instances_val.json": ""}, "instances_val.json"),
        (TRAIN | {"data.yaml": "train: images/train", "labels/more/c.txt": ROWS}, "more"),
        ({"c.HEIC": b""}, "c.HEIC"),
        ({"data.yaml": f"train: [a.png]\n{NAMES}"}, "b.png"),
        ({"data.yaml": f"train: .\nline2: x/c.png\n{NAMES}", "x/c.png": PIXELS}, "line2"),
    ],
)
def test_what_is_not_used_is_named(tmp_path, files, named):
    assert named in "".join(problems(load(tmp_path, TWO | files))).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    "files",
    [
        {"train_list.txt": "a.png 1", "val_list.txt": "b.png,b.txt"},
        {"trainval.txt": "a\nb", "val.txt": "b"},
        {"trainval.txt": "a\nb", "train.lst": "a"},
    ],
)
def test_split_lists_are_read_under_their_usual_names(tmp_path, files):
    dataset = load(tmp_path, TWO | files)
    assert ([s.split for s in dataset.samples], dataset.problems) == (["train", "val"], [])


@pytest.mark.parametrize(("name", "split"), [("drop_test", None), ("instances_test2017", "test")])
def test_a_lone_coco_file_is_a_split_only_if_its_name_says_nothing_else(tmp_path, name, split):
    assert (
        load(tmp_path, {"a.png": PIXELS, f"{name}.json": coco("a.png")}).samples[0].split == split
    )


def test_an_orphan_shows_that_a_missing_file_does_not_mean_nothing(tmp_path):
    files = TRAIN | {"images/train/b.png": PIXELS}
    assert len(load(tmp_path, files).samples) == 2
    assert len(load(tmp_path, {"labels/train/b (1).txt": ROWS}).samples) == 1


def test_keypoints_are_told_from_polygons_of_the_same_length(tmp_path):
    turned = load(tmp_path, FLAT | {"a.txt": "0 0.4 0.5 0.5 0.4 0.6 0.5 0.5 0.6"})
    assert np.allclose(turned.samples[0].xyxy, [[80, 40, 120, 60]])
    posed = load(tmp_path, {"a.txt": "0 0.25 0.5 0.1 0.2 0.22 0.45 0.27 0.58"})
    assert np.allclose(posed.samples[0].xyxy, XYXY[:1])
    assert "keypoints" in problems(posed)[0]


def test_seeds_and_particles_read_as_published():
    seeds, particles = (load_dataset(real(name)).require_sound() for name in ("seeds", "particles"))
    assert (seeds.split_sizes(), len(seeds.class_names)) == ({"train": 43, "val": 14}, 3)
    assert (particles.format, len(particles.samples)) == ("masks", 59)


@pytest.mark.parametrize("kind", ["gif", "heic", "svs", "cr2"])
def test_pictures_of_an_unread_kind_are_named_once(tmp_path, kind):
    write_set(tmp_path, {"train": 2})
    for name in (f"a.{kind}", f"b.{kind}", "notes.md"):
        write(tmp_path / "images/train" / name, b"?")
    dataset = load_dataset(tmp_path)
    (problem,) = dataset.problems
    assert problem.file.endswith(f"a.{kind}") and "1 more" in problem.message
    assert len(dataset.samples) == 2
