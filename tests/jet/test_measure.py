import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jet.drawn import Drawing, any_jet, paper_sized, sphere
from pytest import approx
from support import real

from specks import read_frames
from specks.jet.vision.starter import STARTER
from specks.jet.watcher import Watcher
from specks.sources.frame import Frame


def labels(record):
    return [drop["label"] for drop in record["drops"]]


@pytest.mark.parametrize("seed", range(24))
def test_any_rig_is_measured_from_its_first_frame(watched, seed):
    pixels, truth = any_jet(seed)
    [record] = watched(pixels, um_per_px=4, frequency_hz=50_000)
    assert (record["status"], record["direction"]) == ("ok", truth.direction)
    volumes = [drop["volume_pl"] for drop in record["drops"] if drop["label"] == "ball"]
    assert len(volumes) >= 4
    assert volumes == approx([sphere(4 * truth.diameter) / 1000] * len(volumes), rel=0.03)
    assert record["velocity_m_s"] == approx(4e-6 * truth.spacing * 50_000, rel=0.002)
    assert record["breakoff_um"] == approx(4 * truth.breakoff, abs=4 * 2.5)
    assert record["angle_deg"] == approx(truth.angle, abs=0.1)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 35, 230])
def test_the_four_states_whichever_way_the_jet_runs(watched, degrees):
    drawing = Drawing(400, 400, degrees).cone(-30, 100, 13).ball(100, 26)
    drawing.cone(140, 180, 2, 10).ball(180, 26).ball(230, 8).ball(265, 26).ball(350, 26)
    [record] = watched(drawing.pixels())
    assert labels(record) == ["stick-together", "trailing-tail", "satellite", "ball", "ball"]
    assert record["satellites_per_drop"] == approx(1 / 3, abs=0.001)


def test_without_a_calibration_physical_values_are_null(watched):
    [record] = watched(paper_sized(), frequency_hz=1000)
    for each in (record, *record["drops"]):
        assert {each[key] for key in each if key.endswith(("_um", "_pl", "_m_s"))} == {None}
    assert (record["spacing_px"], record["velocity_px_s"]) == approx((60, 60_000), rel=0.001)
    assert record["volume_px"] == approx(sphere(24), rel=0.01)


def test_a_known_width_is_the_calibration(watched):
    pixels = Drawing(200, 700).cone(-9, 40, 90).jet(38, 240, 100).pixels()
    for known in ({"jet_width_um": 60}, {"nozzle_width_um": 270}):
        [record] = watched(pixels, **known)
        assert record["um_per_px"] == approx(3, rel=0.01)


def test_a_narrow_nozzle_does_not_widen_its_jet(watched):
    pixels = Drawing(120, 500).cone(-9, 48, 50).jet(24.3, 130, 60).pixels(ink=20)
    assert watched(pixels)[0]["jet_width_px"] == approx(24.3 / 1.9, rel=0.03)


def test_the_offset_counts_only_for_a_nozzle_out_of_view(watched):
    in_view = Drawing(136, 600).cone(-9, 50, 999).jet(24, 200, 60).pixels()
    records = watched(paper_sized(), in_view, um_per_px=2, offset_um=500)
    assert [record["breakoff_um"] for record in records] == approx([900, 300], abs=3)


def test_gamma_is_undone_and_a_region_keeps_the_frames_coordinates(watched):
    plain = Drawing(300, 500).jet(24, 120, 60).ball(300, 40, across=110).pixels(blur=1.5)
    raised = (255 * (plain / 255) ** 2.2).round().astype(np.uint8)
    [record] = watched(raised, gamma=2.2, region=(100, 20, 200, 500))
    assert record["volume_px"] == approx(sphere(24), rel=0.02)
    assert record["drops"][-1]["xyxy"] == approx([138, 453, 162, 477], abs=0.5)


def test_a_missing_or_stray_drop_does_not_move_the_spacing(watched):
    drawing = Drawing(100, 900)
    for number in (1, 2, 3, 5, 6, 6.5, 7, 8, 9):
        drawing.ball(90 * number, 24)
    assert watched(drawing.pixels())[0]["spacing_px"] == approx(90, rel=0.001)


def test_a_drop_that_the_edge_cuts_has_no_volume(watched):
    [record] = watched(Drawing(100, 200).ball(70, 24).ball(133, 24).ball(196, 24).pixels())
    assert [drop["volume_px"] is None for drop in record["drops"]] == [False, False, True]


@pytest.mark.parametrize("delays", [{"delay_step_us": 10}, {"delays_us": (0, 10, 25, 30, 50)}])
def test_velocity_on_demand_comes_from_strobe_delays(watched, delays):
    times = delays.get("delays_us", range(0, 50, 10))
    frames = [Drawing(400, 150, 180).ball(60 + 3.3 * time, 30).pixels() for time in times]
    first, *later = watched(*frames, um_per_px=2, **delays)
    assert first["velocity_m_s"] is None
    assert [record["velocity_m_s"] for record in later] == approx([6.6] * 4, rel=0.01)
    assert later[-1]["direction"] == "left"


def test_movement_between_strobed_frames_is_not_velocity(watched):
    frames = [Drawing(100, 300).ball(along, 30).pixels() for along in (100, 110)]
    assert watched(*frames, um_per_px=2, frequency_hz=1000)[1]["velocity_m_s"] is None


def test_the_scale_follows_a_change_of_lens(watched):
    sizes = 12, 44, 20
    frames = [paper_sized(diameter=size, spacing=2.5 * size) for size in sizes]
    assert [record["diameter_px"] for record in watched(*frames)] == approx(sizes, rel=0.02)


def test_a_model_of_ones_own_is_run_as_it_was_trained(watched, tmp_path):
    model = shutil.copy(STARTER, tmp_path / "model.onnx")
    [record] = watched(paper_sized(satellites=[8]), model=model)
    assert (record["status"], record["spacing_px"]) == ("satellites", approx(60, rel=0.001))


_WATCHER, _FAULTY = Watcher(), paper_sized(tails=range(3), satellites=range(3, 9))


@given(st.integers(0, 135), st.integers(0, 1019), st.integers(1, 136), st.integers(1, 500))
def test_any_part_of_a_frame_gives_a_record_with_boxes_inside_it(x, y, width, height):
    record = _WATCHER(Frame(_FAULTY[y : y + height, x : x + width], "part")).record
    for drop in json.loads(json.dumps(record, allow_nan=False))["drops"]:
        x1, y1, x2, y2 = drop["xyxy"]
        assert 0 <= x1 < x2 <= record["width"] + 1 and 0 <= y1 < y2 <= record["height"] + 1


def test_the_starter_is_under_two_megabytes():
    assert STARTER.stat().st_size < 2_000_000


def test_real_drops_on_demand(watched):
    """The counts are model-labelled."""
    satellites = {0: 1, 2: 5, 3: 1, 8: 1, 11: 1, 14: 1, 15: 1, 19: 3}
    frames = [frame.pixels for frame in read_frames(real("inkjet"))]
    for number, record in enumerate(watched(*frames)):
        expected = satellites.get(number, 0)
        assert (labels(record).count("satellite"), len(labels(record))) == (expected, expected + 1)
        assert record["direction"] == "right"
        assert min(drop["xyxy"][0] for drop in record["drops"]) > 230  # the nozzle's face
    nozzles = [
        cv2.copyMakeBorder(f[:, :236], 0, 0, 0, 400, cv2.BORDER_REPLICATE) for f in frames[1:7]
    ]
    assert "ok" not in {watched(nozzle)[0]["status"] for nozzle in nozzles}
