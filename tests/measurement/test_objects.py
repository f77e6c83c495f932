from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import found, real

from specks.measurement.objects import measure_objects
from specks.simulation.crystals import scene, wires


def measured(pixels, xyxy, outlines=None):
    objects = replace(found(xyxy, [1] * len(xyxy), [0] * len(xyxy)), outlines=outlines)
    return [own for own, _ in measure_objects(pixels.astype(np.float32), objects)]


@pytest.mark.parametrize("contrast", [120, -60])
@pytest.mark.parametrize("seed", range(3))
def test_discs_that_merge_in_a_chain_each_get_their_own_size(seed, contrast):
    rng = np.random.default_rng(seed)
    radii = rng.uniform(10, 30, 8)
    steps = 0.92 * (radii[1:] + radii[:-1]) * np.exp(1j * rng.uniform(-0.7, 0.7, 7))
    centres = 50 + 200j + np.r_[0, steps.cumsum()]
    y, x = np.indices((400, 480)) + 0.5
    cover = (radii - abs((x + 1j * y)[..., None] - centres) + 0.5).max(2).clip(0, 1)
    pixels = 100 + contrast * cv2.GaussianBlur(cover, (0, 0), 0.8) + rng.normal(0, 4, x.shape)
    middles = np.c_[centres.real, centres.imag]
    discs = measured(pixels, np.c_[middles - radii[:, None], middles + radii[:, None]])
    assert [own.flag for own in discs] == [""] * 8
    assert [own.diameter for own in discs] == pytest.approx(2 * radii, rel=0.06)


@pytest.mark.parametrize("has_outlines", [False, True])
def test_wires_that_cross_get_their_lengths(has_outlines):
    rng = np.random.default_rng(0)
    crossing = (shapes := wires.scatter(rng))[:16]
    outlines = [own.points for own in crossing] if has_outlines else None
    objects = measured(scene.render([], rng, loose=shapes), [w.xyxy for w in crossing], outlines)
    pairs = zip(objects, crossing, strict=True)
    errors = [own.length / wire.length - 1 for own, wire in pairs if own.flag != "cut"]
    assert len(errors) > 10
    assert np.median(np.abs(errors)) < 0.03


def test_a_class_with_no_learned_outline_is_traced():
    pixels = np.zeros((60, 90))
    pixels[20:40, 50:70] = 100
    outlines = [np.array([[10.0, 10], [40, 10], [10, 50]]), np.empty((0, 2))]
    triangle, square = measured(pixels, [[10, 10, 40, 50], [50, 20, 70, 40]], outlines)
    assert (triangle.length, triangle.width, triangle.area) == (50, 24, 600)
    assert square.area == pytest.approx(400, rel=0.03)


def test_a_real_powder_is_sized_from_its_boxes():
    errors = []
    for file in sorted((real("particles") / "images").iterdir())[::4]:
        masks = cv2.imread(str(file.parents[1] / "masks" / file.name), cv2.IMREAD_UNCHANGED)
        each = [(masks == number).astype(np.uint8) for number in np.unique(masks[masks > 0])]
        xywh = np.array([cv2.boundingRect(mask) for mask in each])
        pixels = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        objects = measured(pixels, np.c_[xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        pairs = zip(objects, each, strict=True)
        errors += [
            ((own.area or 0) / mask.sum()) ** 0.5 - 1 for own, mask in pairs if own.flag != "cut"
        ]
    assert np.mean(np.abs(errors) < 0.2) > 0.95
    assert abs(np.median(errors)) < 0.05


@pytest.mark.parametrize("corners", [3, 4, 6])
def test_a_plate_is_measured_to_its_corners_though_its_learned_outline_is_round(corners):
    def ring(radius, count):
        turns = radius * np.exp(2j * np.pi * np.arange(count) / count)
        return 60 + np.c_[turns.real, turns.imag]

    plate, large = ring(30, corners), np.full((960, 960), 200, np.uint8)
    cv2.fillPoly(large, [(8 * plate).round().astype(np.int32)], 60)
    pixels = cv2.resize(large, (120, 120), interpolation=cv2.INTER_AREA)
    (own,) = measured(pixels, [[*plate.min(0), *plate.max(0)]], [ring(22, 32)])
    assert own.length == pytest.approx(np.linalg.norm(plate - plate[0], axis=1).max(), rel=0.04)
