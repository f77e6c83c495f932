from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jet.drawn import Drawing, paper_sized

from specks.errors import SpecksError
from specks.jet.monitor.good import GoodState
from specks.jet.monitor.status import AlarmDebouncer
from specks.jet.watcher import Watcher
from specks.sources.frame import Frame

ALL = range(99)


def empty(**optics):
    return Drawing(136, 1020).pixels(**optics)


def unbroken():
    return Drawing(136, 1020).cone(-9, 2000, 20)


def stained():
    y, x = np.ogrid[:1020, :136]
    spots = ((68, 695, 5), (90, 820, 3), (30, 400, 15))
    passed = 1 - sum(0.25 * np.exp(-((x - a) ** 2 + (y - b) ** 2) / 2 / s**2) for a, b, s in spots)
    return (paper_sized() * passed).astype(np.uint8)


@pytest.mark.parametrize(
    ("status", "frame"),
    [
        ("ok", paper_sized),
        ("ok", stained),
        ("ok", lambda: paper_sized(tails=[0], satellites=[1, 2])),
        (
            "satellites",
            lambda: Drawing(136, 800).jet(40, 180, 104, satellites=ALL, glint=0.3).pixels(ink=150),
        ),
        ("no-jet", lambda: Drawing(136, 400).ball(200, 30).pixels(ink=150)),
        ("tails", lambda: paper_sized(tails=range(6))),
        ("satellites", lambda: paper_sized(satellites=[9])),
        ("satellites", lambda: paper_sized(breakoff=0, satellites=[1])),
        ("no-breakoff", lambda: unbroken().pixels()),
        ("no-breakoff", lambda: unbroken().ball(500, 12, across=40).pixels()),
        ("no-breakoff", lambda: Drawing(136, 400).cone(-9, 150, 13).ball(150, 26).pixels()),
        ("no-jet", empty),
        ("no-jet", lambda: Drawing(136, 1020).cone(-9, 60, 70).pixels()),
        ("no-picture", lambda: empty(light=4, ink=0)),
        ("no-picture", lambda: empty(light=255, noise=0)),
        ("no-picture", lambda: empty(noise=0)),
    ],
)
def test_the_status_of_a_frame(watched, status, frame):
    assert watched(frame())[0]["status"] == status


def test_one_odd_frame_raises_nothing_and_an_intermittent_fault_holds(watched):
    clean, faulty = paper_sized(), paper_sized(satellites=ALL)
    frames = [clean] * 8 + [faulty] + [clean] * 8 + [faulty, clean] * 8 + [clean] * 8
    statuses = [record["status"] for record in watched(*frames)]
    assert [status for status, _ in groupby(statuses)] == ["ok", "satellites", "ok"]
    assert statuses.index("satellites") == 21


def test_dust_does_not_pass_for_a_jet_that_has_stopped(watched):
    dust = Drawing(136, 1020).ball(500, 10, across=40).pixels()
    assert watched(paper_sized(), dust)[1]["status"] == "no-jet"


def lone(along, seed=0, nozzle=False):
    return Drawing(136, 400).cone(-9, 40 * nozzle, 70).ball(along, 26).pixels(seed=seed)


def seen(records):
    return [record["seen"] == [] for record in records]


def test_a_lone_speck_is_no_jet_until_it_moves(watched):
    still = [lone(200, seed) for seed in range(3)]
    assert {record["status"] for record in watched(*still)} == {"no-jet"}
    assert seen(watched(*map(lone, (100, 110, 120)))) == [False, True, True]
    assert seen(watched(*still, still_drop=True)) == [True] * 3
    speck = Drawing(136, 1020).ball(500, 24, across=40).pixels()
    assert seen(watched(paper_sized(), speck)) == [True, False]


def test_a_drop_may_stand_below_its_nozzle_unless_the_strobe_is_swept(watched):
    frames = [lone(200, nozzle=True)] * 10
    assert seen(watched(*frames)) == [True] * 10
    assert watched(*frames, delay_step_us=5)[-1]["status"] == "no-jet"


def test_dust_does_not_hide_a_larger_drop_that_comes_later(watched):
    drawing = Drawing(300, 600).ball(500, 11, across=110)
    records = watched(drawing.pixels(), drawing.ball(200, 70).pixels())
    assert records[1]["diameter_px"] == pytest.approx(70, rel=0.01)


def test_a_camera_that_repeats_itself_is_frozen():
    watcher, frame = Watcher(), Frame(paper_sized(), "basler:1")
    assert [watcher(frame).record["status"] for _ in range(2)] == ["ok", "no-picture"]


@given(st.lists(st.sampled_from([[], [], ["no-jet"], ["no-picture"], ["tails"]]), max_size=60))
def test_no_drops_is_never_ok_and_an_alarm_lasts(frames):
    debouncer = AlarmDebouncer(8)
    alarms = [debouncer.update(seen) for seen in frames]
    for seen, standing in zip(frames, alarms, strict=True):
        assert seen in ([], ["tails"]) or standing[0] == seen[0]
    spells = [(is_up, len(list(run))) for is_up, run in groupby(map(bool, alarms))]
    assert all(length >= 8 for is_up, length in spells[:-1] if is_up)


@pytest.fixture
def good(watched, tmp_path):
    GoodState.of(watched(*map(paper_sized, range(3)))).save(tmp_path / "good.toml")
    return tmp_path / "good.toml"


@pytest.mark.parametrize(
    ("change", "drifted"),
    [
        ({"seed": 9, "breakoff": 205}, []),
        ({"breakoff": 260}, ["breakoff"]),
        ({"spacing": 63}, ["spacing"]),
        ({"diameter": 26}, ["volume"]),
    ],
)
def test_drift_from_a_good_state(watched, good, change, drifted):
    [record] = watched(paper_sized(**change), good=good)
    assert (record["status"], record["drifted"]) == ("drift" if drifted else "ok", drifted)


def test_a_good_state_must_be_good_and_fit(watched, good):
    with pytest.raises(SpecksError, match="only 0 of 1 frames are good"):
        GoodState.of(watched(empty()))
    with pytest.raises(SpecksError, match="recorded at 136×1020"):
        watched(paper_sized()[:900], good=good)
    good.write_text(good.read_text().replace("format_version = 1", "format_version = 3"))
    with pytest.raises(SpecksError, match="upgrade Specks"):
        watched(good=good)


def test_a_good_state_of_format_version_1_opens(watched, tmp_path):
    text = "format_version = 1\nsize = [136, 1020]\nangle_deg = { value = 2.5, tolerance = 1.0 }\n"
    (tmp_path / "good.toml").write_text(text)
    assert watched(paper_sized(), good=tmp_path / "good.toml")[0]["drifted"] == ["angle"]
