import base64
import math
import os
import re
import sys
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from screens import MODEL, RADIUS, emulsion, grid, rows, screened
from support import scene, specks, write

from specks import SpecksError
from specks.crystals.counting import ScreenCounter
from specks.crystals.layout import Setup
from specks.datasets.load import load_dataset
from specks.simulation.crystals.dataset import simulate

PLATE = {
    "c=1_t=5": "ssssssssd...",
    "c=2_t=5": "ssdddddddddd",
    "c=1_t=9": "s...........",
    "c=2_t=9": "." * 12,
}


@pytest.fixture
def plate(tmp_path):
    for name, contents in PLATE.items():
        for seed in range(2):
            write(tmp_path / "plate" / name / f"{seed}.png", emulsion(contents, seed=seed))
    return tmp_path / "plate"


def test_a_screen_ranks_measures_and_names_a_bad_file(plate, tmp_path):
    write(plate / "c=2_t=9/<b>.png", b"junk")
    out = tmp_path / "out"
    options = "--out", out, "--um-per-px=0.5", "--want=Square"
    result = specks("crystals", "screen", MODEL, plate, *options, code=1)
    assert "<b>.png" in result.stderr
    assert result.stdout.splitlines()[2].startswith("c=1_t=5")

    conditions = {row["condition"]: row for row in rows(out / "conditions.csv")}
    for name, contents in PLATE.items():
        row, count = conditions[name], 2 * contents.count("s")
        assert (row["n"], row["square_count"], row["c"]) == ("24", str(count), name[2])
        assert int(row["empty_count"]) == 2 * contents.count(".")
        interval = stats.binomtest(count, 24).proportion_ci(method="wilson")
        assert [float(row[f"square_{end}"]) for end in ("low", "high")] == pytest.approx(
            interval, abs=1e-4
        )
    best = conditions["c=1_t=5"]
    assert (best["square_rank"], conditions["c=2_t=5"]["disc_rank"]) == ("1", "1")
    assert float(best["square_width_d50"]) == pytest.approx(7.5, rel=0.04)
    assert float(best["square_length_d50"]) == pytest.approx(7.5 * math.sqrt(2), rel=0.04)

    droplets = rows(out / "droplets.csv")
    assert (len(droplets), list(droplets[0])[:4]) == (96, ["source", "frame", "x_px", "y_px"])
    by_number = {row["droplet"]: row for row in droplets}
    for crystal in rows(out / "crystals.csv"):
        droplet = by_number[crystal["droplet"]]
        assert (droplet["source"], droplet["form"]) == (crystal["source"], crystal["form"])
        assert float(droplet["x_px"]) == pytest.approx(float(crystal["x_px"]), abs=2)

    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;.png" in page
    assert "<b>.png" not in page
    assert page.count('src="') == page.count('src="data:')
    assert page.count("image/jpeg") > 40
    assert 'alt="The commonest form"' in page
    assert set(re.findall('href="#(.*?)"', page)) <= set(re.findall('id="(.*?)"', page))


def test_cut_droplets_count_for_nothing_and_a_touching_crystal_is_sized(tmp_path):
    pixels = emulsion("s" * 12, grid() - [45 - RADIUS + 8, 0])
    pixels[43:48, 85:101] = 200  # runs into the square in the second droplet
    tables = screened(write(tmp_path / "a.png", pixels), tmp_path / "out")
    (row,) = tables["conditions"]
    assert (len(tables["droplets"]), row["n"], row["size_unit"]) == (9, "9", "px")
    assert sum(not crystal["droplet"] for crystal in tables["crystals"]) == 3
    assert (row["square_crystals"], row["square_sized"]) == ("9", "9")


def test_a_slurry_gives_shares_of_crystals(tmp_path):
    scenes = [scene(seed, 256, 192, 12) for seed in range(3)]
    for number, (pixels, _, _) in enumerate(scenes):
        write(tmp_path / f"in/{number}.png", pixels)
    tables = screened(tmp_path / "in", tmp_path / "out")
    (row,) = tables["conditions"]
    assert (tables["droplets"], row["unit"], row["n"]) == ([], "crystals", "36")
    assert int(row["square_count"]) == sum(classes.sum() for *_, classes in scenes)
    widths = np.concatenate(
        [(xyxy[:, 2] - xyxy[:, 0])[classes == 1] for _, xyxy, classes in scenes]
    )
    measured = [float(row[f"square_width_d{p}"]) for p in (10, 50, 90)]
    assert measured == pytest.approx(np.percentile(widths, [10, 50, 90]), abs=1)


def test_a_second_run_does_only_new_files_and_takes_new_conditions(
    plate, tmp_path, caplog, monkeypatch
):
    out = tmp_path / "out"
    screened(plate, out)
    write(plate / "c=1_t=9/0.png", emulsion("d" * 12))
    table = "Folder;Solvent;pH\r\nC=1_T=5;=cmd;7,5\r\nc=1_t=9;water;6\r\nc=2_t=5;water;7\r\nlost;oil;1\r\n"
    caplog.set_level("INFO", "specks")
    tables = screened(plate, out, conditions=write(tmp_path / "c.csv", table), setup=Setup(2))
    assert "7 frames were done already" in caplog.text
    first, changed, _ = tables["conditions"]
    assert (first["Solvent"], first["pH"], first["size_unit"]) == ("'=cmd", "7.5", "um")
    assert (changed["disc_count"], len(tables["droplets"])) == ("12", 96)
    named = [f"{row['source']} {row['problem']}" for row in tables["problems"]]
    assert ["c=2_t=9" in text for text in named] == [True, True, False]
    assert "'lost'" in named[2]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ScreenCounter, "_follow", interrupt)
    monkeypatch.setattr(sys, "unraisablehook", (tracebacks := []).append)
    with suppress(KeyboardInterrupt):
        screened(plate, out)
    assert tracebacks == []


