"""The drivers, on pypylon's emulated cameras and the simulated GenTL producer."""

from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import genicam
import numpy as np
import pytest
from genicam import gentl
from harvesters.core import Component2DImage
from harvesters.util.pfnc import dict_by_names
from pypylon import pylon
from pypylon.genicam import RuntimeException

from specks import images
from specks.sources import basler
from specks.sources.camera import CameraLost, CameraSettings
from specks.sources.reader import camera_for
from specks.sources.replay import FolderCamera

BASLER = "basler:0815-0000"
SIMULATOR = Path(genicam.__file__).with_name("viky.cti")


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setenv("PYLON_CAMEMU", "1")
    with ExitStack() as stack:

        def open_camera(source, on_request=True, **settings):
            settings = CameraSettings(
                producer=SIMULATOR, sensor_region=(0, 0, 160, 120), **settings
            )
            camera = stack.enter_context(closing(camera_for(source, settings)))
            camera.open(on_request=on_request)
            return camera

        yield open_camera


@pytest.fixture
def left_with_trigger(monkeypatch):
    """Sets a trigger before the driver opens the camera, as a user set in the camera would."""
    create = basler.Driver._create

    def leave(selector, source):
        def created(driver):
            device = create(driver)
            device.Open()
            device.TriggerSelector.Value = selector
            device.TriggerMode.Value, device.TriggerSource.Value = "On", source
            device.TriggerSelector.Value = "FrameEnd"
            device.Close()
            return device

        monkeypatch.setattr(basler.Driver, "_create", created)

    return leave


@pytest.mark.parametrize("selector", ["FrameStart", "FrameBurstStart"])
@pytest.mark.parametrize(("source", "mode"), [("Line1", "On"), ("Software", "Off")])
def test_a_stream_keeps_only_a_hardware_trigger(opened, left_with_trigger, selector, source, mode):
    left_with_trigger(selector, source)
    camera = opened(BASLER, on_request=False)
    camera.set(selector, "TriggerSelector")
    assert (camera.get("TriggerMode"), camera.get("TriggerSource")) == (mode, source)


@pytest.mark.parametrize("selector", ["FrameStart", "FrameBurstStart"])
def test_a_request_waits_for_no_hardware_trigger(opened, left_with_trigger, selector):
    left_with_trigger(selector, "Line1")
    camera = opened(BASLER)
    assert camera.grab(5).pixels.shape == (120, 160)
    with pytest.raises(Exception, match="timed out"):
        camera.device.RetrieveResult(50, pylon.TimeoutHandling_ThrowException)


def test_a_missing_feature_is_named(opened):
    with pytest.raises(CameraLost, match="has no feature Sparkle"):
        opened(BASLER, features={"Sparkle": 1})


def test_a_dart_is_not_asked_whether_it_is_ready(opened, monkeypatch):
    def unsupported(*_):
        raise RuntimeException("the camera does not support this")

    camera_type = pylon.InstantCamera
    wait, trigger = camera_type.WaitForFrameTriggerReady, camera_type.ExecuteSoftwareTrigger

    def trigger_when_ready(device):
        """The emulator drops a trigger that comes before its thread is ready."""
        wait(device, 5000, pylon.TimeoutHandling_ThrowException)
        trigger(device)

    monkeypatch.setattr(camera_type, "WaitForFrameTriggerReady", unsupported)
    monkeypatch.setattr(camera_type, "ExecuteSoftwareTrigger", trigger_when_ready)
    camera = opened(BASLER)
    assert not np.array_equal(camera.grab(5).pixels, camera.grab(5).pixels)


def test_a_classic_ace_takes_its_lowest_or_a_raw_gain(opened, monkeypatch):
    feature = basler.Driver.feature
    monkeypatch.setattr(
        basler.Driver, "feature", lambda self, name: None if name == "Gain" else feature(self, name)
    )
    for settings, raw in ({}, "300"), ({"gain_db": 0}, "192"):
        with closing(opened(BASLER, features={"GainRaw": 300}, **settings)) as camera:
            assert camera.get("GainRaw") == raw
    with pytest.raises(CameraLost, match=r"GainRaw = N } with N from 192"):
        opened(BASLER, gain_db=6)


def test_each_basler_format_is_read_or_refused_on_opening(opened):
    with closing(opened(BASLER)) as camera:
        formats = camera.device.PixelFormat.Symbolics
    refused = set()
    for name in formats:
        try:
            camera = opened(BASLER, features={"PixelFormat": name})
        except CameraLost as error:
            assert f"the pixel format {name}" in str(error)
            refused.add(name)
        else:
            with closing(camera):
                frame = camera.grab(5)
            assert frame.pixels.shape[:2] == (120, 160) and frame.pixels.max() < 2 ** (
                frame.bits or 16
            )
    assert refused == {"BGRA8Packed", "RGB16Packed"}


