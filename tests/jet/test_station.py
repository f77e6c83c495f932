import csv
import mimetypes
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from types import SimpleNamespace

import httpx
import pytest
from jet.drawn import drawn_row, paper_sized
from support import eventually, write

from specks.errors import SpecksError
from specks.jet.monitor.session import WatchSession
from specks.jet.monitor.station import JetStatus
from specks.jet.monitor.trend import Trend
from specks.jet.settings import StationSettings
from specks.jet.vision.record import QUANTITIES
from specks.line import cameras
from specks.line.records.database import Database
from specks.sources.frame import Frame

CLEAN, FAULTY = paper_sized(), paper_sized(satellites=range(99))


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def begin(source="frames", **changes):
            stack.close()
            links = {"page": {"listen": "0"}, "plc": {"listen": "0"}, "store": tmp_path / "store"}
            given = {"um_per_px": 5, "frequency_hz": 60_000, "steady_frames": 1, "silence_s": 60}
            settings = StationSettings(**links | given | changes)
            return stack.enter_context(closing(WatchSession(source, settings)))

        yield begin


def show(run, pixels):
    run.station.show(run.watcher(Frame(pixels, "drawn")))


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="needs mbpoll")
def test_mbpoll_reads_the_status_and_confirms_the_alarm(start):
    run = start()

    def mbpoll(*arguments):
        output = subprocess.check_output(
            ["mbpoll", "-0", "-1", "-p", str(run.plc.port), *arguments], text=True
        )
        return [int(value) for value in re.findall(r"\]:\s+(\d+)", output)]

    def status():
        return JetStatus(*mbpoll("-r", "0", "-t", "3", "-c", "11", "127.0.0.1"))

    assert status()[:2] == (0, 1)
    show(run, FAULTY)
    assert status()[:3] == (0, 5, 100)
    show(run, CLEAN)
    seen = status()
    assert (seen.healthy, seen.status, seen.alarm) == (1, 0, 1)
    assert (seen.velocity, seen.breakoff, seen.diameter) == pytest.approx(
        (1800, 1000, 1200), rel=0.01
    )
    mbpoll("-r", "1", "-t", "4", "127.0.0.1", "1")
    assert status().alarm == 0
    show(run, FAULTY)
    mbpoll("-r", "0", "-t", "4", "127.0.0.1", "0", "1")  # The confirmation still stands.
    assert mbpoll("-a", "247", "-r", "18", "-t", "4", "127.0.0.1") == [1]
    eventually(lambda: status().heartbeat != seen.heartbeat)
    assert (seen.bad_nozzles, seen.first_bad_nozzle) == (0, 0)
    show(run, drawn_row(6, jets={3: None, 5: None}).pixels())
    assert mbpoll("-r", "9", "-t", "3", "-c", "2", "127.0.0.1") == [2, 3]


def test_opc_ua_serves_the_same_tags(start):
    from asyncua import sync, ua

    run = start(opcua={"listen": "0"}, nozzles=4)
    show(run, drawn_row(4, jets={3: None}).pixels())
    with sync.Client(f"opc.tcp://{run.opcua}", timeout=60) as plc:
        names = "healthy", "bad_nozzles", "first_bad_nozzle"
        nodes = [plc.get_node(ua.NodeId(f"Status.{name}", 2)) for name in names]
        assert [node.read_value() for node in nodes] == [0, 1, 3]


def test_a_slow_start_is_no_alarm_but_silence_after_it_is(start):
    run = start(silence_s=0.2)
    eventually(lambda: run.station.status().heartbeat > 6)
    assert not (run.station.status().healthy or run.station.alarms)
    show(run, CLEAN)
    eventually(lambda: run.station.alarms)
    assert run.station.status()[:2] == (0, 1)


def test_alarms_their_frames_and_the_good_state_outlast_a_restart(start, tmp_path):
    run = start()
    show(run, CLEAN)
    httpx.post(f"{run.page}api/good", trust_env=False).raise_for_status()
    show(run, FAULTY)
    run = start()
    (alarm,) = httpx.get(f"{run.page}api/state", trust_env=False).json()["alarms"]["oldest"]
    assert alarm["outcome"] == "satellites"
    assert Database(tmp_path / "store").frames(alarm["entry_id"])[0].exists()
    show(run, paper_sized(breakoff=300))

    def rows():
        text = httpx.get(f"{run.page}api/records.csv", trust_env=False).content.decode("utf-8-sig")
        return list(csv.DictReader(text.splitlines()))

    eventually(lambda: len(rows()) == 3)
    assert [row["status"] for row in rows()] == ["ok", "satellites", "drift"]
    assert float(rows()[2]["breakoff_um"]) == pytest.approx(1500, rel=0.01)
    assert start().station.alarms.newest().cause == "breakoff +50%"


def test_each_alarm_has_its_own_cause_and_frame(start):
    run = start()
    show(run, CLEAN)
    run.station.record_as_good()
    drifted = paper_sized(breakoff=300)
    for pixels in (drifted, paper_sized(breakoff=300, satellites=range(99)), drifted, CLEAN):
        show(run, pixels)
    for _ in ("running", "restarted"):
        alarms = run.station.alarms.to_json()["oldest"]
        causes = [(alarm["outcome"], alarm["cause"]) for alarm in alarms]
        assert causes == [("drift", "breakoff +50%"), ("satellites", "")]
        for alarm in alarms:
            asked = {"number": alarm["number"], "entry": alarm["entry_id"] or 0}
            httpx.get(f"{run.page}api/alarm.jpg", params=asked, trust_env=False).raise_for_status()
        run = start()


