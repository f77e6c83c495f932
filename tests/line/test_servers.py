import select
import socket
from contextlib import ExitStack, suppress
from typing import Annotated, NamedTuple

import httpx
import pytest
from fastapi import APIRouter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pymodbus.client import ModbusTcpClient
from support import eventually

from specks.addresses import parse_address
from specks.line.link import open_link
from specks.line.modbus import server
from specks.line.modbus.registers import to_registers
from specks.line.modbus.settings import ModbusSettings
from specks.line.tags import Commands, Heartbeat, Tag
from specks.web.server import serving
from specks.web.settings import PageSettings

READ = bytes.fromhex("000700000006010400000002")
ANSWER = bytes.fromhex("00070000000701040400010002")


class Block(NamedTuple):
    count: int = 1
    beat: Heartbeat = 2
    speed: Annotated[float | None, Tag("m/s", scale=100)] = None
    angle: Annotated[float | None, Tag("°", scale=100, is_signed=True)] = None


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (Block(), [1, 2, 65535, 32768]),
        (Block(True, 65537, 18.004, -0.5), [1, 1, 1800, 65486]),
        (Block(70_000, 0, 1e9, -1e9), [65535, 0, 65534, 32769]),
        (Block(0, 0, -1, 1e9), [0, 0, 0, 32767]),
    ],
)
def test_a_value_that_does_not_fit_is_clipped_and_never_reads_as_unknown(block, words):
    assert to_registers(block) == words


class Station:
    def __init__(self):
        self.commands, self.senders = [], []

    def status(self):
        return Block()

    def command(self, commands, sender):
        self.commands.append(commands)
        self.senders.append(sender)


@pytest.fixture
def link():
    with open_link(
        ModbusSettings(listen="0", allow=["127.0.0.1"]), station := Station()
    ) as address:
        yield station, address


def client(address):
    return ModbusTcpClient(address.host, port=address.port, retries=0)


@pytest.mark.parametrize("unit", [0, 1, 247, 255])
def test_any_unit_reads_the_status_with_any_function(link, unit):
    station, address = link
    with client(address) as plc:
        plc.write_register(1, 1, device_id=unit)
        replies = (
            plc.read_input_registers(0, count=2, device_id=unit),
            plc.read_holding_registers(10, count=2, device_id=unit),
            plc.readwrite_registers(read_address=10, read_count=2, values=[7, 0], device_id=unit),
        )
        assert [reply.registers for reply in replies] == [[1, 2]] * 3
        assert plc.read_holding_registers(0, count=11).registers == [7, *[0] * 9, 1]
    assert station.commands == [Commands(None, True), Commands(7, False)]


def test_a_refused_request_writes_nothing(link):
    station, address = link
    with client(address) as plc:
        replies = (
            plc.write_coil(0, True),
            plc.write_registers(0, [1] * 4),
            plc.write_register(10, 1),
            plc.readwrite_registers(read_address=13, read_count=2, values=[7]),
        )
    assert ([reply.exception_code for reply in replies], station.commands) == ([1, 2, 2, 2], [])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([3, 4, 6, 16, 23, 43]), st.binary(max_size=12), st.integers(1, 20))
def test_a_malformed_or_split_request_leaves_the_next_one_whole(link, function, data, cut):
    sent = bytes([0, 1, 0, 0, 0, len(data) + 2, 1, function]) + data + READ
    with socket.create_connection(link[1], 5) as plc, plc.makefile("rb") as replies:
        plc.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plc.sendall(sent[:cut])
        plc.sendall(sent[cut:])
        assert replies.read(replies.read(6)[5])[1] & 0x7F == function
        assert replies.read(len(ANSWER)) == ANSWER


def test_only_listed_addresses_are_served(link):
    with socket.create_connection(link[1], 5, ("127.0.0.2", 0)) as other, suppress(ConnectionError):
        other.sendall(READ)
        assert not other.recv(99)


def test_only_a_prompt_successor_of_a_closed_connection_is_the_same_sender(link, monkeypatch):
    station, address = link
    for _ in range(2):
        with client(address) as plc:
            plc.write_register(0, 1)
    with client(address) as plc, client(address) as second:
        plc.write_register(0, 1)
        second.write_register(0, 1)
    monkeypatch.setattr(server, "_RECONNECT_S", 0)
    with client(address) as plc:
        plc.write_register(0, 1)
    assert list(map(station.senders.index, station.senders)) == [0, 0, 0, 3, 4]


def leave_idle(stack, address, count, greeting):
    """Opens this many sockets, and waits until the server has dropped all but 100 of them."""
    sockets = []
    for _ in range(count):
        sockets.append(stack.enter_context(socket.create_connection(address, 20)))
        sockets[-1].sendall(greeting)
    eventually(lambda: len(select.select(sockets, [], [], 0)[0]) >= count - 100)


@pytest.mark.parametrize("greeting", [b"", b"\0"])
def test_idle_sockets_do_not_lock_the_plc_out(link, greeting):
    with ExitStack() as stack:
        connected = stack.enter_context(socket.create_connection(link[1], 5))
        for _ in range(5):
            connected.sendall(READ)
            assert connected.recv(99) == ANSWER
            leave_idle(stack, link[1], 30, greeting)
        leave_idle(stack, link[1], 150, greeting)
        with client(link[1]) as plc:
            assert plc.read_input_registers(0).registers == [1]


@pytest.mark.parametrize("greeting", [b"", b"GET / HT"])
def test_idle_sockets_to_the_page_are_dropped(tmp_path, greeting):
    (tmp_path / "index.html").write_text("here")
    with serving(APIRouter(), tmp_path, PageSettings(listen="0")) as url, ExitStack() as stack:
        leave_idle(stack, parse_address(url[7:-1]), 150, greeting)
        assert httpx.get(url, trust_env=False).text == "here"
