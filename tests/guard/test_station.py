import json
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
from support import STORED, command, eventually, free_port, write

from specks import SpecksError
from specks.addresses import Address
from specks.guard.findings import Finding, counted_once
from specks.guard.handshake import GuardStatus
from specks.guard.history import Details
from specks.guard.settings import StationSettings
from specks.guard.simulated_plc import SimulatedPlc
from specks.guard.verdicts import Fault, Verdict
from specks.line.records.database import Database
from specks.settings import read_settings
from specks.sources.reader import read_image

# With this, nothing is written to the store after a pass is answered.
NO_SAMPLE = "deadline_ms = 3000\n[keep]\npasses = 0"


def ask_anyway(robot, number=77):
    robot.write(0, 0)
    robot.write(0, number)
    return robot.wait_for("verdict")


def test_a_pass_a_reject_and_their_records(start, frames):
    live, robot = start(frames.clean, frames.dirty)
    passed, rejected = robot.ask(), robot.ask()
    assert (passed.go, passed.verdict, passed.request, passed.ready, passed.alarm) == (
        1,
        1,
        1,
        0,
        0,
    )
    assert (rejected.go, rejected.verdict, rejected.request, rejected.objects, rejected.alarm) == (
        0,
        2,
        2,
        2,
        1,
    )
    assert (robot.ask().go, robot.status().alarm) == (1, 1)
    robot.write(1, 1)
    robot.write(0, 0)
    assert robot.wait_for("ready")._replace(heartbeat=0) == GuardStatus(ready=True)
    database = live.station.recorder.database
    assert [entry.outcome for entry in database.entries()] == ["pass", "reject", "pass"]
    path = eventually(lambda: database.frames(2))[0]
    eventually(path.exists)
    assert np.array_equal(read_image(path).pixels, frames.dirty)


NOISE = np.random.default_rng(0).normal(0, 6, (96, 128))
SPOILED = {
    Fault.GRAB_FAILED: lambda pixels: b"\x89PNG broken",
    Fault.WRONG_SIZE: lambda pixels: pixels[:80],
    Fault.DARK: lambda pixels: pixels // 4,
    Fault.SATURATED: lambda pixels: cv2.multiply(pixels, 3),
    Fault.BLURRED: lambda pixels: (cv2.GaussianBlur(pixels, (0, 0), 4) + NOISE).astype(np.uint8),
    Fault.NO_BAG: lambda pixels: (75 + NOISE / 3).astype(np.uint8),
}


@pytest.mark.parametrize("fault", SPOILED, ids=lambda fault: fault.name)
def test_a_bad_frame_is_a_fault_with_its_own_code(start, frames, fault):
    _, robot = start(SPOILED[fault](frames.clean), frames.clean)
    bad, good = robot.ask(), robot.ask()
    assert (bad.go, bad.verdict, Fault(bad.fault)) == (0, Verdict.FAULT, fault)
    assert (good.go, good.alarm) == (1, 1)


def test_a_lost_folder_is_a_fault_until_it_is_back(start, frames, tmp_path):
    _, robot = start(frames.clean)
    (tmp_path / "left").rename(tmp_path / "away")
    assert ask_anyway(robot).fault == Fault.CAMERA_LOST
    (tmp_path / "away").rename(tmp_path / "left")
    assert robot.ask().go


def test_an_inference_error_is_a_fault(start, frames):
    live, robot = start(frames.clean)
    live.station.inspector.detector.network = lambda tiles: 1 / 0
    assert robot.ask().fault == Fault.INFERENCE


def test_a_hang_misses_the_deadline_stops_the_heartbeat_and_never_becomes_a_pass(start, frames):
    live, robot = start(frames.clean, top="deadline_ms = 400")
    detector, release = live.station.inspector.detector, threading.Event()
    network = detector.network
    detector.network = lambda tiles: release.wait() and network(tiles)
    assert robot.ask().fault == Fault.DEADLINE
    assert ask_anyway(robot).fault == Fault.BUSY
    eventually(lambda: len(list(live.station.recorder.database.entries())) == 2)
    heartbeat = robot.status().heartbeat
    time.sleep(0.2)
    assert robot.status().heartbeat == heartbeat
    release.set()
    eventually(lambda: robot.status().heartbeat != heartbeat)
    assert robot.status().verdict == Verdict.FAULT
    assert robot.ask().go


def test_no_pass_outlives_its_request(start, frames):
    live, robot = start(frames.clean, top="deadline_ms = 3000\ngo_ms = 300")
    assert robot.ask().go
    robot.write(0, 1)  # as a PLC does that writes at every scan
    assert robot.status().verdict == Verdict.PASS
    eventually(lambda: not robot.status().go)
    assert robot.ask().go
    with closing(SimulatedPlc(live.plc)) as restarted:
        restarted.write(0, 2)
        assert restarted.status()[:2] == (0, Verdict.FAULT)
    assert robot.ask().go
    robot.write(0, 50)
    assert (robot.status().go, robot.status().request, robot.status().fault) == (0, 50, Fault.BUSY)


