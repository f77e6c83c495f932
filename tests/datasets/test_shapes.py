import base64
import json

import cv2
import numpy as np
import pytest
import tifffile
from pycocotools import mask as reference
from pycocotools.coco import COCO
from skimage.measure import grid_points_in_poly
from support import write

from specks.cli import data
from specks.datasets import rle
from specks.datasets.load import load_dataset
from specks.datasets.shapes import Mask, Polygons
from specks.datasets.writer import write_dataset

SIZE = 60, 40
BLANK = np.zeros(SIZE[::-1], np.uint8)


def painted(*windows):
    """Each window is flipped, so one inside another is a hole."""
    pixels = BLANK.astype(bool)
    for x1, y1, x2, y2 in windows:
        pixels[y1:y2, x1:x2] ^= True
    return pixels


RING = painted((5, 5, 25, 25), (10, 10, 20, 20))
PAIR = painted((30, 2, 35, 8), (40, 12, 50, 20))


def shape(kind, points, label="a", **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def labelme(root, *shapes, name="a"):
    write(root / f"{name}.png", BLANK)
    content = {"shapes": shapes, "imagePath": f"{name}.png", "imageWidth": 60, "imageHeight": 40}
    write(root / f"{name}.json", json.dumps(content))
    return load_dataset(root)


def drawn(sample):
    return [each and each.draw(*SIZE).tolist() for each in sample.shapes]


@pytest.mark.parametrize("seed", range(20))
def test_masks_agree_with_pycocotools_and_survive_as_outlines(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.random(SIZE[::-1]) < rng.choice([0.01, 0.5, 0.9, 1])
    pixels[:, : rng.choice([0, 20])] = False
    counts = reference.encode(np.asfortranarray(pixels))["counts"]
    mask = rle.decode(counts.decode(), *SIZE)
    assert np.array_equal(mask.draw(*SIZE), pixels)
    runs = {"counts": rle.encode(mask, *SIZE), "size": SIZE[::-1]}
    assert reference.frPyObjects(runs, *SIZE[::-1])["counts"] == counts
    outline = Polygons.of(mask.outline())
    assert np.array_equal(outline.draw(*SIZE), pixels)
    assert (outline.bounds, outline.area) == (mask.bounds, pixels.sum())


@pytest.mark.parametrize("seed", range(5))
def test_polygons_fill_as_in_scikit_image(seed):
    points = np.random.default_rng(seed).uniform(-10, 70, (7, 2))
    truth = grid_points_in_poly(SIZE, points - 0.5).T
    assert np.array_equal(Polygons.of(points).draw(*SIZE), truth)


@pytest.mark.parametrize(
    ("item", "xyxy", "area"),
    [
        (shape("rectangle", [[30, 20], [10, 5]]), [10, 5, 30, 20], None),
        (shape("rectangle", [[10, 5], [30, 5], [30, 20], [10, 20]]), [10, 5, 30, 20], None),
        (shape("circle", [[20, 20], [23, 24]]), [15, 15, 25, 25], 25 * np.pi),
        (shape(None, [[10, 5], [30, 5], [10, 20]]), [10, 5, 30, 20], 150),
        (shape("rotation", [[20, 0], [30, 10], [25, 15], [15, 5]]), [15, 0, 30, 15], 100),
        (shape("linestrip", [[10, 5], [20, 20], [30, 9]]), [10, 5, 30, 20], None),
    ],
)
def test_each_labelme_shape_gives_its_box_and_area(tmp_path, item, xyxy, area):
    dataset = labelme(tmp_path, item).require_sound()
    (sample,) = dataset.samples
    assert np.allclose(sample.xyxy, [xyxy])
    assert (sample.shape(0) and sample.shape(0).area) == (area and pytest.approx(area, 0.01))
    assert len(dataset.problems) == (item["shape_type"] == "linestrip")


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (shape("point", [[3, 3]]), "only with points"),
        (shape("spline", [[3, 3]]), "'spline'"),
        (shape("mask", [[3, 3], [9, 9]], mask="AAAA"), "no readable mask"),
        (shape("rectangle", [[3, 3], [9, 9]], " "), "no label"),
    ],
)
def test_a_labelme_shape_that_cannot_be_used_is_an_error(tmp_path, item, cause):
    (problem,) = labelme(tmp_path, item).problems
    assert problem.severity == "error"
    assert cause in problem.message


