import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import found, sample, scene, specks

from specks.evaluation.scores import Evaluation
from specks.simulation.disturbances import DISTURBANCES
from specks.studies.stress import Stress


def disturbed(name, pixels, level, white=255, seed=0):
    return DISTURBANCES[name].apply(pixels, level, white, np.random.default_rng(seed))


@given(st.sampled_from(sorted(DISTURBANCES)), st.sampled_from([255, 4095]), st.booleans())
def test_levels_go_from_mild_to_severe_and_stay_in_range(name, white, is_colour):
    pixels = scene(1)[0] if white == 255 else scene(1)[0].astype(np.uint16) * 16
    pixels = np.dstack([pixels, pixels // 2, pixels]) if is_colour else pixels
    harm = []
    for level in DISTURBANCES[name].levels:
        worse = disturbed(name, pixels, level, white)
        assert (worse.dtype, worse.ndim) == (pixels.dtype, pixels.ndim) and worse.max() <= white
        same_size = worse.shape == pixels.shape
        harm.append(
            np.abs(worse - pixels.astype(float)).mean()
            if same_size
            else abs(worse.size - pixels.size)
        )
    assert harm[0] > 0 and harm == sorted(harm)


@pytest.mark.parametrize(("name", "variance"), [("defocus", 12**2 / 8), ("vibration", 12**2 / 12)])
def test_a_blur_spreads_a_point_as_its_shape_does(name, variance):
    point = np.zeros((41, 41), np.uint16)
    point[20, 20] = 60000
    spread = disturbed(name, point, 12, 65535) / 60000
    assert spread.sum() == pytest.approx(1, abs=0.01)
    squared = ((np.indices(point.shape) - 20) ** 2).sum(0)
    assert (spread * squared).sum() == pytest.approx(variance, rel=0.04)


def test_noise_light_and_dirt_have_their_stated_amounts():
    grey = np.full((300, 400), 120, np.uint8)
    assert disturbed("noise", grey, 4).std() == pytest.approx(0.04 * 255, rel=0.02)
    assert (disturbed("darker", grey, 30) == 84).all()
    dirty = disturbed("dirt", grey, 25)
    assert (dirty < (120 + int(dirty.min())) / 2).mean() == pytest.approx(0.25, abs=0.03)


def test_stress_agrees_with_eval_and_says_what_is_tolerated(run, shapes, tmp_path):
    result = json.loads(specks("stress", run.path, shapes, "--json", "--out", tmp_path).stdout)
    scores = json.loads(specks("eval", run.path, shapes, "--json").stdout)
    assert result["undisturbed"] == {key: scores[key] for key in ("map50", "recall", "precision")}
    rows = result["disturbances"]
    assert rows["larger"][0]["map50"] > 0.9 and rows["smaller"][0]["map50"] > 0.9
    assert rows["vibration"][-1]["map50"] < 0.7
    assert result["tolerated"]["jpeg"] >= 30 and result["tolerated"]["vibration"] != 25
    assert "Tolerates JPEG quality" in (tmp_path / "report.html").read_text("utf-8")


def test_a_model_that_finds_nothing_is_not_said_to_tolerate_everything():
    blind = Evaluation([sample([0, 0, 9, 9])], [found([], [], [])], (0.5, 0.5), "val")
    result = Stress(blind, {"noise": [{"level": 1, "description": "", "map50": 0, "recall": 0}]})
    assert result.summary()["tolerated"] == {"noise": None}
    assert result.verdict("noise").startswith("Cannot be judged")
