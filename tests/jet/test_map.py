import csv
import json
import os
import shutil
import sys
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jet.drawn import Drawing, paper_sized, sphere
from screens import rows as csv_rows
from support import specks, write

from specks.datasets.conditions import read_conditions
from specks.errors import FileError
from specks.jet import demo
from specks.jet.settings import WatchSettings
from specks.jet.sweep.columns import setting_columns
from specks.jet.sweep.names import conditions_in
from specks.jet.sweep.recordings import run_sweep
from specks.jet.sweep.report import _write_csv
from specks.jet.sweep.window import find_window
from specks.jet.vision.starter import STARTER


def test_the_map_recommends_the_middle_of_the_clean_region(tmp_path):
    clean, faulty = paper_sized()[:640], paper_sized(satellites=range(99))[:640]
    rows = ["Nr;Aufnahme;<b>Druck</b>;=Spannung;Frequency (kHz);Notes"]
    for number, (pressure, volts) in enumerate(product((1, 2, 3, 4), (10, 20, 30))):
        write(tmp_path / f"läufe/{number}.png", clean if pressure > 1 else faulty)
        rows.append(f"{number};läufe\\{number}.png;{pressure},5;{volts};60;take {number % 2}")
    table = write(tmp_path / "t.csv", "\ufeff" + "\r\n".join(rows))
    result = specks("jet", "map", table, "--out", tmp_path / "map", "--um-per-px", 5, "--json")
    summary = json.loads(result.stdout)
    assert summary["recommended"] == {"<b>Druck</b>": 3.5, "=Spannung": 20}
    assert [row["state"] for row in summary["recordings"]] == ["satellites"] * 3 + ["ok"] * 9
    assert summary["recordings"][5]["velocity_m_s"] == pytest.approx(18, rel=0.01)
    page = (tmp_path / "map/report.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == 12
    assert "<b>Druck" not in page
    with (tmp_path / "map/map.csv").open(encoding="utf-8-sig") as file:
        assert not any(cell.startswith("=") for cell in next(csv.reader(file)))


def test_what_cannot_be_read_or_is_not_clean_is_not_recommended(tmp_path):
    write(tmp_path / "a.png", paper_sized(tails=range(99)))
    write(tmp_path / "b.png", b"not a picture")
    table = write(tmp_path / "t.csv", "file,volts\na.png,1\nb.png,2\n")
    result = run_sweep(table, WatchSettings())
    assert [each.state for each in result.recordings] == ["tails", "unreadable"]
    assert result.window.best is None
    assert "volts 2 is ruled out" in result.problems[0] and "b.png" in result.problems[0]
    with pytest.raises(FileError, match=r"t\.csv:3: .*c\.png: no such file"):
        run_sweep(write(table, "file,volts\na.png,1\nc.png,2\n"), WatchSettings())


def test_the_papers_table_has_two_settings(tmp_path):
    levels = product((80, 140, 200), ((150, 40), (170, 44.2), (200, 53)))
    rows = [
        f"{n}.avi,{n},{dial},{psi},{amplitude}" for n, (amplitude, (dial, psi)) in enumerate(levels)
    ]
    text = "\n".join(["video,Sequence No.,Pressure Setting,Pressure (psi),Amplitude", *rows])
    table = read_conditions(write(tmp_path / "t.csv", text))
    assert setting_columns(table) == ["Pressure Setting", "Amplitude"]
    assert setting_columns(table, ["pressure_psi"]) == ["Pressure (psi)"]


@pytest.mark.parametrize("cells", [("40", "#DIV/0!", "53"), ("40 psi", "44 psi", "53 psi")])
def test_numbers_that_read_as_text_are_refused(tmp_path, cells):
    rows = (f"{number}.avi,{cell},{number % 2}" for number, cell in enumerate(cells))
    table = read_conditions(write(tmp_path / "t.csv", "\n".join(["video,pressure,volts", *rows])))
    with pytest.raises(FileError, match="under 'pressure' is not a number"):
        setting_columns(table)


@given(*[st.integers(0, 3)] * 4, st.integers(0, 2), st.floats(0.01, 1000))
def test_a_clean_square_has_its_centre_recommended_in_any_units(
    left, right, below, above, reach, unit
):
    grid = product(
        range(-reach - left, reach + right + 1), range(-reach - below, reach + above + 1)
    )
    is_clean = {(x * unit, y + 40.0): max(abs(x), abs(y)) <= reach for x, y in grid}
    assert find_window(is_clean).best == (0, 40)


def test_each_ink_has_a_window_of_its_own():
    is_clean = {(ink, float(v)): v == 2 or ink == "b" for ink in "ab" for v in range(5)}
    window = find_window(is_clean | {("c", 1.0): False})
    assert [choice.setting for choice in window.choices] == [("a", 2), ("b", 2), None]
    assert window.best == ("b", 2)


@given(st.lists(st.booleans(), min_size=9, max_size=9).filter(any))
def test_only_a_setting_inside_the_range_is_said_to_be_far_from_the_edge(clean):
    grid = product((1.0, 2.0, 3.0), repeat=2)
    [choice] = find_window(dict(zip(grid, clean, strict=True))).choices
    if choice.setting != (2, 2):
        assert "from the edge" not in choice.reason and "lies on the edge" in choice.reason


@pytest.mark.parametrize(
    ("form", "columns"),
    [
        ("images_V1-{a}_w1-{b}.jpg", ["V1", "w1"]),
        ("volts={a} width={b}us frame7.png", ["volts", "width (us)"]),
        ("V1_{a}_width_{b}_0001.png", ["V1", "width"]),
        ("{a}V/{b}us/003.png", ["V", "us"]),
        ("amp{b}-psi{b}_{a}V.mp4", ["amp", "V"]),
    ],
)
def test_settings_are_read_from_names(tmp_path, form, columns):
    settings = {(-86, 26), (-86, 2.5), (90, 26), (90, 2.5), (12, 7)}
    for name in ("background.png", *(form.format(a=a, b=b) for a, b in settings)):
        write(tmp_path / name, b"")
    table = conditions_in(tmp_path)[0]
    assert setting_columns(table) == columns
    found = [{row.values[column] for column in columns} for row in table.rows]
    assert sorted(map(sorted, found)) == sorted(map(sorted, settings))


def test_a_folder_is_mapped_for_a_target_and_a_failed_repeat_is_shown(tmp_path):
    for volts, size in ((20, 20), (30, 24), (40, 28), (50, 32)):
        pixels = paper_sized(diameter=size, spacing=3 * size)[:640]
        for frame in range(2):
            write(tmp_path / f"runs/volts-{volts}_repeat-1_{frame}.png", pixels)
    write(tmp_path / "runs/volts-40_repeat-2_0.png", paper_sized(tails=range(99))[:640])
    aim = "--um-per-px", 1, "--target-volume", sphere(27) / 1000
    result = specks("jet", "map", tmp_path / "runs", "--out", tmp_path / "map", *aim)
    assert "Recommended: volts 30" in result.stdout and "volts 40 is ruled out" in result.stdout
    assert [row["frames"] for row in csv_rows(tmp_path / "map/map.csv")] == list("22212")
    page = (tmp_path / "map/report.html").read_text("utf-8")
    assert "Volume over volts" in page and "No velocity was measured" in page
    for aim, best in (({"velocity": 95_000}, (50,)), ({"volume": 1, "velocity": 1}, (20,))):
        settings = WatchSettings(frequency_hz=1000)
        assert run_sweep(tmp_path / "runs", settings, frames=1, aim=aim).window.best == best


def test_the_demo_writes_a_map_and_serves_the_page(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo, "_FRAMES_EACH", 1)
    monkeypatch.setattr(demo, "_SHIFT", demo._SHIFT[:3])
    demo.show(tmp_path, 0.01)
    states = [
        row["state"] for row in json.loads((tmp_path / "map/map.json").read_text())["recordings"]
    ]
    assert (states[1], states[4], states[8]) == ("satellites", "ok", "tails")
    assert "frame 0: ok" in capsys.readouterr().out


def test_a_lone_drop_is_clean_if_it_moves_and_no_jet_if_it_never_does(tmp_path):
    for name, step in (("flies", 30), ("stands", 0)):
        for frame in range(3):
            pixels = Drawing(100, 300).ball(60 + step * frame, 30).pixels()
            write(tmp_path / name / f"{frame}.png", pixels)
    table = write(tmp_path / "conditions.csv", "recording,volts\nflies,40\nstands,20\n")
    recordings = run_sweep(table, WatchSettings()).recordings
    assert [(each.state, each.clean_share) for each in recordings] == [("ok", 1), ("no-jet", 0)]


def test_a_setting_with_the_name_of_a_result_keeps_its_own_column(tmp_path, caplog):
    caplog.set_level("INFO", "specks")
    for name in "ab":
        write(tmp_path / f"{name}.png", paper_sized()[:640])
    table = write(tmp_path / "t.csv", "file,state\na.png,warm\nb.png,cold\n")
    _write_csv(tmp_path / "map.csv", run_sweep(table, WatchSettings()))
    row = csv_rows(tmp_path / "map.csv")[0]
    assert (row["state (setting)"], row["state"]) == ("warm", "ok")
    assert "not taken for a setting" not in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_names_that_are_not_utf8_are_mapped(tmp_path):
    name = os.fsdecode(b"d\xfcse")
    for run in "ab":
        write(tmp_path / name / run / f"{name}.png", paper_sized()[:640])
    table = write(tmp_path / name / f"{name}.csv", "recording,volts\na,1\nb/*.png,2\n")
    model = shutil.copy(STARTER, tmp_path / f"{name}.onnx")
    result = specks("jet", "map", table, "--out", tmp_path / name / "map", "--model", model)
    assert "Recommended: volts" in result.stdout
    assert [row["state"] for row in csv_rows(tmp_path / name / "map/map.csv")] == ["ok", "ok"]
