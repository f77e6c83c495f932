"""What differs on Windows. Any system runs these, and `scripts/check_wine.sh` does so under Wine."""

import asyncio
import socket
import struct
import sys
from contextlib import closing

import httpx
import pytest
from support import eventually, write

from specks import SpecksError
from specks.addresses import parse_address
from specks.connections import LimitedProtocol
from specks.guard.run import running
from specks.guard.settings import StationSettings
from specks.guard.simulated_plc import SimulatedPlc
from specks.settings import read_settings

NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


def test_no_server_needs_the_default_loop_or_delays_small_answers(
    station_file, frames, monkeypatch
):
    def unavailable(*_, **__):
        raise NotImplementedError

    def noting(protocol, transport):
        connection = transport.get_extra_info("socket")
        if connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY):
            prompt.add(connection.getsockname())
        connection_made(protocol, transport)

    prompt, connection_made = set(), LimitedProtocol.connection_made
    monkeypatch.setattr(LimitedProtocol, "connection_made", noting)
    monkeypatch.setattr(asyncio.base_events, "_set_nodelay", lambda _: None)
    monkeypatch.setattr(asyncio.SelectorEventLoop, "subprocess_exec", unavailable)
    for module in (asyncio, asyncio.events):
        monkeypatch.setattr(module, "new_event_loop", unavailable)
    top, opcua = "deadline_ms = 9000\nrequests_from = 'plc'", "[opcua]\nlisten = '127.0.0.1:0'"
    file = station_file(frames.clean, top=top, page=opcua)
    with running(read_settings(file, StationSettings)) as live:
        servers = {live.plc, live.opcua, parse_address(live.page[7:-1])}
        for address in servers:
            for _ in range(20):
                with socket.create_connection(address, 5) as rude:  # It closes with a reset.
                    rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
            prompt.discard(address)
            with socket.create_connection(address, 5):
                eventually(lambda address=address: address in prompt)
        monkeypatch.setattr(asyncio, "new_event_loop", asyncio.SelectorEventLoop)  # for the PLC
        with closing(SimulatedPlc(live.plc)) as robot:
            assert robot.ask(part_id="A-1").go
        assert (
            "A-1" in httpx.get(f"{live.page}api/inspections.csv", trust_env=False, timeout=60).text
        )


@pytest.mark.parametrize("path", [r"D:\records", r"C:\new\frames", r"C:\Specks", r"C:\Users\line"])
@pytest.mark.parametrize("key", ["model", "store", "source"])
def test_backslashes_in_double_quotes_are_explained(tmp_path, key, path):
    def read(quoted):
        values = {"model": "'m.onnx'", "store": "'records'", "source": "'left'", key: quoted}
        text = "model = {model}\nstore = {store}\n[[cameras]]\nsource = {source}".format(**values)
        return read_settings(write(tmp_path / "station.toml", text), StationSettings)

    assert read(f"'{path}'")
    with pytest.raises(SpecksError, match="single quotes"):
        read(f'"{path}"')
