import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops

from specks.measurement.feret import corner_outline, size_of
from specks.measurement.particles import particle_in
from specks.measurement.thickness import particle_size


def rod(length, width, degrees, side=160):
    y, x = np.mgrid[:side, :side] + 0.5 - side / 2
    place = (x - 1j * y) * np.exp(-1j * math.radians(degrees))
    return ((abs(place.real) < length / 2) & (abs(place.imag) < width / 2)).astype(np.uint8)


def mask_size(mask):
    return size_of(corner_outline(mask), mask.sum())


def test_a_block_is_measured_from_its_pixel_corners():
    assert mask_size(np.ones((4, 10), np.uint8))[:4] == pytest.approx((math.hypot(4, 10), 4, 40, 0))


@given(st.floats(60, 130), st.floats(8, 30), st.floats(1, 179))
def test_a_tilted_rod_has_its_own_sides_and_angle(length, width, degrees):
    size = mask_size(mask := rod(length, width, degrees))
    assert size.length == pytest.approx(math.hypot(length, width), abs=1.5)
    assert size.length == pytest.approx(regionprops(mask)[0].feret_diameter_max, abs=1)
    assert size.width == pytest.approx(width, abs=1.5)
    assert size.angle == pytest.approx(degrees, abs=1)
    assert not size.is_curved


def test_a_curved_wire_has_the_length_of_its_midline():
    y, x = np.mgrid[:130, :130] + 0.5 - 65
    size = mask_size(((abs(np.hypot(x, y) - 55) < 3) & (y > 0)).astype(np.uint8))
    assert (size.length, size.width) == pytest.approx((55 * math.pi, 6), rel=0.04)
    assert size.is_curved


@pytest.mark.parametrize("slack", [0, 3])
@pytest.mark.parametrize("look", ["bright", "dark", "hollow"])
def test_a_blurred_outline_is_found_in_a_tight_or_loose_box(look, slack):
    mask = rod(80, 24, 30)
    drawn = mask - cv2.erode(mask, np.ones((7, 7))) if look == "hollow" else mask
    grey = cv2.GaussianBlur(drawn * np.float32(900 if look == "bright" else -60), (0, 0), 1)
    grey += np.random.default_rng(0).normal(100, 3, grey.shape).astype(np.float32)
    x, y, width, height = cv2.boundingRect(mask)
    box = np.array([x - slack, y - slack, x + width + slack, y + height + slack], float)
    particle = particle_in(grey, box)
    assert size_of(particle.outline)[:2] == pytest.approx(mask_size(mask)[:2], rel=0.05)


@pytest.mark.parametrize("degrees", [0, 20, 45])
@pytest.mark.parametrize("width", [3, 5, 8])
def test_a_thin_rod_has_its_width_to_a_fraction_of_a_pixel(width, degrees):
    fine = rod(8 * 50, 8 * width, degrees, 8 * 80)
    cover = cv2.resize(fine.astype(np.float32), (80, 80), interpolation=cv2.INTER_AREA)
    grey = 200 - 90 * cv2.GaussianBlur(cover, (0, 0), 0.6)
    grey += np.random.default_rng(0).normal(0, 3, grey.shape).astype(np.float32)
    x, y, across, down = np.array(cv2.boundingRect(fine)) / 8
    particle = particle_in(grey, np.array([x, y, x + across, y + down]))
    assert particle_size(particle).width == pytest.approx(width, abs=0.4)
