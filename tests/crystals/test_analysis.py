import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from screens import emulsion, grid
from support import found

from specks.crystals.analysis import frame_record
from specks.crystals.fields import FieldOfView
from specks.simulation.crystals import scene
from specks.simulation.crystals.dataset import CONDITIONS, droplets_of
from specks.simulation.crystals.shapes import CLASS_NAMES, grow
from specks.sources.frame import Frame


def inspected(pixels, xyxy):
    boxes = found(xyxy, [1] * len(xyxy), [0] * len(xyxy))
    record = json.dumps(frame_record(Frame(pixels, "a"), boxes), allow_nan=False)
    return FieldOfView.of("a", json.loads(record))


def around(centres, radii):
    radii = np.reshape(radii, (-1, 1))
    return np.c_[centres - radii, centres + radii + 1]


@pytest.mark.parametrize("glows", [False, True])
def test_simulated_crystals_get_their_droplet_and_their_length(glows):
    rng = np.random.default_rng(3)
    droplets = droplets_of(CONDITIONS[7], rng)
    pairs = [(d, s) for d in droplets if (abs(d.centre - 320) < 250).all() for s in d.crystals]
    field = inspected(scene.render(droplets, rng, glows), [shape.xyxy for _, shape in pairs])
    errors = []
    for (droplet, shape), crystal in zip(pairs, field.crystals, strict=True):
        assert field.circles[crystal.droplet] == pytest.approx(
            [*droplet.centre, droplet.radius], abs=droplet.radius / 8
        )
        assert crystal.flag == "" or len(droplet.crystals) > 1, CLASS_NAMES[shape.form]
        errors += [] if crystal.flag else [crystal.length / shape.length - 1]
    assert len(errors) > 10
    assert np.median(np.abs(errors)) < 0.03


def test_cut_and_invisible_crystals_are_flagged_and_crossing_ones_are_sized():
    pixels = np.full((200, 300), 60, np.uint8)
    ends = [
        (20, 20, 80, 80),
        (20, 80, 80, 20),
        (120, 20, 180, 80),
        (140, 20, 200, 80),
        (270, 150, 310, 150),
    ]
    xyxy = []
    for x1, y1, x2, y2 in ends:
        x, y, width, height = cv2.boundingRect(
            own := cv2.line(pixels * 0, (x1, y1), (x2, y2), 200, 6)
        )
        xyxy.append([x, y, x + width, y + height])
        pixels = np.maximum(pixels, own)
    crystals = inspected(pixels, [*xyxy, [50, 130, 90, 170]]).crystals
    assert [crystal.flag for crystal in crystals] == ["", "", "", "", "cut", "unclear"]
    assert [c.length for c in crystals[:4]] == pytest.approx([60 * 2**0.5 + 7] * 4, rel=0.04)


def test_round_particles_of_a_slurry_are_no_droplets():
    pixels, radii = np.full((210, 270), 60, np.uint8), np.linspace(12, 26, 12).astype(int)
    for centre, radius in zip(grid().tolist(), radii.tolist(), strict=True):
        cv2.circle(pixels, centre, radius, 200, -1)
    assert len(inspected(pixels, []).droplets) >= 10
    field = inspected(pixels, around(grid(), radii))
    assert not field.droplets
    assert [c.length for c in field.crystals] == pytest.approx(2 * radii + 1, abs=1.2)


def test_droplets_that_jelly_fills_are_still_droplets():
    glowing = np.full((210, 270), 20, np.uint8)
    for centre in grid().tolist():
        cv2.circle(glowing, centre, 26, 150, -1)
    for pixels in (emulsion("." * 12), glowing):
        contents = inspected(pixels, around(grid(), 26)).droplets.values()
        assert list(map(len, contents)) == [1] * 12


@given(st.integers(1, 90), st.integers(1, 90), st.integers(0, 3), st.integers(0, 99))
def test_any_frame_and_boxes_give_a_record(width, height, spread, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 40**spread + 1, (height, width)).astype(np.uint16)
    xyxy = np.sort(rng.random((5, 2, 2)) * [width, height], 1).reshape(5, 4)
    crystals = inspected(pixels, xyxy).crystals
    assert len(crystals) == 5
    assert all(c.flag or c.length >= c.width > 0 for c in crystals)


@pytest.mark.parametrize("forms", [[0, 1, 2, 3], [2], [3]])
@pytest.mark.parametrize("glows", [False, True])
def test_a_slurry_of_roundish_forms_has_no_droplets(forms, glows):
    rng = np.random.default_rng(0)
    shapes = [grow(rng.choice(forms), 1, rng).moved(rng.uniform(30, 610, 2)) for _ in range(40)]
    pixels = scene.render([], rng, glows, loose=shapes)
    assert not inspected(pixels, [shape.xyxy for shape in shapes]).droplets
