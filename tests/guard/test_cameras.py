import itertools
import json
import time
from contextlib import closing
from pathlib import Path

import genicam
import numpy as np
import pytest
from support import eventually, write

from specks import read_frames
from specks.guard.verdicts import Fault, Verdict
from specks.sources.camera import CameraLost, CameraSettings
from specks.sources.reader import camera_for

SIMULATOR = Path(genicam.__file__).with_name("viky.cti")


@pytest.fixture(autouse=True)
def emulators(monkeypatch):
    monkeypatch.setenv("PYLON_CAMEMU", "2")
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(SIMULATOR.parent))


@pytest.fixture
def emulated(start, tmp_path):
    def begin(*pictures):
        for index, pixels in enumerate(pictures):
            write(tmp_path / "served" / f"{index}.png", pixels)
        files = f'TestImageSelector = "Off", ImageFileMode = "On", ImageFilename = {json.dumps(str(tmp_path / "served"))}'
        camera = f'source = "basler:0815-0001"\nexposure_us = 900\nsensor_region = [0, 0, 128, 96]\nfeatures = {{ {files} }}'
        live, robot = start(camera=camera)
        return live.station.cameras[0].camera, robot

    return begin


def test_a_queued_frame_is_never_judged_as_the_next_bag(emulated, frames):
    camera, robot = emulated(frames.dirty, frames.clean, frames.dirty[::-1], frames.also_clean)
    assert robot.ask().verdict == Verdict.REJECT
    camera.device.ExecuteSoftwareTrigger()  # takes the clean one
    eventually(lambda: camera.device.NumReadyBuffers.Value)
    assert robot.ask().verdict == Verdict.REJECT


def test_a_frozen_picture_is_a_fault(emulated, frames):
    _, robot = emulated(frames.clean)
    assert [robot.ask().fault for _ in range(3)] == [0, Fault.FROZEN, Fault.FROZEN]


def test_a_failed_grab_and_a_removal_are_faults_and_the_settings_come_back(emulated, frames):
    camera, robot = emulated(frames.clean, frames.also_clean)
    camera.device.ForceFailedBufferCount.Value = 1
    camera.device.ForceFailedBuffer.Execute()
    assert robot.ask().fault == Fault.GRAB_FAILED
    assert robot.ask().go
    removed = camera.device
    removed.FirePnPCallback.Execute()
    eventually(lambda: camera.device not in (removed, None) and camera.device.IsGrabbing())
    assert (camera.device.ExposureTime.Value, camera.device.TriggerMode.Value) == (900, "On")


def test_an_absent_camera_is_a_fault_not_a_crash(start):
    _, robot = start(camera='source = "basler:0815-0009"')
    robot.write(0, 1)
    assert robot.wait_for("verdict").fault == Fault.CAMERA_LOST


@pytest.mark.parametrize("source", ["basler:0815-0000", "genicam:1"])
def test_cameras_are_sources_for_every_command(source):
    with closing(read_frames(source)) as stream:
        first, *_, last = itertools.islice(stream, 4)
    assert last.index > first.index
    assert not np.array_equal(first.pixels, last.pixels)


def test_genicam_cameras_take_settings_and_grab_on_request():
    settings = CameraSettings(
        producer=SIMULATOR, sensor_region=(0, 0, 320, 240), features={"PixelFormat": "Mono8"}
    )
    with (
        closing(camera_for("genicam:0", settings)) as one,
        closing(camera_for("genicam:2", settings)) as two,
    ):
        for camera in (one, two):
            camera.open(on_request=True)
        time.sleep(0.05)
        for camera in (one, two, one):
            camera.check()
            assert camera.grab(2).pixels.shape == (240, 320)
    with (
        closing(camera_for("genicam:0", CameraSettings(gain_db=3))) as camera,
        pytest.raises(CameraLost, match="Gain"),
    ):
        camera.open(on_request=True)


@pytest.mark.parametrize("pattern", ["RG", "GR", "GB", "BG"])
def test_bayer_patterns_give_their_colours(pattern):
    below = {"RG": "GB", "GR": "BG", "GB": "RG", "BG": "GR"}[pattern]
    cell = [
        [{"R": 3000, "G": 2000, "B": 1000}[colour] for colour in row] for row in (pattern, below)
    ]
    mosaic = np.tile(np.array(cell, np.uint16), (4, 4))
    frame = camera_for("basler:0815-0000", CameraSettings()).frame_of(
        mosaic, 8, 8, f"Bayer{pattern}12"
    )
    assert (frame.pixels[4, 4].tolist(), frame.bits) == ([3000, 2000, 1000], 12)


@pytest.mark.parametrize("bits", [10, 14])
def test_a_deep_camera_is_a_fault_until_its_bits_are_stated(start, frames, bits):
    deep = [pixels.astype(np.uint16) << (bits - 8) for pixels in (frames.clean, frames.dirty)]
    assert start(*deep)[1].ask().verdict == Verdict.FAULT
    _, plc = start(camera=f'source = "left"\nbits = {bits}')
    assert [plc.ask().verdict for _ in deep] == [Verdict.PASS, Verdict.REJECT]