@pytest.mark.parametrize(
    ("name", "stated", "bits"),
    [("Mono12", None, 12), ("Mono16", None, None), ("Mono16", 10, 10), ("Mono8", 12, 8)],
)
def test_stated_bits_replace_a_deep_format_s(opened, name, stated, bits):
    assert opened(BASLER, features={"PixelFormat": name}, bits=stated).grab(5).bits == bits


def test_a_folder_s_frames_take_the_stated_bits(tmp_path):
    images.save(np.full((8, 8), 900, np.uint16), tmp_path / "deep.png")
    assert FolderCamera(str(tmp_path), CameraSettings(bits=10)).grab(1).bits == 10


def test_an_absent_camera_leaves_the_others_alone_and_returns(opened, monkeypatch):
    plugged, listed = {"0", "1"}, gentl.Interface.device_info_list.fget
    monkeypatch.setattr(
        gentl.Interface,
        "device_info_list",
        property(lambda self: [info for info in listed(self) if info.serial_number in plugged]),
    )
    healthy = [opened(f"genicam:{serial}") for serial in "01"]
    for _ in range(2):  # It is absent at the start, and later unplugged.
        with pytest.raises(CameraLost, match="is not connected; found: 0, 1"):
            opened("genicam:2")
        plugged.add("2")
        with closing(opened("genicam:2")) as third:
            for camera in (*healthy, third):
                camera.check()
                assert camera.grab(5).pixels.shape[:2] == (120, 160)
        plugged.remove("2")


def _row_bytes(row, name, bits):
    """Packs a row as the Pixel Format Naming Convention and GigE Vision define it."""
    if name.endswith("p"):
        number = sum(int(value) << bits * index for index, value in enumerate(row))
        return number.to_bytes(-(-bits * len(row) // 8), "little")
    if name.endswith("Packed"):
        (first, second), low = row.reshape(-1, 2).T, bits - 8
        shared = first % 2**low + (second % 2**low << 4)
        return np.stack([first >> low, shared, second >> low], 1).astype(np.uint8).tobytes()
    return row.astype("u1" if bits == 8 else "<u2").tobytes()


class Sent(ExitStack):
    """A buffer of known bytes, which harvesters itself unpacks."""

    def __init__(self, pixels, name, bits, padding):
        super().__init__()
        raw = SimpleNamespace(
            raw_buffer=b"".join(_row_bytes(row, name, bits) + b"\xff" * padding for row in pixels),
            width=pixels.shape[1],
            height=len(pixels),
            padding_x=padding,
            pixel_format=dict_by_names[name],
        )
        self.payload = SimpleNamespace(components=[Component2DImage(buffer=raw, node_map=raw)])


@pytest.mark.parametrize("padding", [0, 2, 4, 15])
@pytest.mark.parametrize(
    "name", ["Mono8", "RGB8", "Mono10", "Mono14", "Mono16", "Mono10p", "Mono12p", "Mono12Packed"]
)
def test_genicam_pixels_are_right_or_refused(opened, monkeypatch, name, padding):
    camera, bits = opened("genicam:0"), int("".join(filter(str.isdigit, name)))
    pixels = np.random.default_rng(0).integers(2**bits, size=(6, 8, 3) if "RGB" in name else (6, 8))
    monkeypatch.setattr(camera.acquirer, "try_fetch", lambda **_: Sent(pixels, name, bits, padding))
    if (padding and name.endswith(("p", "Packed"))) or (padding % 2 and bits > 8):
        with pytest.raises(CameraLost, match="padded"):
            camera.grab(1)
    else:
        assert np.array_equal(camera.grab(1).pixels, pixels)


@pytest.mark.parametrize("name", ["Mono14p", "Mono10Packed", "BayerRG10Packed", "YUV422_8"])
def test_formats_that_harvesters_misreads_are_refused_on_opening(opened, monkeypatch, name):
    monkeypatch.setattr("specks.sources.genicam.Driver._read", lambda *_: name)
    with pytest.raises(CameraLost, match=f"the pixel format {name}"):
        opened("genicam:0")


@pytest.mark.parametrize("others", ["", "1"])
def test_a_camera_that_could_not_be_stopped_opens_again(opened, monkeypatch, others):
    def unplugged():
        raise gentl.IoException("the device is gone")

    healthy, camera = [opened(f"genicam:{serial}") for serial in others], opened("genicam:0")
    lost = camera.acquirer
    monkeypatch.setattr(lost, "stop", unplugged)
    camera.close()
    camera.open(on_request=True)
    for each in (camera, *healthy):
        assert each.grab(5).pixels.shape[:2] == (120, 160)
