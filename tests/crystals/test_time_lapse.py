import itertools
import math

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from screens import RADIUS, emulsion, grid, screened
from support import real, write, write_video

from specks.crystals.fields import Crystal, FieldOfView
from specks.crystals.layout import Setup
from specks.crystals.tracking import DropletTracker, Time
from specks.simulation.crystals.scene import scatter

ONSETS = [0, 2, 2, 3, 4, 5, 7, 99, 99, 99, 99, 99]


def frames(drift=0):
    for n in range(8):
        contents = "".join("s" if n >= onset else "." for onset in ONSETS)
        yield emulsion(contents, grid() + drift * (n % 3 - 1), seed=n)


def as_ome(folder):
    metadata = {"axes": "TYX", "TimeIncrement": 30, "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(folder / "a.ome.tif", np.array([*frames(8)]), metadata=metadata)
    return Setup()


def as_video(folder):
    write_video(folder / "a.mkv", frames(8), 10, "ffv1", "gray")
    return Setup(2, 30)


def as_images(folder):
    for n, pixels in enumerate(frames(8)):
        write(folder / f"t{5 * n}.png", b"junk" if n == 6 else pixels)
    return Setup(2, 30)


def as_slices(folder):
    tifffile.imwrite(
        folder / "a.tif", np.array([*frames(8)]), imagej=True, metadata={"axes": "ZYX"}
    )
    return Setup(2, 30)


@pytest.mark.parametrize("save", [as_ome, as_video, as_images, as_slices])
def test_drifting_droplets_count_once_and_give_induction_times(tmp_path, save):
    (tmp_path / "in").mkdir()
    tables = screened(tmp_path / "in", tmp_path / "out", setup=save(tmp_path / "in"))
    times = sorted(float(track["induction_time"] or "inf") for track in tables["tracks"])
    assert times == [30 * onset if onset < 99 else math.inf for onset in ONSETS]
    assert len({row["droplet"] for row in tables["droplets"]}) == 12
    (row,) = tables["conditions"]
    assert [row[key] for key in ("n", "square_count", "square_sized")] == ["12", "7", "7"]
    assert (row["followed"], row["crystallised"], row["median_induction_time"]) == (
        "11",
        "6",
        "210.0",
    )
    volume_m3 = 4 / 3 * math.pi * (2e-6 * RADIUS) ** 3
    assert float(row["volume_pl"]) == pytest.approx(volume_m3 * 1e15, rel=0.12)
    rate = float(row["rate_per_m3_s"]) * float(row["volume_pl"]) * 1e-15
    assert rate == pytest.approx(6 / (600 + 5 * 210 - 11 * float(row["growth_time"])), rel=0.1)


def test_a_plain_stack_is_a_time_lapse_only_if_it_looks_like_one(tmp_path):
    tifffile.imwrite(tmp_path / "time.tif", np.array([*frames()]))
    (row,) = screened(tmp_path / "time.tif", tmp_path / "a")["conditions"]
    assert (row["n"], row["time_unit"], row["rate_per_m3_s"]) == ("12", "frames", "")
    traps = [emulsion("sss".join(["." * n, "." * (9 - n)])) for n in (0, 3, 6, 9, 0)]
    tifffile.imwrite(tmp_path / "fields.tif", np.array(traps))
    tables = screened(tmp_path / "fields.tif", tmp_path / "b")
    assert (tables["conditions"][0]["n"], tables["tracks"]) == ("60", [])


@pytest.mark.parametrize("axes", ["TZYX", "TCYX", "CTYX"])
def test_planes_of_one_view_count_once(tmp_path, axes):
    stack = np.array([[pixels, emulsion("." * 12)] for pixels in frames()])
    stack = stack if axes[0] == "T" else stack.swapaxes(0, 1)
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, metadata={"axes": axes})
    tables = screened(tmp_path / "a.ome.tif", tmp_path / "out")
    assert (tables["conditions"][0]["n"], tables["conditions"][0]["square_count"]) == ("12", "7")
    assert sorted(row["repeat"] for row in tables["droplets"]) == ["0"] * 96 + ["1"] * 96


