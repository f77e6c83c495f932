"""Products and part ids, as a PLC on Modbus sees them."""

import shutil
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymodbus.client import ModbusTcpClient
from support import eventually, write

from specks import SpecksError
from specks.guard.handshake import NO_PRODUCT, Handshake
from specks.guard.settings import StationSettings
from specks.guard.verdicts import Fault, InspectionResult, Verdict
from specks.line.alarms import AlarmList
from specks.line.modbus.registers import TextFormat
from specks.line.tags import Commands
from specks.settings import read_settings

PRODUCTS = """deadline_ms = 9000
[[products]]
number = 0
name = "narrow"
model = "m.onnx"
cameras.left.region = [0, 0, 96, 96]
[[products]]
number = 7
name = "wide"
model = "m.onnx"
threshold = 0.4
"""


@pytest.fixture
def line(start, station_model, frames, tmp_path):
    """The one frame has an object that lies in the wide product's region alone."""
    shutil.copy(station_model, tmp_path / "m.onnx")
    frames.clean[40:56, 104:120] = 200
    return lambda **sections: start(frames.clean, **{"top": PRODUCTS} | sections)


def entries(live, count):
    database = live.station.recorder.database
    eventually(lambda: len(list(database.entries())) == count)
    return list(database.entries())


def test_each_product_is_judged_and_recorded_with_its_own_settings(line):
    live, plc = line()
    answers = [
        plc.ask(number, part_id) for number, part_id in ((0, "A-1"), (7, "Größe 2"), (0, ""))
    ]
    assert [(each.verdict, each.product, each.part_id) for each in answers] == [
        (Verdict.PASS, 0, "A-1"),
        (Verdict.REJECT, 7, "Größe 2"),
        (Verdict.PASS, 0, ""),
    ]
    assert [
        (entry.product, entry.product_name, entry.part_id, entry.details["threshold"])
        for entry in entries(live, 3)
    ] == [(0, "narrow", "A-1", 0.5), (7, "wide", "Größe 2", 0.4), (0, "narrow", None, 0.5)]
    plc.send(0, 0)
    plc.send(9, 7)  # A request may bring its product along.
    assert plc.wait_for("verdict")[:3] == (0, Verdict.REJECT, 9)


def test_no_product_is_assumed_after_a_start_and_an_unknown_one_is_a_fault(line):
    live, plc = line()
    for number in (None, 3):
        if number:
            plc.write(2, number)
        plc.write(0, 0)
        idle = plc.status()
        assert (idle.ready, idle.fault, idle.product) == (0, Fault.UNKNOWN_PRODUCT, NO_PRODUCT)
        plc.write(0, 1)
        answer = plc.wait_for("verdict")
        assert (answer.go, answer.fault, answer.product) == (0, Fault.UNKNOWN_PRODUCT, NO_PRODUCT)
    assert [entry.product for entry in entries(live, 2)] == [None, 3]
    assert plc.ask(0).go


@pytest.mark.parametrize("change", [(7, "AB"), (0, "ABCD")], ids=["product", "id"])
def test_a_change_during_the_inspection_is_a_fault_and_one_after_it_ends_the_go(line, change):
    live, plc = line()
    detector, began, release = live.station.inspector.detector, threading.Event(), threading.Event()
    network = detector.network
    detector.network = lambda tiles: (began.set(), release.wait(), network(tiles))[2]
    plc.send(1, 0, "AB")
    assert began.wait(10)
    plc.send(1, *change)
    plc.send(1, 0, "AB")  # Changing it back mends nothing.
    release.set()
    assert entries(live, 1)[0].details["fault"] == "changed"
    assert (plc.status().go, plc.status().fault) == (0, Fault.CHANGED)
    passed = plc.ask(0, "AB")
    plc.send(passed.request, *change)
    after = plc.status()
    assert (passed.go, after.go, after.verdict, after.product, after.part_id) == (1, 0, 1, 0, "AB")


