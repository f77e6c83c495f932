from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jet import rigs
from jet.drawn import any_row, drawn_row, paper_sized, sphere
from pytest import approx
from support import real

from specks.errors import SpecksError
from specks.jet.monitor.good import GoodState
from specks.jet.monitor.row import nozzle_places


def named(record):
    return record["missing"], record["weak"], record["deflected"]


def row(jets=None, seed=0, **options):
    return drawn_row(5, jets=jets, length=300, **options).pixels(seed=seed)


@pytest.mark.parametrize("seed", range(6))
def test_any_row_has_its_dead_nozzles_named_and_the_rest_measured(watched, seed):
    pixels, count, dead, diameter = any_row(seed)
    [record] = watched(pixels, nozzles=count)
    assert named(record) == (dead, [], [])
    volumes = [None if n + 1 in dead else approx(sphere(diameter), rel=0.03) for n in range(count)]
    assert [jet["volume_px"] for jet in record["jets"]] == volumes


def test_each_jet_has_the_keys_of_a_single_one_and_the_row_has_the_gravest_status(watched):
    [single] = watched(paper_sized())
    assert single["jets"] == [{key: value for key, value in single.items() if key != "jets"}]
    [record] = watched(row({2: None, 4: {"diameter": 16}, 5: {"degrees": 3}}), nozzles=5)
    assert [jet["status"] for jet in record["jets"]] == ["ok", "no-jet", "ok", "weak", "deflected"]
    assert (record["status"], named(record)) == ("no-jet", ([2], [4], [5]))
    assert all(each.keys() >= single["jets"][0].keys() for each in (record, *record["jets"]))


def test_the_pitch_is_no_velocity_and_a_row_is_remembered_when_it_dies(watched):
    frames = (row(jets, on_demand=True, plate=40) for jets in ({}, dict.fromkeys([1, 2, 3, 5])))
    whole, dying = watched(*frames, frequency_hz=1000)
    assert (whole["status"], len(whole["jets"]), whole["velocity_px_s"]) == ("ok", 5, None)
    assert (dying["status"], dying["missing"]) == ("no-jet", [1, 2, 3, 5])


def test_a_drop_on_demand_that_lags_is_weak(watched, tmp_path):
    even, lagging = (row(jets, on_demand=True, plate=40) for jets in ({}, {3: {"along": 110}}))
    GoodState.of(watched(even)).save(good := tmp_path / "good.toml")
    for settings in ({}, {"good": good}):
        assert named(watched(lagging, **settings)[0]) == ([], [3], [])


@pytest.mark.parametrize(("number", "pitch"), [(3, 250), (15, 400), (18, 400)])
def test_three_real_nozzles_side_by_side_are_three_jets(watched, number, pitch):
    pixels, y, volume = rigs.measured(rigs.files(real("inkjet"))[number])
    frames = (rigs.tiled([pixels] * 3, [y] * 3, dead, pitch) for dead in ([], [1, 3]))
    whole, dying = watched(*frames)
    assert [jet["volume_px"] for jet in whole["jets"]] == approx([volume] * 3, rel=0.03)
    assert (named(whole), whole["spacing_px"], dying["missing"]) == (([], [], []), None, [1, 3])


def test_more_jets_than_nozzles_is_said(watched, caplog):
    watched(row(), row(), nozzles=3)
    assert caplog.text.count("5 jets are in view") == 1


def test_a_rows_good_state_names_nozzles_without_their_count(watched, tmp_path):
    GoodState.of(watched(row(), row(seed=1))).save(good := tmp_path / "good.toml")
    assert watched(row(seed=2), good=good)[0]["status"] == "ok"
    [record] = watched(row({1: None, 2: {"diameter": 19}, 4: {"degrees": 2}}), good=good)
    assert named(record) == ([1], [2], [4])
    with pytest.raises(SpecksError, match="the good state has 5"):
        watched(good=good, nozzles=4)
    with pytest.raises(SpecksError, match="nothing is saved"):
        GoodState.of(watched(row({2: None})))


def test_a_stored_good_state_of_a_row_opens_whole():
    good = GoodState.load(Path(__file__).with_name("good-row.toml"))
    assert (good.format_version, good.direction, good.places) == (2, "down", [42, 102])
    assert [len(jet.bands) for jet in good.jets] == [5, 5]


@given(st.lists(st.booleans(), min_size=2, max_size=32).filter(any), st.floats(20, 200))
def test_dead_nozzles_are_placed_in_a_row_that_fills_the_view(is_live, pitch):
    places = [(number + 0.5) * pitch for number in range(len(is_live))]
    seen = [place for place, own in zip(places, is_live, strict=True) if own]
    assert nozzle_places(seen, len(places), (0, len(places) * pitch)) == approx(places)