def followed(layouts, occupied=lambda frame: False):
    tracks = []
    view = DropletTracker(itertools.count(1), tracks.append, lambda _: None)
    numbers = []
    for frame, circles in enumerate(layouts):
        crystals = [Crystal([0, 0, 1, 1], 0, 1, "", droplet=0)] * occupied(frame)
        field = FieldOfView("a", frame, (640, 640), {}, None, None, False, crystals, circles, False)
        numbers.append(view.see(field, Time(frame, "s"), True))
    view.close()
    return tracks, numbers


@given(st.integers(0, 999), st.floats(0, 90))
def test_droplets_keep_their_numbers_through_flow_jostling_and_misses(seed, step):
    rng = np.random.default_rng(seed)
    places = np.array([droplet.centre for droplet in scatter(rng, 24, 1200)])
    places += rng.normal(0, 3, places.shape)  # a perfect lattice would not show how far it moved
    layouts, truths = [], []
    for frame in range(5):
        moved = places - [step * frame, 0] + rng.normal(0, 0.7, places.shape)
        shown = np.flatnonzero((abs(moved - 320) < 320).all(1) & (rng.random(len(moved)) > 0.03))
        layouts.append(np.c_[moved[shown], np.full(len(shown), 22)]), truths.append(shown)
    numbers = followed(layouts)[1]
    pairs = {
        (n, truth[row])
        for own, truth in zip(numbers, truths, strict=True)
        for row, n in own.items()
    }
    assert len(pairs) == len({n for n, _ in pairs}) == len({true for _, true in pairs})


def test_a_video_of_unrelated_fields_follows_nothing():
    rng = np.random.default_rng(0)
    layouts = [np.array([[*d.centre, d.radius] for d in scatter(rng, 30)]) for _ in range(30)]
    assert np.mean([track.frames > 1 for track in followed(layouts)[0]]) < 0.15


@pytest.mark.parametrize(
    ("seen", "onset"), [(".x....xxxx", 6), ("..xxx.xx.x", 2), ("...x......", None)]
)
def test_a_passing_speck_or_a_missed_crystal_moves_no_induction_time(seen, onset):
    (track,), _ = followed([np.array([[99.0, 99, 20]])] * 10, lambda frame: seen[frame] == "x")
    assert (track.induction, bool(track.observation.crystals)) == (onset, onset is not None)


def test_nikon_files_are_screened_with_their_own_pixel_size(tmp_path):
    tables = screened(real("nd2"), tmp_path, bits=16)
    assert tables["problems"] == []
    assert int(tables["conditions"][0]["frames"]) >= 53 + 4
    sized = [row for row in tables["crystals"] if "pbmc" in row["source"] and row["length_px"]]
    assert [float(row["length_um"]) for row in sized] == pytest.approx(
        [0.64678 * float(row["length_px"]) for row in sized], rel=1e-3
    )


def test_separate_images_that_look_like_a_time_lapse_are_pointed_out(tmp_path):
    for number, pixels in enumerate(frames(1)):
        write(tmp_path / f"in/{number}.png", pixels)
    assert screened(tmp_path / "in", tmp_path / "out")["conditions"][0]["n"] == "96"
    assert "if they are a time-lapse" in (tmp_path / "out/report.html").read_text("utf-8")


def test_each_series_of_a_file_has_its_own_droplets(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for _ in range(2):
            file.write(np.array([*frames()]), metadata={"axes": "TYX", "TimeIncrement": 30})
    (row,) = screened(tmp_path / "a.ome.tif", tmp_path / "out")["conditions"]
    assert (row["n"], row["followed"], row["crystallised"]) == ("24", "22", "12")