@pytest.mark.parametrize(
    ("setting", "sent", "stored"),
    [
        ("", b"X" * 32, "X" * 32),
        ("", b"SN 12\r\n".ljust(32), "SN 12"),
        ("", b"0104012345678901\x1d21AB", "0104012345678901\x1d21AB"),
        ("swap_bytes = true", b"BA\0C", "ABC"),
        ('encoding = "cp1252"', b"Gr\xf6\xdfe", "Größe"),
        ('encoding = "cp932"', "部品7".encode("cp932"), "部品7"),
        ("", b"BA\0C", None),
        ("", b"Gr\xf6\xdfe", None),
        ("", b"NEW\0OLD-REST", None),
        ("", b"\x20\x03ABC", None),  # A Siemens STRING starts with its two lengths.
    ],
)
def test_an_id_is_stored_as_meant_or_is_a_fault(start, frames, setting, sent, stored):
    live, plc = start(frames.clean, plc=f'listen = "127.0.0.1:0"\n{setting}')
    words = [int.from_bytes(sent.ljust(32, b"\0")[at : at + 2]) for at in range(0, 32, 2)]
    with ModbusTcpClient(live.plc.host, port=live.plc.port) as other:
        for register, word in enumerate(words, 103):  # Some PLCs write one register at a time.
            other.write_register(register, word)
        plc.write(0, 1)
        assert plc.wait_for("verdict").fault == (Fault.NONE if stored else Fault.BAD_PART_ID)
        assert other.read_input_registers(10, count=16).registers == (words if stored else [0] * 16)
    assert entries(live, 1)[0].part_id == stored


@given(st.lists(st.integers(0, 127) | st.integers(0, 65535), max_size=16), st.booleans())
def test_any_registers_are_refused_or_echoed_unchanged(words, swap_bytes):
    text, words = TextFormat(swap_bytes=swap_bytes), words + [0] * (16 - len(words))
    tags = Handshake(AlarmList(), deadline_ms=60_000, go_ms=60_000, is_restart=False)
    tags.command(Commands(1, part_id=text.text(words)), "plc")
    tags.answer(request := tags.requests.get(), InspectionResult())
    status = tags.status()
    assert status.fault == Fault.BAD_PART_ID or list(text.words(status.part_id, 16)) == words
    assert request.part_id.replace("\x1d", "").isprintable()


def test_a_changeover_sets_the_open_cameras_exposure(line, frames, tmp_path, monkeypatch):
    monkeypatch.setenv("PYLON_CAMEMU", "2")
    top = f"{PRODUCTS}cameras.left.exposure_us = 2500"
    camera = 'source = "basler:0815-0000"\nname = "left"\nexposure_us = 900\nsensor_region = [0, 0, 128, 96]'
    live, plc = line(top=top, camera=camera)
    device = live.station.cameras[0].camera.device
    for number, exposure_us in ((7, 2500), (0, 900)):
        plc.send(0, number)
        assert plc.wait_for("ready").product == number
        assert device.ExposureTime.Value == exposure_us
    assert live.station.cameras[0].camera.device is device


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"top": PRODUCTS.replace("7", "0")}, "product 0 is listed twice"),
        ({"top": f"threshold = 0.5\n{PRODUCTS}"}, "belong in each product"),
        ({"top": PRODUCTS.replace("cameras.left", "cameras.top")}, "one camera named 'top'"),
        ({"top": f"{PRODUCTS}cameras.left.gain_db = 3"}, "only some products give left"),
        ({"top": f"{PRODUCTS}cameras.left.region = [9, 9, 5, 5]"}, "product 7, camera left"),
        ({"top": PRODUCTS, "plc": 'connect = "127.0.0.1:502"'}, "long_blocks"),
        ({"plc": 'connect = "127.0.0.1:502"\nlong_blocks = true'}, "overlap"),
        ({"top": 'requests_from = "opcua"'}, "not there"),
        ({"page": '[opcua]\nlisten = "0.0.0.0:4840"'}, "trusted clients"),
        ({"page": '[opcua]\nlisten = "0.0.0.0:4840"\ncertificates = "c"'}, "only on loopback"),
    ],
)
def test_unclear_products_and_unsafe_links_are_refused(station_file, sections, cause):
    with pytest.raises(SpecksError, match=rf"station\.toml: .*{cause}"):
        read_settings(station_file(**sections), StationSettings)


def test_a_station_with_opc_ua_alone_opens_no_modbus_port(tmp_path):
    text = 'model = "m"\nstore = "s"\n[[cameras]]\nsource = "a"\n[opcua]'
    settings = read_settings(write(tmp_path / "station.toml", text), StationSettings)
    assert (settings.plc, settings.requests_from) == (None, "opcua")