@pytest.fixture
def mixed(tmp_path):
    picture = base64.b64encode(cv2.imencode(".png", RING[5:25, 5:25] * np.uint8(1))[1]).decode()
    for name in "ab":
        dataset = labelme(
            tmp_path / "in",
            shape("mask", [[5, 5], [24, 24]], mask=picture),
            shape("polygon", [[30, 2], [35, 2], [35, 8], [30, 8]], "b", group_id=0),
            shape("rectangle", [[40, 12], [50, 20]], "b", group_id=0),
            shape("rectangle", [[1, 30], [9, 39]], group_id=0),
            name=name,
        )
    write(tmp_path / "in/b.png", BLANK + 1)
    return dataset


@pytest.mark.parametrize("label_format", ["coco", "yolo", "labelme"])
def test_holes_parts_and_plain_boxes_survive_conversion(mixed, tmp_path, label_format, caplog):
    write_dataset(mixed, tmp_path / "out", label_format)
    assert ("thin cuts" in caplog.text) == (label_format == "yolo")
    copy = load_dataset(tmp_path / "out")
    assert (copy.format, copy.class_names, copy.problems) == (label_format, ("a", "b"), [])
    assert drawn(copy.samples[0]) == [RING.tolist(), PAIR.tolist(), None]
    assert np.allclose(copy.samples[0].xyxy, [[5, 5, 25, 25], [30, 2, 50, 20], [1, 30, 9, 39]])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pycocotools_draws_the_same_objects_and_cvat_finds_its_keys(mixed, tmp_path):
    write_dataset(mixed, tmp_path / "out", "coco")
    truth = COCO(str(tmp_path / "out/annotations/instances_default.json"))
    assert np.array_equal([truth.annToMask(truth.anns[n]) for n in (1, 2)], [RING, PAIR])
    assert (truth.anns[3]["segmentation"], truth.dataset["licenses"]) == ([], [])


def test_split_keeps_shapes_and_voc_says_that_it_cannot(mixed, tmp_path, caplog):
    data.split(mixed.path, tmp_path / "split", "1:1")
    (held,) = load_dataset(tmp_path / "split").split("val")
    assert drawn(held) == drawn(mixed.samples[0])
    write_dataset(mixed, tmp_path / "voc", "voc")
    assert "4 outlines or masks are not copied" in caplog.text


def test_labelme_s_special_labels_cut_holes_and_mark_crowds(tmp_path):
    dataset = labelme(
        tmp_path,
        shape("rectangle", [[5, 5], [25, 25]]),
        shape("rectangle", [[10, 10], [20, 20]], "_background_"),
        shape("rectangle", [[30, 10], [50, 20]], "__ignore__"),
    )
    assert (dataset.class_names, dataset.samples[0].crowd) == (("a",), (1,))
    assert drawn(dataset.samples[0]) == [RING.tolist(), None]


