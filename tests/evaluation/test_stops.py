import numpy as np
import pytest
from support import NAMES, found, sample

from specks.evaluation.intervals import wilson
from specks.evaluation.stops import Stops, placement_trial

BOX = [0, 0, 10, 10]


def test_wilson_intervals_equal_published_ones():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize("objects", [1, 30])
@pytest.mark.parametrize(("per_frame", "is_caught"), [(9, True), (11, False)])
def test_a_miss_weighs_ten_false_stops_however_many_objects_share_a_frame(
    objects, per_frame, is_caught
):
    shifts, strays = 30 * np.arange(objects)[:, None], 2 * per_frame
    samples = [sample(shifts + BOX), sample([])]
    findings = [
        found(shifts + np.array([2, 2, 8, 20]), [0.3] * objects, [1] * objects),
        found([BOX] * strays, [0.5] * strays, [0] * strays),
    ]
    stops = Stops.of(samples, findings)
    summary = stops.summary(stops.threshold())
    assert summary["missed"]["share"] == (not is_caught)
    assert summary["false_stops"]["share"] == is_caught


def test_the_placement_trial_follows_the_papers_formulas():
    row = placement_trial(np.array([[80, 5, 15], [1, 9, 0], [15, 0, 0]]), NAMES)["disc"]
    assert (row["T"], row["F"], row["E"]) == (80, 5, 15)
    assert [row[key]["share"] for key in ("Pr", "Ac", "missed")] == [0.8, 0.15, 0.15]
