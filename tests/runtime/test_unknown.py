import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import found

from specks.runtime.card import Scale, UnknownScales
from specks.runtime.regions import Regions
from specks.runtime.unknown import Candidates, combined

NAMES = "disc", "square", "unknown"
SURE, USUAL = 2.0, 0.2  # These distances map to about 0.67 and 0.17.


@pytest.fixture(scope="module")
def joined(detector):
    same = Scale(gain=1, offset=0)
    changes = {"class_names": NAMES, "thresholds": (0.5,) * 3, "stop_threshold": 0.5}
    unknown = UnknownScales(painted=same, memory=same)
    card = detector.card.model_copy(update=changes | {"unknown": unknown})

    def join(rows, regions):
        rows, regions = np.reshape(rows, (-1, 6)), np.reshape(regions, (-1, 5))
        own = found(rows[:, :4], rows[:, 4], rows[:, 5], NAMES)
        return combined(Candidates(own, Regions(regions[:, :4], regions[:, 4], 20)), card)

    return join


def sure(findings):
    findings = findings[findings.confidence >= 0.5]
    return list(zip(findings.labels, findings.xyxy.tolist(), strict=True))


def test_a_known_object_is_reported_once(joined):
    rows = [[100, 100, 110, 110, 0.6, 0], [101, 99, 109, 112, 0.9, 2]]
    findings = joined(rows, [80, 80, 120, 140, SURE])
    assert sure(findings) == [("disc", [100, 100, 110, 110])]
    assert findings.confidence[0] == pytest.approx(0.9)


def test_a_faint_guess_at_a_class_does_not_name_an_unknown_object(joined):
    rows = [[100, 100, 110, 110, 0.1, 0], [101, 99, 109, 112, 0.9, 2]]
    assert sure(joined(rows, [80, 80, 120, 140, SURE])) == [("unknown", [101, 99, 109, 112])]


def test_a_large_object_is_one_finding_beside_a_known_one_on_it(joined):
    pieces = [[x, 100, x + 20, 120, 0.8, 2] for x in (100, 300, 500)]
    findings = joined([*pieces, [200, 200, 210, 210, 0.7, 1]], [100, 100, 600, 500, SURE])
    assert sure(findings) == [("unknown", [100, 100, 600, 500]), ("square", [200, 200, 210, 210])]


def test_pieces_that_fill_a_region_become_that_region(joined):
    pieces = [[x, y, x + 15, y + 15, 0.8, 2] for x in (100, 160, 220) for y in (100, 160, 220)]
    assert sure(joined(pieces, [100, 100, 240, 240, SURE])) == [("unknown", [100, 100, 240, 240])]


def test_an_ordinary_region_swallows_nothing(joined):
    findings = joined([100, 100, 110, 110, 0.9, 2], [0, 0, 900, 900, USUAL])
    assert sure(findings) == [("unknown", [100, 100, 110, 110])]


@given(st.integers(0, 10_000))
def test_joining_never_lowers_the_score_of_a_frame(joined, seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 200, (12, 2))
    xyxy = np.c_[corners, corners + rng.uniform(5, 80, (12, 2))]
    confidence, distance = rng.uniform(0.05, 0.95, 9), rng.uniform(0.1, 2, 3)
    findings = joined(
        np.c_[xyxy[:9], confidence, rng.integers(3, size=9)], np.c_[xyxy[9:], distance]
    )
    highest = max(confidence.max(), (distance / (1 + distance)).max())
    assert findings.confidence[0] == pytest.approx(highest, abs=1e-3)
    assert (np.diff(findings.confidence) <= 0).all()