REGIONS = [
    {"shape_attributes": attributes, "region_attributes": {"kind": kind, "note": ""}}
    for kind, attributes in [
        ("pit", {"name": "rect", "x": 1, "y": 2, "width": 10, "height": 5}),
        ("dent", {"name": "ellipse", "cx": 30, "cy": 20, "rx": 9, "ry": 3, "theta": np.pi / 2}),
        ({"pit": True}, {"name": "polygon", "all_points_x": [1, 9, 9], "all_points_y": [3, 3, 8]}),
    ]
]
VIA = {"a.png99": {"filename": "a.png", "size": 99, "regions": REGIONS}}
VIA_ROWS = [
    "a.png,99,{},3,0," + ",".join('"' + json.dumps(v).replace('"', '""') + '"' for v in r.values())
    for r in REGIONS
]
VIA_HEADINGS = "#filename,file_size,file_attributes,region_count,region_id,"
VIA_HEADINGS += "region_shape_attributes,region_attributes"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("via.json", json.dumps(VIA)),
        ("project.json", json.dumps({"_via_settings": {}, "_via_img_metadata": VIA})),
        ("v1.json", json.dumps({"a": {"filename": "a.png", "regions": dict(enumerate(REGIONS))}})),
        ("via.csv", "\r\n".join([VIA_HEADINGS, *VIA_ROWS])),
    ],
)
def test_each_kind_of_via_file_gives_the_same_objects(tmp_path, name, text):
    write(tmp_path / "val/a.png", BLANK)
    write(tmp_path / "val" / name, text)
    dataset = load_dataset(tmp_path)
    (sample,) = dataset.split("val")
    assert (dataset.class_names, dataset.problems) == (("dent", "pit"), [])
    assert np.allclose(sample.xyxy, [[1, 2, 11, 7], [27, 11, 33, 29], [1, 3, 9, 8]])
    assert (sample.class_id.tolist(), sample.shape(2).area) == ([1, 0, 1], 20)


def test_via_attributes_that_leave_the_class_open_are_an_error(tmp_path):
    write(tmp_path / "a.png", BLANK)
    write(tmp_path / "via.json", json.dumps(VIA).replace('"note": ""', '"note": "deep"'))
    assert "the attributes kind, note" in load_dataset(tmp_path).problems[0].message


def test_a_damaged_row_of_a_via_table_is_named(tmp_path):
    write(tmp_path / "a.png", BLANK)
    write(tmp_path / "via.csv", "filename,region_shape_attributes,region_attributes\na.png,{,{}")
    assert "a row for a.png" in load_dataset(tmp_path).problems[0].message


VALUES = RING * 3 + painted((25, 5, 30, 9)) * 700


@pytest.mark.parametrize(
    ("image", "name", "pixels"),
    [
        ("images/a.png", "masks/a.png", VALUES.astype(np.uint16)),
        ("train/images/a.jpg", "train/labels/a.tif", VALUES.astype(np.int32)),
        ("a.png", "a_masks.png", np.dstack([VALUES > 3, BLANK, RING]).astype(np.uint8) * 255),
    ],
)
def test_each_value_of_a_mask_is_an_object(tmp_path, image, name, pixels):
    write(tmp_path / image, BLANK)
    if name.endswith(".tif"):
        tifffile.imwrite(write(tmp_path / name, ""), pixels)
    else:
        write(tmp_path / name, pixels)
    dataset = load_dataset(tmp_path)
    (sample,) = dataset.samples
    assert (dataset.format, dataset.problems) == ("masks", [])
    assert drawn(sample) == [RING.tolist(), (VALUES == 700).tolist()]
    assert isinstance(sample.shape(0), Mask)


def test_masks_that_do_not_number_objects_say_so(tmp_path):
    write(tmp_path / "images/a.png", BLANK)
    write(tmp_path / "masks/a.png", PAIR * np.uint8(255))
    dataset = load_dataset(tmp_path)
    assert dataset.samples[0].xyxy.tolist() == [[30, 2, 35, 8], [40, 12, 50, 20]]
    assert "each patch counts as an object" in dataset.problems[0].message
    write(tmp_path / "masks/a.png", PAIR + PAIR[::-1] * np.uint8(2))
    assert "a value for each class" in load_dataset(tmp_path).problems[0].message
    write(tmp_path / "masks/a.png", BLANK[1:])
    assert "is 60×39" in load_dataset(tmp_path).problems[0].message
