import re
import shutil
import socket
import subprocess

import pytest
from pymodbus.client import ModbusTcpClient
from support import eventually, free_port

from specks.addresses import Address
from specks.guard.handshake import Status
from specks.guard.verdicts import Fault, Verdict
from specks.line.modbus import server
from specks.line.modbus.link import LinkSettings


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="needs mbpoll")
def test_mbpoll_asks_and_reads_the_verdict(start, frames):
    live, robot = start(frames.dirty)
    robot.wait_for("ready")

    def mbpoll(*arguments):
        base = ["mbpoll", "-0", "-1", "-p", str(live.plc.port), "-r", "0"]
        output = subprocess.check_output([*base, *arguments], text=True)
        return [int(value) for value in re.findall(r"\]:\s+(\d+)", output)]

    mbpoll("-t", "4", "127.0.0.1", "321")
    robot.wait_for("verdict")
    status = Status(*mbpoll("-t", "3", "-c", "9", "127.0.0.1"))
    assert (status.go, status.verdict, status.request, status.objects) == (0, 2, 321, 2)


def test_a_client_cannot_write_the_verdict(start, frames):
    live, robot = start(frames.clean)
    with ModbusTcpClient(live.plc.host, port=live.plc.port) as client:
        assert client.write_registers(0, [0] * 9).isError()
        assert client.write_coil(0, True).isError()
    assert robot.status().go == 0


def test_only_listed_addresses_are_served(start, frames):
    live, _ = start(frames.clean, plc='listen = "127.0.0.1:0"\nallow = ["127.0.0.2"]')
    with socket.create_connection(live.plc, 5) as stranger, pytest.raises(ConnectionError):
        stranger.sendall(bytes.fromhex("000100000006010400000009"))
        if not stranger.recv(99):
            raise ConnectionError
    with ModbusTcpClient(live.plc.host, port=live.plc.port, source_address=("127.0.0.2", 0)) as plc:
        assert len(plc.read_input_registers(0, count=9).registers) == 9


class Memory:
    """A PLC's holding registers: the commands at 0, and the status at 10."""

    def __init__(self, request=0, go=0):
        self.words = [request] + [0] * 9 + [go, go, request] + [0] * 6

    def command(self, register, value, sender):
        self.words[register] = value

    @property
    def seen(self):
        return Status(*self.words[10:])


@pytest.fixture
def plc(monkeypatch):
    async def read(blocks, device_id, func_code, address, count=1):
        return blocks._registers.words[address : address + count]

    async def write(blocks, device_id, func_code, address, values):
        blocks._registers.words[address : address + len(values)] = values

    monkeypatch.setattr(server._Blocks, "async_getValues", read)
    monkeypatch.setattr(server._Blocks, "async_setValues", write)
    address = Address("127.0.0.1", free_port())
    return address, lambda memory: server.serving(LinkSettings(listen=address), memory)


def test_as_a_client_it_answers_and_no_pass_survives_a_restart(start, frames, plc):
    address, switched_on = plc
    start(frames.clean, plc=f'connect = "{address}"')
    for _ in range(2):
        memory = Memory(request=7, go=1)  # retained from before
        with switched_on(memory):
            eventually(lambda m=memory: m.seen.fault)
            assert (memory.seen.go, memory.seen.fault, memory.seen.alarm) == (
                0,
                Fault.STALE_REQUEST,
                1,
            )
            memory.words[:2] = 0, 1
            eventually(lambda m=memory: m.seen.ready and not m.seen.alarm)
            memory.words[0] = 7
            eventually(lambda m=memory: m.seen.verdict)
            assert memory.seen[:3] == (1, Verdict.PASS, 7)
            assert memory.words[1] == 0
