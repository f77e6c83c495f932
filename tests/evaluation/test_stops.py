import numpy as np
import pytest
from support import NAMES, found, sample

from specks.evaluation.intervals import wilson
from specks.evaluation.stops import Stops, placement_trial

BOX = [0, 0, 10, 10]


def test_wilson_intervals_equal_published_ones():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def in_a_row(confidences):
    xyxy = 30 * np.arange(len(confidences))[:, None] + BOX
    return xyxy, found(xyxy + 3, confidences, [1] * len(xyxy))


@pytest.mark.parametrize("per_frame", [100, 500])
@pytest.mark.parametrize(("stopped", "is_caught"), [(9, True), (12, False)])
def test_one_miss_in_a_hundred_weighs_ten_false_stops_in_a_hundred(per_frame, stopped, is_caught):
    xyxy, findings = in_a_row(([0.3] + [0.9] * 99) * (per_frame // 100))
    strays = [in_a_row([0.5 if frame < stopped else 0.01])[1] for frame in range(99)]
    stops = Stops.of([sample(xyxy)] + [sample([])] * 99, [findings, *strays])
    summary = stops.summary(stops.threshold())
    assert summary["missed"]["share"] == (0 if is_caught else 0.01)
    assert summary["false_stops"]["count"] == stopped * is_caught


def test_a_crowd_of_strays_does_not_buy_many_misses():
    xyxy, findings = in_a_row([0.3, 0.9])
    stops = Stops.of([sample(xyxy), sample([])], [findings, in_a_row([0.5] * 40)[1]])
    assert stops.threshold() <= 0.3


def test_the_placement_trial_follows_the_papers_formulas():
    row = placement_trial(np.array([[80, 5, 15], [1, 9, 0], [15, 0, 0]]), NAMES)["disc"]
    assert (row["T"], row["F"], row["E"]) == (80, 5, 15)
    assert [row[key]["share"] for key in ("Pr", "Ac", "missed")] == [0.8, 0.15, 0.15]
