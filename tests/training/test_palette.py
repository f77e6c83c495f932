import cv2
import numpy as np
import pytest
from support import write

from specks import boxes
from specks.evaluation.evaluate import unlabelled_samples
from specks.runtime.card import Preparation
from specks.runtime.palette import bins_of
from specks.runtime.regions import regions_in
from specks.simulation.guard import foreign
from specks.training.stages.palette import build_palette
from specks.training.stages.settings import PaletteRecipe

SIZE, COLOUR = (640, 480), Preparation(channels=3)


def bag(seed):
    return foreign.scene([], np.random.default_rng(seed), SIZE)[0]


def learned(folder, frames, earlier=None):
    for number, pixels in enumerate(frames):
        write(folder / f"{number}.bmp", pixels)
    return build_palette(unlabelled_samples(folder), COLOUR, earlier, PaletteRecipe())


def worst(palette, pixels):
    regions = regions_in(palette.table().take(bins_of(pixels, 255)), *SIZE)
    return regions.xyxy[0], regions.distance[0]


@pytest.fixture(scope="module")
def palette(tmp_path_factory):
    return learned(tmp_path_factory.mktemp("good"), map(bag, range(16)))


@pytest.mark.parametrize("colour", [(40, 150, 70), (235, 200, 40), (20, 20, 20), (200, 60, 200)])
def test_a_cap_of_a_new_colour_stands_far_out_and_is_boxed(palette, colour):
    xyxy, distance = worst(palette, cv2.circle(bag(100), (300, 200), 60, colour, -1))
    assert distance > 1.5 * max(worst(palette, bag(seed))[1] for seed in (100, 101, 102))
    assert boxes.iou(xyxy, np.array([240, 140, 360, 260])) > 0.5


def test_new_good_frames_add_to_the_palette(palette, tmp_path):
    green = cv2.circle(bag(100), (300, 200), 60, (40, 150, 70), -1)
    extended = learned(tmp_path, [green], palette)
    assert worst(extended, green)[1] == worst(extended, bag(0))[1] == 0


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (17, 33, 3), (64, 64)])
def test_a_frame_has_the_same_bins_at_any_depth(shape):
    pixels = np.full(shape, 100, np.uint8)
    assert (bins_of(pixels, 255) == bins_of(pixels * np.uint16(257), 65535)).all()
