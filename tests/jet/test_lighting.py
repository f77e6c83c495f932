import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jet import rigs
from jet.drawn import Drawing, paper_sized, sphere
from pytest import approx
from support import real

from specks.jet.watcher import Watcher
from specks.sources.frame import Frame

OVAL = Drawing(300, 150, 0).cone(-9, 40, 120).ball(130, 32, stretch=0.8, glint=0.25)


@settings(max_examples=20)
@given(st.integers(40, 215), st.integers(25, 40), st.booleans(), st.integers(0, 3))
def test_exposure_contrast_polarity_and_turns_change_nothing(light, contrast, is_bright, turns):
    pixels = OVAL.pixels(light, light + contrast * (1 if is_bright else -1), noise=1)
    record = Watcher()(Frame(np.rot90(pixels, -turns), "drawn")).record
    assert (record["status"], record["direction"]) == ("ok", ("right", "down", "left", "up")[turns])
    assert record["volume_px"] == approx(sphere(32), rel=0.03)


@pytest.mark.parametrize("degrees", [15, 35, 120])
def test_an_oval_drop_is_measured_about_its_own_axis(watched, degrees):
    drawing = Drawing(300, 300, degrees).cone(-200, 60, 900).ball(160, 32, stretch=0.75)
    assert watched(drawing.pixels())[0]["volume_px"] == approx(sphere(32), rel=0.02)


def test_as_drops_sink_into_the_noise_they_get_a_status_and_never_a_wrong_number(watched):
    drawing, statuses = Drawing(100, 400).jet(24, 90, 60), []
    for contrast in (80, 40, 20, 12, 8, 4):
        [record] = watched(drawing.pixels(150, 150 - contrast, noise=4))
        statuses.append(record["status"])
        wanted = approx(sphere(24), rel=0.06) if record["status"] == "ok" else None
        assert record["volume_px"] == wanted
    assert statuses[:3] == ["ok", "ok", "low-contrast"]


@pytest.mark.parametrize("sigma", [1, 4, 15, 40])
def test_plain_noise_is_no_jet_and_has_no_drops(watched, sigma):
    frames = [Drawing(200, 300).pixels(128, noise=sigma, seed=seed) for seed in range(3)]
    assert {(r["status"], len(r["drops"])) for r in watched(*frames)} == {("no-jet", 0)}


@pytest.mark.parametrize("direction", ["right", "down", "left", "up"])
def test_a_given_direction_is_obeyed(watched, direction):
    assert watched(paper_sized()[:500], direction=direction)[0]["direction"] == direction


@pytest.mark.parametrize("number", [0, 15, 18])
def test_a_real_frame_has_one_volume_on_any_rig(watched, number):
    pixels, y, volume = rigs.measured(rigs.files(real("inkjet"))[number])
    for name in (
        "half contrast",
        "a strip of 400 px",
        "quarter contrast, inverted, turned, a strip",
    ):
        change, direction = rigs.CHANGES[name]
        [record] = watched(change(pixels, y))
        assert record["direction"] == direction
        assert record["volume_px"] == approx(volume, rel=0.03)
