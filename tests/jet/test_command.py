import json
import subprocess
import sys
from contextlib import closing

import pytest
from jet.drawn import Drawing, drawn_row, paper_sized, sphere
from screens import rows as csv_rows
from support import json_lines, specks, write, write_video

from specks.cli.jet import _settings
from specks.errors import FileError
from specks.jet.monitor.session import WatchSession
from specks.jet.settings import StationSettings
from specks.jet.vision import parallel
from specks.jet.watcher import Watcher
from specks.sources.frame import Frame

_BASE_INSTALL = """
import sys
sys.modules.update(dict.fromkeys("av fastapi jinja2 matplotlib pymodbus scipy torch uvicorn".split()))
from specks.cli import main
main()
"""


def test_the_base_install_watches_with_a_settings_file_and_names_the_extra_for_a_page(tmp_path):
    frame = write(tmp_path / "strahl é.png", paper_sized())
    settings = write(tmp_path / "jet.toml", "um_per_px = 9\nfrequency_hz = 60_000\nstore = 'kept'")

    def watch(*arguments):
        command = [sys.executable, "-c", _BASE_INSTALL, "jet", "watch", frame, *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8")

    record = json.loads(watch("--settings", settings, "--um-per-px", "5", "--json").stdout)
    assert (record["frame"], record["status"]) == (0, "ok")
    measured = record["velocity_m_s"], record["breakoff_um"], record["drops"][-1]["volume_pl"]
    assert measured == pytest.approx((18, 1000, sphere(120) / 1000), rel=0.01)
    assert (tmp_path / "kept/records.sqlite").exists()
    assert "specks[station]" in watch("--page", "0").stderr


def test_a_good_state_from_a_video_shows_drift_later(tmp_path):
    video, good = (
        write_video(tmp_path / "a.mp4", map(paper_sized, range(4))),
        tmp_path / "good.toml",
    )
    assert specks("jet", "watch", video, "--save-good", good).stdout.count(": ok, ") == 4
    later = write(tmp_path / "b.png", paper_sized(breakoff=280))
    assert "drift (breakoff)" in specks("jet", "watch", later, "--good", good).stdout


def test_an_unreadable_file_fails_the_command_and_keeps_its_strobe_delay(tmp_path):
    for number in range(3):
        write(tmp_path / f"{number}.png", Drawing(100, 300).ball(60 + 40 * number, 30).pixels())
    write(tmp_path / "1.png", b"torn")
    result = specks("jet", "watch", tmp_path, "--json", "--delay-step-us", 10, code=1)
    assert "1.png" in result.stderr
    assert json_lines(result)[1]["velocity_px_s"] == pytest.approx(4e6, rel=0.01)


def test_out_gets_a_row_for_each_nozzle_and_drop_and_a_picture_of_each_frame(tmp_path):
    for number, dead in enumerate(([], [2])):
        write(tmp_path / f"{number}.png", drawn_row(3, jets=dict.fromkeys(dead)).pixels())
    options = "--nozzles", 3, "--um-per-px", 2, "--out"
    specks("jet", "watch", tmp_path / "typo", *options, out := tmp_path / "out", code=1)
    assert "no-jet at nozzle 2" in specks("jet", "watch", tmp_path, *options, out).stdout
    jets, drops = csv_rows(out / "jets.csv"), csv_rows(out / "drops.csv")
    assert [jet["status"] for jet in jets] == ["ok"] * 4 + ["no-jet", "ok"]
    assert float(jets[0]["volume_pl"]) == pytest.approx(sphere(40) / 1000, rel=0.02)
    assert {drop["nozzle"] for drop in drops if drop["frame"] == "1"} == {"1", "3"}
    assert {out / jet["picture"] for jet in jets} == set(out.glob("frames/*"))
    assert "not an empty folder" in specks("jet", "watch", tmp_path, *options, out, code=1).stderr
    assert len(json_lines(specks("jet", "watch", tmp_path, "--json"))) == 2


def test_bad_options_and_a_model_of_other_things_are_refused(tmp_path, request):
    frame = write(tmp_path / "a.png", paper_sized())
    assert "--um-per-px" in specks("jet", "watch", frame, "--um-per-px", -1, code=2).stderr
    other = request.config.rootpath / "tests/stored/1/run"
    assert "a jet model's classes" in specks("jet", "watch", frame, "--model", other, code=1).stderr


def test_several_cores_give_the_records_of_one(monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 2)
    monkeypatch.setattr(parallel, "_ALONE_S", -1)
    small, large = paper_sized(satellites=[4])[:500], paper_sized(diameter=44, spacing=99)[:500]
    frames = [Frame(pixels, "drawn") for pixels in [small] * 70 + [large] * 40 + [small] * 10]
    alone, shared = Watcher(), Watcher()
    here, read = [], shared.finder.read
    with closing(parallel.ParallelReader()) as pool:
        list(Watcher().watch(frames[:9], pool))
        pool._starting[0].result()
        monkeypatch.setattr(shared.finder, "read", lambda *given: here.append(1) or read(*given))
        records = [sight.record for sight in shared.watch(frames, pool)]
    assert records == [alone(frame).record for frame in frames]
    assert len(here) < len(frames)


def test_options_override_a_settings_file_and_keep_the_rest_of_its_tables(tmp_path):
    file = write(
        tmp_path / "jet.toml",
        "jet_width_um = 60\ndelay_step_us = 5\nstore = 'kept'\n[page]\ntoken = 'sixteen characters'\n"
        "[plc]\nlisten = '192.0.2.1:502'\nallow = ['192.0.2.2']\nunit = 7",
    )
    given = {"um_per_px": 4, "delays_us": "0,10", "page": "8021", "plc": "192.0.2.1:503"}
    chosen = _settings(given, file)
    assert (chosen.um_per_px, chosen.jet_width_um, chosen.delay_step_us) == (4, None, None)
    assert (chosen.page.listen.port, chosen.page.token) == (8021, "sixteen characters")
    assert (chosen.plc.listen.port, len(chosen.plc.allow), chosen.plc.unit) == (503, 1, 7)
    assert chosen.store == tmp_path / "kept"
    assert _settings({"plc": "5020"}, file).plc.allow == ()


def test_a_good_state_is_saved_over_an_earlier_one_and_nothing_else(tmp_path):
    frame = write(tmp_path / "a.png", paper_sized())
    for other in (frame, write(tmp_path / "jet.toml", "um_per_px = 4"), tmp_path):
        with pytest.raises(FileError, match="is not a good state"):
            WatchSession(str(frame), StationSettings(), save_good=other)
    good = write(tmp_path / "good.toml", "")
    for _ in range(2):
        with closing(WatchSession(str(frame), StationSettings(), save_good=good)) as run:
            list(run)
            run.save_good()
    assert "spacing_px" in good.read_text()
