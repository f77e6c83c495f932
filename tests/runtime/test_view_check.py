"""A view that cannot be judged is a fault, and an ordinary one is not."""

import json
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import STORED, scene

import specks
from specks.runtime.image_stats import ImageStats, image_stats
from specks.runtime.view_check import Appearance
from specks.simulation.guard import foreign
from specks.training.stages.view_check import ViewSettings, learn_appearance

WIDTH, HEIGHT = 960, 800


@cache
def bag(seed, objects=0):
    rng = np.random.default_rng(seed)
    return foreign.scene([foreign.STAPLE] * objects, rng, (WIDTH, HEIGHT))[0]


def part(seed, camera=0):
    """A textured plate on a plain table. Each camera sees it in another place."""
    rng = np.random.default_rng([camera, seed])
    pixels = np.full((320, 400), 40.0)
    x, y = np.array([(20, 20), (200, 20), (110, 150)][camera]) + rng.integers(-4, 5, 2)
    pixels[y : y + 160, x : x + 180] = np.kron(rng.uniform(120, 200, (40, 45)), np.ones((4, 4)))
    return (pixels * rng.uniform(0.9, 1.1) + rng.normal(0, 2, pixels.shape)).astype(np.uint8)


def learn(frames, earlier=None, white=255):
    sizes = [frame.shape[1::-1] for frame in frames]
    return learn_appearance(sizes, frames, white, ViewSettings(), earlier)


def fit(normal, pixels, region=None, white=255):
    return normal.fit(pixels, white, pixels.shape[1::-1], region)


def fault(normal, pixels, region=None, white=255):
    own = fit(normal, pixels, region, white)
    return own.kind if own.distance > normal.limit else None


def noisy(pixels):
    grain = np.resize(np.random.default_rng(0).normal(0, 3, 10_007), pixels.shape)
    return (pixels + grain).clip(0, 255).astype(np.uint8)


def covered(pixels, cover, share, side):
    """The cover comes from the top, left, bottom or right, and its edge is soft."""
    turned = np.rot90(pixels, -side)
    ramp = ((share - np.linspace(0, 1, len(turned))) * 20 + 0.5).clip(0, 1)[:, None, None]
    cover = np.rot90(np.broadcast_to(cover, pixels.shape), -side)
    return noisy(np.rot90(turned * (1 - ramp) + cover * ramp, side))


