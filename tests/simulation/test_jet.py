import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specks.datasets.load import load_dataset
from specks.jet.settings import WatchSettings
from specks.jet.watcher import Watcher
from specks.simulation.jet import liquid
from specks.simulation.jet.breakup import continuous
from specks.simulation.jet.dataset import simulate
from specks.simulation.jet.scene import CONDITIONS, Rig, breakup, scene
from specks.simulation.jet.variety import any_rig
from specks.sources.reader import read_image


@pytest.mark.parametrize("condition", range(9))
def test_boxes_hug_dark_drops(condition):
    rng = np.random.default_rng(condition)
    pixels, drops, _ = scene(*CONDITIONS[condition], Rig.random(rng, "down"), rng)
    assert pixels.shape == (1020, 136)
    assert {liquid.BALL, liquid.STICK_TOGETHER} <= set(drops.class_id)
    for x1, y1, x2, y2 in drops.xyxy[drops.class_id == liquid.BALL][:-1].round().astype(int):
        row = pixels[(y1 + y2) // 2]
        assert max(row[x1 + 2], row[x2 - 3]) < min(row[x1 - 3], row[x2 + 2])


@given(st.floats(70, 220), st.floats(38, 55), st.floats(0, 1))
def test_every_wavelength_keeps_the_volume_that_left_the_nozzle(amplitude, pressure, phase):
    jet = breakup(amplitude, pressure, 4.5, phase)
    parts = continuous(jet, 1400, np.random.default_rng(0)).parts
    free = [part for part in parts if part.class_id != liquid.STICK_TOGETHER]
    periods = sum(part.class_id != liquid.SATELLITE for part in free)
    poured = periods * math.pi * (30 / 4.5) ** 2 * jet.wavelength
    assert sum(part.volume for part in free) == pytest.approx(poured, rel=0.005)


def test_the_settings_act_as_on_a_real_jet():
    weak, usual, hard, fast = (
        breakup(*s, 1, 0) for s in ((80, 40), (140, 40), (200, 40), (140, 53))
    )
    assert weak.breakoff > usual.breakoff > hard.breakoff
    assert weak.satellite_life > usual.satellite_life and hard.tail_life > usual.tail_life
    assert fast.breakoff > usual.breakoff
    assert fast.wavelength / usual.wavelength == pytest.approx(math.sqrt(53 / 40))
    rayleigh = replace(usual, wavelength=4.51 * 60)
    assert rayleigh.volume / 1000 == pytest.approx(765, abs=1)


def test_the_set_holds_out_two_conditions_and_its_truth_is_what_is_measured(tmp_path):
    simulate(tmp_path / "set", 9)
    splits = {
        s.name.partition("condition")[2][0]: s.split for s in load_dataset(tmp_path / "set").samples
    }
    assert splits == dict.fromkeys("1234567", "train") | dict.fromkeys("89", "test")
    for truth in map(json.loads, (tmp_path / "set/truth.jsonl").read_text().splitlines()):
        settings = WatchSettings(um_per_px=truth["um_per_px"], frequency_hz=truth["frequency_hz"])
        record = Watcher(settings)(read_image(tmp_path / "set" / truth["source"])).record
        assert record["direction"] == truth["direction"]
        for key in ("velocity_m_s", "breakoff_um"):
            assert record[key] == pytest.approx(truth[key], rel=0.01)


def test_the_starters_frames_repeat_with_their_seed_and_show_every_state():
    scenes = [any_rig(np.random.default_rng(seed)) for seed in (*range(30), 0)]
    assert np.array_equal(scenes[0][0], scenes[-1][0])
    assert set(np.concatenate([class_id for *_, class_id in scenes])) == {0, 1, 2, 3}