def test_records_that_cannot_be_written_are_a_fault_and_are_written_later(start, frames):
    live, robot = start(frames.clean, top=NO_SAMPLE)
    database = live.station.recorder.database
    with closing(sqlite3.connect(database.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert robot.ask().fault == Fault.RECORDS
    assert robot.ask().go
    assert [entry.details["fault"] for entry in database.entries()] == ["records", None]
    shutil.rmtree(database.folder)
    assert robot.ask().fault == Fault.RECORDS
    assert robot.ask().go


def test_frames_that_cannot_be_written_stop_the_station_until_they_are(start, frames, tmp_path):
    live, robot = start(frames.dirty, frames.clean, top=NO_SAMPLE)
    blocker = write(tmp_path / "records/frames", "a file in the folder's place")
    robot.ask()
    eventually(live.station.trouble)
    assert ask_anyway(robot).fault == Fault.RECORDS
    blocker.unlink()
    assert robot.ask().go
    assert len(list(blocker.rglob("*.png"))) == 1


def test_a_region_keeps_the_neighbours_out_and_findings_are_placed(start, frames):
    camera = 'source = "left"\nregion = [0, 0, 96, 96]\nposition_mm = [100, 200]\npx_per_mm = 2'
    outside, inside = frames.clean.copy(), frames.clean.copy()
    outside[40:56, 104:120] = inside[40:56, 20:36] = 200
    live, robot = start(outside, inside, camera=camera)
    assert [robot.ask().verdict for _ in range(2)] == [Verdict.PASS, Verdict.REJECT]
    (finding,) = live.station.recorder.database.entry(2).details["findings"]
    assert finding["xyxy_mm"] == pytest.approx([110, 220, 118, 228], abs=1.2)


def test_an_object_in_two_views_counts_once_and_two_in_one_view_count_twice():
    sights = [(0, 10, 0.9), (0, 12.5, 0.8), (1, 10.7, 0.7), (1, 13, 0.6), (1, 90, 0.5)]
    findings = [Finding(camera, "a", sure, [], [x, 0, x + 2, 2]) for camera, x, sure in sights]
    assert [(f.confidence, len(f.also)) for f in counted_once(findings)] == [
        (0.9, 1),
        (0.8, 1),
        (0.5, 0),
    ]


def test_a_store_of_version_1_goes_on_with_its_alarm_and_the_same_json(start, frames, tmp_path):
    database = Database(shutil.copytree(STORED / "1/records", tmp_path / "records"))
    _, robot = start(frames.dirty, top="deadline_ms = 3000\n[keep]\ndays = 0.001")
    assert robot.status().alarm == 1
    robot.ask()
    (old,), (new,) = database.execute("SELECT details FROM entries")
    assert json.dumps(Details.of(database.entry(1)).to_json()) == old
    old, new = json.loads(old), json.loads(new)
    assert (list(new), list(new["findings"][0])) == (list(old), list(old["findings"][0]))
    assert database.frames(1)[0].exists()


def test_a_request_that_stands_at_a_restart_is_stale(start, frames):
    _, robot = start(frames.clean)
    assert robot.ask().go
    _, robot = start()
    robot.wait_for("ready")
    for _ in range(2):
        robot.write(0, 1)
        assert (robot.status().go, robot.status().fault) == (0, Fault.STALE_REQUEST)
    assert robot.ask().go


def test_a_store_made_immutable_is_a_fault_and_no_crash(station_file, frames, tmp_path):
    address, store = Address("127.0.0.1", free_port()), tmp_path / "records"
    file = station_file(frames.clean, top=NO_SAMPLE, plc=f'listen = "{address}"')
    probe = write(tmp_path / "probe", "")
    if not shutil.which("chattr") or subprocess.call(["chattr", "+i", probe]):
        pytest.skip("needs the right to make files immutable")
    subprocess.check_call(["chattr", "-i", probe])
    with subprocess.Popen(command("guard", "run", file), stderr=subprocess.PIPE) as process:
        try:
            assert any(b"Modbus server" in line for line in process.stderr)
            with closing(SimulatedPlc(address)) as robot:
                for _ in range(2):
                    subprocess.check_call(["chattr", "-R", "-i", store])
                    assert robot.ask().go
                    subprocess.check_call(["chattr", "-R", "+i", store])
                    assert ask_anyway(robot).fault == Fault.RECORDS
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()
            subprocess.check_call(["chattr", "-R", "-i", store])
    assert [entry.outcome for entry in Database(store).entries()] == ["pass", "fault", "pass"]


def test_records_and_the_alarm_survive_a_kill_and_the_pass_does_not(station_file, frames, tmp_path):
    address = Address("127.0.0.1", free_port())
    file = station_file(frames.dirty, frames.clean, plc=f'listen = "{address}"')
    for restart in (0, 1):
        with subprocess.Popen(
            command("guard", "run", file), stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                assert any("Modbus server" in line for line in process.stderr)
                with closing(SimulatedPlc(address)) as robot:
                    first = robot.status()
                    assert (first.go, first.verdict, first.alarm) == (0, 0, restart)
                    assert [robot.ask().go for _ in range(2)] == [0, 1]
            finally:
                process.kill()
    assert [entry.outcome for entry in Database(tmp_path / "records").entries()] == [
        "reject",
        "pass",
    ] * 2


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"plc": 'listen = "0.0.0.0:5020"'}, "allow"),
        ({"plc": 'listen = "0.0.0.0:5020"\nallow = ["192.0.2.1"]'}, "only on loopback"),
        ({"plc": 'connect = "192.0.2.1:502"'}, "only on loopback"),
        ({"top": "deadline = 600"}, "deadline"),
        ({"camera": 'source = "webcam:0"'}, "seconds old"),
        ({"camera": 'source = "~nobody-here"\nsize = [38400, 27480]'}, "250,000,000 pixels"),
        ({"page": 'token = "short"'}, "16"),
    ],
)
def test_unsafe_settings_are_refused_when_the_file_is_read(station_file, sections, cause):
    with pytest.raises(SpecksError, match=rf"station\.toml: .*{cause}"):
        read_settings(station_file(**sections), StationSettings)