def test_a_second_dead_nozzle_is_a_second_alarm(start):
    run = start(nozzles=4)
    for dead in ([2], [2], [2, 4], [4]):
        show(run, drawn_row(4, jets=dict.fromkeys(dead)).pixels())
    assert [a["cause"] for a in run.station.alarms.to_json()["oldest"]] == ["nozzle 2", "nozzle 4"]


def test_record_as_good_is_refused_in_an_alarm_and_says_what_it_keeps(start, tmp_path):
    run, good = start(), tmp_path / "store/good.toml"
    show(run, CLEAN)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: run.station.record_as_good(), range(8))) == {good}
    kept = good.read_text()
    show(run, paper_sized(breakoff=300))
    with pytest.raises(SpecksError, match="the status is drift"):
        run.station.record_as_good()
    assert good.read_text() == kept
    httpx.delete(f"{run.page}api/good", trust_env=False).raise_for_status()
    show(run, paper_sized(breakoff=300))
    run.station.record_as_good()
    assert run.watcher.good.breakoff_px.value == pytest.approx(300, abs=2)
    assert good.with_name("forgotten.toml").read_text() == kept
    show(run := start(store=None), CLEAN)
    assert "only until" in httpx.post(f"{run.page}api/good", trust_env=False).json()


def test_the_stored_medians_are_those_of_the_whole_ten_seconds():
    trend, stored = Trend(0), []
    for frame in range(1, 2001):
        values = dict.fromkeys(QUANTITIES) | {"breakoff_um": frame}
        trend.add(values | {"frame": frame, "dropped": 0})
        stored.append(trend.advance("ok", frame / 100))
    assert [entry["breakoff_um"] for entry in stored if entry] == [500.5, 1500.5]
    assert len(trend.points) == 40


def test_scripts_are_served_as_scripts_whatever_the_registry_says(start):
    mimetypes.add_type("text/plain", ".js")
    response = httpx.get(f"{start().page}jet.js", trust_env=False)
    assert response.headers["content-type"].startswith("text/javascript")


def test_an_operator_watches_and_confirms_in_chromium(browse, start):
    from playwright.sync_api import expect

    run = start()
    with browse(run.page) as page:
        expect(page.locator("#word")).to_have_text("NO PICTURE")
        show(run, FAULTY)
        expect(page.locator("#word")).to_have_text("SATELLITES")
        page.click("#good")
        expect(page.locator("#message")).to_contain_text("nothing is saved")
        show(run, CLEAN)
        expect(page.locator("#values")).to_contain_text("18.00 m/s")
        expect(page.locator("#view")).to_be_visible()
        expect(page.locator("#trends figure").first).to_have_text("velocity, m/s")
        page.click("#list-alarms")
        page.click("#alarm-list .list button")
        expect(page.locator("#shown")).to_contain_text("Not live: satellites")
        page.click("#confirm")
        expect(page.locator("#alarm")).to_be_hidden()
        expect(page.locator("#shown")).to_be_hidden()
        show(run, drawn_row(4, jets={3: None}).pixels())
        expect(page.locator("#nozzles button")).to_have_text(["1ok", "2ok", "3missing", "4ok"])
        expect(page.locator("#alarm")).to_contain_text("no jet: nozzle 3")
        page.route("**/api/**", lambda route: route.abort())
        expect(page.locator("#word")).to_have_text("NO LINK")
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")


def test_an_emulated_camera_is_watched_and_an_absent_one_is_no_picture(
    start, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYLON_CAMEMU", "2")
    for seed in range(3):
        write(tmp_path / f"served/{seed}.png", paper_sized(seed))
    files = {
        "TestImageSelector": "Off",
        "ImageFileMode": "On",
        "ImageFilename": str(tmp_path / "served"),
    }
    camera = {"features": files, "sensor_region": (0, 0, 136, 1020)}
    with closing(iter(start("basler:0815-0001", camera=camera))) as records:
        assert next(records)["velocity_m_s"] == pytest.approx(18, rel=0.01)
    run = start("basler:0815-0009")
    assert next(iter(run))["status"] == "no-picture"
    assert run.station.alarms


def test_a_frozen_camera_is_no_picture_and_is_opened_afresh(start, monkeypatch):
    opened = []

    def stream():
        opened.append(True)
        while True:
            yield Frame(CLEAN if len(opened) == 1 else paper_sized(len(opened)), "basler:1")
            time.sleep(0.05)

    monkeypatch.setattr(cameras, "camera_for", lambda *_: SimpleNamespace(stream=stream))
    monkeypatch.setattr(cameras, "_RESTART_STREAM_S", 0)
    run = start("basler:1")
    assert [record["seen"] for record in islice(run, 3)] == [[], ["no-picture"], []]
    assert run.station.alarms.newest().cause == "sent the same picture twice"


def test_a_recording_cannot_answer_a_real_plc(start):
    with pytest.raises(SpecksError, match="only on loopback"):
        start(plc={"listen": "192.0.2.1:502", "allow": ["192.0.2.2"]})