def streaked(pixels, length, degrees):
    line = np.zeros((length, length), np.float32)
    line[length // 2] = 1
    turn = cv2.getRotationMatrix2D((length // 2,) * 2, degrees, 1)
    kernel = cv2.warpAffine(line, turn, line.shape)
    return noisy(cv2.filter2D(pixels, -1, kernel / kernel.sum()))


@pytest.fixture(scope="module")
def bags():
    return learn([bag(seed) for seed in range(20)])


def test_unseen_bags_pass_with_objects_on_them_and_in_other_light(bags):
    for seed in range(100, 120):
        pixels = cv2.convertScaleAbs(bag(seed, seed % 2 * 10), alpha=0.8 + seed % 3 * 0.15)
        assert fault(bags, pixels) is None


@pytest.mark.parametrize("side", range(4))
@pytest.mark.parametrize(
    ("colour", "share"), [(128, 0.75), (0, 0.25), (190, 0.25), ((30, 90, 200), 0.25), (60, 0.5)]
)
def test_a_partly_covered_view_is_unfamiliar(bags, colour, share, side):
    own = fit(bags, covered(bag(100 + side), colour, share, side))
    assert own.distance > 1 and own.kind == "unfamiliar" and "covered" in own.cause
    if share == 0.25:
        assert own.cause.startswith(f"the {('top', 'left', 'bottom', 'right')[side]} ")


@pytest.mark.parametrize("degrees", [0, 22, 45, 90, 110, 135])
@pytest.mark.parametrize("length", [15, 31])
def test_motion_in_any_direction_is_blur(bags, length, degrees):
    assert fault(bags, streaked(bag(101, 10), length, degrees)) == "blurred"


@pytest.mark.parametrize("side", range(4))
def test_a_smear_over_half_of_the_view_is_blur(bags, side):
    smear = cv2.GaussianBlur(bag(102), (0, 0), 5)
    assert fault(bags, covered(bag(102), smear, 0.5, side)) == "blurred"


def test_dark_saturated_and_empty_views_have_their_own_kinds(bags):
    assert fault(bags, bag(100) // 3) == fault(bags, bag(100) * 0) == "dark"
    assert fault(bags, cv2.convertScaleAbs(bag(100), alpha=2)) == "saturated"
    assert fault(bags, noisy(np.full_like(bag(100), 170))) == "unfamiliar"


def test_the_distance_grows_with_the_trouble(bags):
    distances = [fit(bags, streaked(bag(100), n, 0)).distance for n in (1, 5, 9, 15)]
    assert distances == sorted(set(distances))


def test_only_the_region_counts(bags):
    pixels = covered(bag(100), 0, 0.6, side=1)
    assert fault(bags, pixels, (650, 0, WIDTH, HEIGHT)) is None
    assert fault(bags, pixels, (700, 300, 720, 310)) is None
    assert fault(bags, pixels, (0, 100, 400, 700)) == "dark"
    assert fault(bags, streaked(bag(100), 31, 0), (480, 0, WIDTH, HEIGHT)) == "blurred"


def test_a_model_that_learned_from_the_region_alone_judges_that_region():
    normal = learn([part(seed) for seed in range(10)])
    whole = np.pad(part(50), ((300, 100), (500, 0)), constant_values=255)
    assert fault(normal, whole, (500, 300, 900, 620)) is None
    assert fault(normal, whole, (300, 300, 700, 620))


def test_a_steady_scene_is_compared_by_place():
    normal = learn([part(seed) for seed in range(10)])
    assert not any(fault(normal, part(seed)) for seed in range(50, 80))
    assert fault(normal, part(50), (220, 200, 400, 320)) is None  # Only the table shows here.
    assert fault(normal, part(50, camera=1)) == "unfamiliar"
    flawed = part(50)
    flawed[60:130, 60:130] = 0
    assert fault(normal, flawed) is None


def test_cameras_that_share_a_model_each_keep_their_own_view():
    normal = learn([part(seed, seed % 3) for seed in range(30)])
    assert len(normal.views) == 3 and len(normal.model_dump_json()) < 40_000
    for camera in range(3):
        assert not any(fault(normal, part(seed, camera)) for seed in range(50, 60))
        assert fault(normal, noisy(part(50, camera).clip(0, 40)))


def test_fine_tuning_keeps_the_earlier_views_and_adds_a_new_one():
    earlier = learn([part(seed, seed % 2) for seed in range(20)])
    assert learn([part(seed) for seed in range(30, 42)], earlier).views == earlier.views
    tuned = learn([part(seed, camera=2) for seed in range(12)], earlier)
    assert not any(fault(tuned, part(seed, seed % 3)) for seed in range(50, 65))
    assert fault(tuned, streaked(part(50), 15, 45)) == "blurred"


def as_version_1(frames):
    looks = [image_stats(frame, 255).model_dump() for frame in frames]
    least, most = (
        {name: extreme(look[name] for look in looks) for name in ImageStats.model_fields}
        for extreme in (min, max)
    )
    stored = {"sizes_wh": [frames[0].shape[1::-1]], "least": least, "most": most}
    return Appearance.model_validate_json(json.dumps(stored))


def test_fine_tuning_a_version_1_model_keeps_its_range_and_gains_the_new_check():
    dim = [bag(seed) // 3 for seed in range(100, 110)]
    earlier = as_version_1([bag(seed) for seed in range(20)] + dim[:5])
    tuned = learn([bag(seed) for seed in range(12)], earlier)
    assert not any(fault(tuned, pixels) for pixels in [*dim, bag(110), bag(112)])
    assert fault(tuned, covered(bag(100), 0, 0.25, side=0)) == "unfamiliar"
    assert fault(tuned, streaked(bag(100), 31, 0)) == "blurred"


def test_a_version_1_file_keeps_its_check():
    normal = specks.Detector.load(STORED / "1/run").card.appearance
    assert Appearance.model_validate_json(normal.model_dump_json()) == normal
    pixels = scene(900)[0]
    assert (fault(normal, pixels), fault(normal, pixels // 4)) == (None, "dark")
    assert normal.has_size(128, 96) and not normal.has_size(128, 97)


def test_sizes_within_the_training_range_are_known():
    sizes = [(500, height) for height in range(1235, 1286, 2)]
    normal = learn_appearance(sizes, [part(0)], 255, ViewSettings())
    assert all(normal.has_size(500, height) for height in (1235, 1264, 1285))
    assert not any(normal.has_size(*size) for size in [(501, 1264), (500, 1200), (500, 1320)])


@given(
    shape=st.tuples(st.sampled_from([1, 7, 50, 900]), st.sampled_from([1, 33, 2000])),
    colour=st.sampled_from([(), (3,)]),
    white=st.sampled_from([255, 4095, 65535]),
    count=st.integers(1, 3),
    top=st.sampled_from([0, 1]),
)
def test_any_training_frame_fits_its_own_view(shape, colour, white, count, top):
    rng, dtype = np.random.default_rng(count), np.uint8 if white == 255 else np.uint16
    frames = [rng.integers(0, top * white + 1, shape + colour, dtype) for _ in range(count)]
    normal = learn(frames, white=white)
    assert all(0 <= fit(normal, frame, white=white).distance <= 1 for frame in frames)


def test_a_blank_frame_is_a_fault_even_if_some_training_frames_were_nearly_blank():
    def board(seed, share):
        squares = np.random.default_rng(seed).random((32, 32)) < share
        squares[9, 9] = True
        return np.kron(np.where(squares, 0, 255), np.ones((12, 12))).astype(np.uint8)

    frames = [board(seed, share) for seed, share in enumerate([0] * 3 + [0.1, 0.3, 0.5] * 12)]
    normal = learn(frames)
    assert not any(fault(normal, frame) for frame in frames)
    for level in (120, 200, 255):
        blank = np.full_like(frames[0], level)
        assert fault(normal, blank) and fault(normal, noisy(blank))
