import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import found, sample, scene, write

from specks.evaluation.evaluate import unlabelled_samples
from specks.evaluation.intervals import needed_for, wilson
from specks.runtime.regions import Regions
from specks.runtime.unknown import Candidates, log_distance
from specks.training.data.good_frames import hold_back
from specks.training.stages.false_stops import keep_budget, unknown_scales
from specks.training.stages.settings import CalibrationSettings


@pytest.mark.parametrize(("frames", "budget"), [(30, 0.01), (400, 0.01), (400, 0.1), (2000, 0.02)])
def test_the_supported_rate_holds_for_any_number_of_cameras(frames, budget):
    """With uniform scores, the true rate at a threshold is known exactly."""
    rng, cameras = np.random.default_rng(0), np.arange(1, 17)
    kept = [keep_budget(0.9 * rng.random(frames), 0, budget, 0.25) for _ in range(100)]
    true_rates = 1 - np.minimum(np.array([own.thresholds for own in kept]) / 0.9, 1) ** cameras
    supported = np.array([own.supported for own in kept])
    assert (true_rates <= supported).mean(0).min() >= 0.93
    is_enough = frames >= np.array([needed_for(budget / count) for count in cameras])
    assert ((supported <= budget) == is_enough).all()
    if budget == 0.1:  # The budget is spent, since a higher threshold would pass more objects.
        assert true_rates[:, 0].mean() > 0.06


@given(st.floats(0.0005, 0.5))
def test_the_frames_needed_are_the_fewest_that_support_a_budget(budget):
    needed = needed_for(budget)
    assert wilson(0, needed)[1] <= budget + 1e-12 < wilson(0, needed - 1)[1] + 1e-11


def test_faults_use_up_the_budget():
    scores = np.linspace(0, 0.9, 990)
    plain, some, many = (keep_budget(scores, faults, 0.02, 0.25) for faults in (0, 6, 40))
    assert plain.thresholds[0] < some.thresholds[0] < many.thresholds[0]
    assert some.supported[0] <= 0.02 < 40 / 1030 < many.supported[0]


def test_a_few_good_frames_may_raise_the_threshold_but_not_lower_it():
    assert keep_budget(np.array([0.1, 0.2]), 0, 0.01, 0.6).thresholds[0] == 0.6
    assert 0.7 < keep_budget(np.float32([0.1, 0.7]), 0, 0.01, 0.6).thresholds[0] < 0.701


def test_an_unknown_scale_reaches_its_anchor_on_the_share_that_was_asked_for():
    rng, nothing = np.random.default_rng(0), found([], [], [])
    distances = 0.2 * np.exp(rng.exponential(0.1, (2, 4000)))
    good = [Candidates(nothing, Regions(np.zeros((1, 4)), own[None])) for own in distances[0]]
    scale = unknown_scales(good, None, 0.02, 0.7, CalibrationSettings()).memory
    assert (scale.confidence(log_distance(distances[1])) >= 0.7).mean() == pytest.approx(0.02, 0.3)


@pytest.mark.parametrize(("count", "held"), [(6, 3), (7, 3), (150, 75), (10_000, 1750)])
def test_up_to_half_is_held_back_and_every_camera_is_on_both_sides(count, held):
    good = [sample([], name=f"camera{2 * n // count}/{n}.png") for n in range(count)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("specks.training.data.good_frames.identical_files", lambda *_: set())
        chosen = hold_back(good, [], 0.01)
    assert len(chosen) == held
    for side in (chosen, set(good) - chosen):
        assert {own.name[:7] for own in side} == {"camera0", "camera1"}


def test_a_copy_of_a_frame_that_teaches_is_not_held_back(tmp_path):
    for number, seed in enumerate([0, 0, 1, 2, 3, 4]):
        write(tmp_path / f"{number}.png", scene(seed, count=0)[0])
    assert {own.name for own in hold_back(unlabelled_samples(tmp_path), [], 0.01)} == {
        "3.png",
        "5.png",
    }
