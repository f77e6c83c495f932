import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import found, sample, scene, write

from specks.evaluation.evaluate import unlabelled_samples
from specks.evaluation.intervals import needed_for, wilson
from specks.runtime.regions import Regions
from specks.runtime.unknown import Candidates, combined, log_distance
from specks.training.data.good_frames import hold_back
from specks.training.model import Model
from specks.training.stages.calibration import Calibration, Searched
from specks.training.stages.false_stops import keep_budget, known_anchor, unknown_scales
from specks.training.stages.settings import CalibrationSettings
from specks.training.storage import load_weights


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


@pytest.mark.parametrize(("frames", "is_raised"), [(160, False), (400, True), (2000, False)])
def test_an_odd_good_frame_raises_the_known_classes_threshold_only_to_keep_the_budget(
    run, frames, is_raised
):
    names, plan = ("disc", "square", "unknown"), load_weights(run)[0].plan
    changes = {"finds_unknown": True, "painted_class": 2, "false_stops": 0.01}
    plan = plan.model_copy(
        update=changes | {"spec": plan.spec.model_copy(update={"class_names": names})}
    )
    painted = np.r_[np.linspace(0.2, 0.4, frames - 1), 0.47]
    good = [
        Searched(
            sample([]),
            Candidates(found([[0, 0, 9, 9], [50, 50, 59, 59]], [*pair], [0, 2], names), None),
        )
        for pair in zip(np.linspace(0.5, 0.1, frames), painted, strict=True)
    ]
    calibration = Calibration(plan, [], good, False, np.array([50, 50, 0]), None)
    card = calibration.card(Model(plan.spec).card())
    assert (card.stop_threshold > 0.55) == is_raised
    assert (card.false_stops.supported[0] <= 0.01) == (frames > 381)
    stops = sum(combined(own.candidates, card).confidence[0] >= card.stop_threshold for own in good)
    assert card.false_stops.supported[0] >= wilson(stops, frames)[1]


def test_one_odd_good_frame_does_not_lift_the_scale_of_unknown_findings():
    scores = np.random.default_rng(0).uniform(0.05, 0.3, 75)
    usual, odd = (
        known_anchor(own, 0.01, 0.25, CalibrationSettings()) for own in (scores, np.r_[scores, 0.8])
    )
    assert usual <= odd < 0.45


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
