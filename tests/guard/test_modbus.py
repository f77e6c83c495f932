import re
import shutil
import subprocess
import time

import pytest
from pymodbus.client import ModbusTcpClient
from support import eventually, free_port

from specks.addresses import Address
from specks.guard.handshake import GuardStatus
from specks.guard.verdicts import Fault, Verdict
from specks.line.modbus import client, server
from specks.line.modbus.settings import ModbusSettings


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
    status = GuardStatus(*mbpoll("-t", "3", "-c", "9", "127.0.0.1"))
    assert (status.go, status.verdict, status.request, status.objects) == (0, 2, 321, 2)


def test_a_plc_that_writes_its_whole_block_at_every_scan_erases_no_alarm(start, frames):
    def scan(request, confirm):
        with ModbusTcpClient(live.plc.host, port=live.plc.port) as plc:  # anew for each scan
            reply = plc.readwrite_registers(
                read_address=10, read_count=9, values=[request, confirm], device_id=255
            )
        return GuardStatus(*reply.registers)

    live, _ = start(frames.dirty, frames.clean)
    for number, verdict in enumerate([Verdict.REJECT, Verdict.PASS], 1):
        eventually(lambda: scan(0, 1).ready)
        eventually(lambda number=number: scan(number, 1).verdict)
        assert (scan(number, 1).verdict, scan(number, 1).alarm) == (verdict, 1)
    live, _ = start()
    assert [scan(0, confirm).alarm for confirm in (1, 1, 0, 1)] == [1, 1, 1, 0]


class Memory:
    """A PLC's holding registers, with the commands at 0 and the status at 10."""

    def __init__(self, request=0, go=0):
        self.words = [request] + [0] * 9 + [go, go, request] + [0] * 6

    @property
    def seen(self):
        return GuardStatus(*self.words[10:])


@pytest.fixture
def plc(monkeypatch):
    address = Address("127.0.0.1", free_port())

    def switched_on(memory):
        def write(_, connection, first, words):
            memory.words[first : first + len(words)] = words

        monkeypatch.setattr(server._Server, "_block", lambda _, f, a, n: memory.words[a : a + n])
        monkeypatch.setattr(server._Server, "_write", write)
        return server.serving(ModbusSettings(listen=address), None)

    return address, switched_on


def test_as_a_client_its_own_reset_of_a_held_confirmation_makes_no_edge(start, frames, plc):
    address, switched_on = plc
    with switched_on(memory := Memory()):
        start(frames.dirty, plc=f'connect = "{address}"')
        eventually(lambda: memory.seen.ready)
        for _ in range(6):
            memory.words[:2] = 1, 1
            eventually(lambda: memory.seen.verdict and not memory.words[1])
            time.sleep(0.04)  # This scan is slower than the station's polls.
            assert memory.seen.alarm


def test_as_a_client_it_answers_and_no_pass_survives_a_restart(start, frames, plc, monkeypatch):
    address, switched_on = plc
    monkeypatch.setattr(client, "_LONGEST_SCAN_S", 0)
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