@pytest.mark.parametrize(
    ("options", "cause"), [({"want": "wire"}, "disc, square"), ({"x": "pH"}, "c, t")]
)
def test_a_wrong_name_is_refused_before_any_work(plate, tmp_path, options, cause):
    with pytest.raises(SpecksError, match=cause):
        screened(plate, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_someone_elses_folder_is_left_alone(plate, tmp_path):
    theirs = write(tmp_path / "out/conditions.csv", "folder,pH\nc=1_t=5,7")
    with pytest.raises(SpecksError, match="not an empty folder"):
        screened(plate, tmp_path / "out")
    screened(plate, tmp_path / "ours")
    moved = theirs.replace(tmp_path / "ours/conditions.csv")
    with pytest.raises(SpecksError, match="would be overwritten"):
        screened(plate, tmp_path / "ours", conditions=moved)
    assert moved.read_text() == "folder,pH\nc=1_t=5,7"


def test_the_simulated_screen_is_a_sound_set_with_its_truth(tmp_path):
    simulate(tmp_path, 10)
    dataset = load_dataset(tmp_path).require_sound()
    assert dataset.class_names == ("wire", "rod", "sheet", "jelly")
    (sample,) = dataset.split("test")
    truth = [
        row
        for row in rows(tmp_path / "truth/crystals.csv")
        if row["source"].startswith("images/test")
    ]
    centres = (sample.xyxy[:, :2] + sample.xyxy[:, 2:]) / 2
    inner = [(float(row["x_px"]), float(row["y_px"])) for row in truth]
    inner = [place for place in inner if min(place) > 50 and max(place) < 590]
    assert inner
    assert all(np.hypot(*(centres - place).T).min() < 0.1 for place in inner)
    assert len(rows(tmp_path / "conditions.csv")) == 9


def test_droplets_can_be_switched_off(plate, tmp_path):
    specks(
        "crystals", "screen", MODEL, plate / "c=1_t=5", "--no-droplets", "--out", tmp_path / "out"
    )
    (row,) = rows(tmp_path / "out/conditions.csv")
    assert (row["unit"], row["n"], row["square_count"]) == ("crystals", "18", "16")


def test_a_table_that_a_spreadsheet_has_locked_is_named(plate, tmp_path, monkeypatch):
    def locked(path, target):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(SpecksError, match=r"tracks\.csv: cannot be replaced; is it open"):
        screened(plate / "c=1_t=9", tmp_path / "out")


def test_numbered_conditions_of_one_image_keep_their_names_and_are_no_time_lapse(tmp_path, caplog):
    for number in (1, 2):
        write(tmp_path / f"in/condition{number}/a.png", emulsion("s" * 12))
    row = screened(tmp_path / "in", tmp_path / "out")["conditions"][0]
    assert (row["condition"], row["condition (setting)"]) == ("condition1", "1")
    assert "time-lapse" not in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_names_that_are_not_utf8_reach_the_tables_and_the_report(tmp_path):
    for number, folder in enumerate((b"5\xb5M", b"7\xb5M")):
        path = tmp_path / "in" / os.fsdecode(folder + b"/tr\xf6pfchen.png")
        write(path, emulsion("ssssdddd....", seed=number))
    tables = screened(tmp_path / "in", out := tmp_path / os.fsdecode(b"r\xe9sultats"))
    names = [r"5\udcb5M", r"7\udcb5M"]
    assert [row["condition"] for row in tables["conditions"]] == names
    assert {row["condition"] for row in tables["droplets"]} == set(names)
    assert names[0] in (out / "report.html").read_text("utf-8")


def test_solvents_are_kept_apart_in_the_phase_diagram(tmp_path):
    solvents = {"ethanol/water 70:30": "s", "ethanol/water 50:50": "d"}
    lines = ["file,c,t,solvent"]
    for number, (c, t, solvent) in enumerate(product((1, 2), (5, 9), solvents)):
        write(tmp_path / f"in/{number}.png", emulsion(solvents[solvent] * 12))
        lines.append(f"{number}.png,{c},{t},{solvent}")
    table = write(tmp_path / "table.csv", "\n".join(lines))
    screened(tmp_path / "in", tmp_path / "out", conditions=table)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    for solvent, form in zip(solvents, ("square", "disc"), strict=True):
        svg = re.search(f'<h3>solvent = {solvent}</h3>.*?base64,(.*?)"', page, re.S)[1]
        texts = re.findall(">([^<>]+)</text>", base64.b64decode(svg).decode())
        assert (texts.count(form), texts.count("100%")) == (4, 4)


def test_a_slurry_loses_no_frame_in_which_something_looks_like_droplets(tmp_path):
    for seed in range(2):
        write(tmp_path / f"in/{seed}.png", scene(seed, 256, 192, 12)[0])
    write(tmp_path / "in/2.png", emulsion("s" * 12))
    (row,) = screened(tmp_path / "in", tmp_path / "out")["conditions"]
    assert (row["unit"], row["n"]) == ("crystals", "36")
