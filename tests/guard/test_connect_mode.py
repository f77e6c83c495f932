"""The station as the client of a PLC, which pymodbus's own server plays."""

import asyncio
import threading
from contextlib import closing, contextmanager

import pytest
from pymodbus.client import ModbusTcpClient
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
from support import eventually, free_port

from specks.addresses import Address
from specks.guard.simulated_plc import SimulatedPlc
from specks.guard.verdicts import Fault, Verdict


@pytest.fixture
def address():
    return Address("127.0.0.1", free_port())


@contextmanager
def plc_memory(address, words):
    """Its input and holding registers are the same memory."""

    async def listen():
        memory = SimDevice(1, SimData(0, values=words, datatype=DataType.REGISTERS))
        server = ModbusTcpServer(memory, address=address)
        await server.serve_forever(background=True)
        return server

    with asyncio.Runner() as runner:
        server, loop = runner.run(listen()), runner.get_loop()
        (thread := threading.Thread(target=loop.run_forever)).start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            runner.run(server.shutdown())


def test_products_and_ids_are_served_and_no_pass_survives_the_plcs_restart(
    start, station_model, frames, address
):
    products = "".join(f"[[products]]\nnumber = {n}\nmodel = '{station_model}'\n" for n in (1, 2))
    plc = f'connect = "{address}"\nlong_blocks = true\nstatus_register = 0\ncommand_register = 100'
    live, _ = start(frames.dirty, frames.clean, top=f"deadline_ms = 9000\n{products}", plc=plc)
    with plc_memory(address, [0] * 119), closing(SimulatedPlc(address)) as program:
        answers = [program.ask(2, "LOT 7"), program.ask(1, "Z" * 32)]
        with ModbusTcpClient(address.host, port=address.port) as tool:
            retained = tool.read_holding_registers(0, count=119).registers
    assert [(each.verdict, each.product, each.part_id) for each in answers] == [
        (Verdict.REJECT, 2, "LOT 7"),
        (Verdict.PASS, 1, "Z" * 32),
    ]
    eventually(lambda: not live.station.handshake.is_linked)
    with plc_memory(address, retained), closing(SimulatedPlc(address)) as program:
        status = program.wait_for("fault")
        assert (status.go, status.fault) == (0, Fault.STALE_REQUEST)
        assert program.ask(2).verdict == Verdict.REJECT


def test_without_long_blocks_the_registers_behind_the_short_ones_are_left_alone(
    start, frames, address
):
    with (
        plc_memory(address, [0, 0] + [999] * 60),
        ModbusTcpClient(address.host, port=address.port) as program,
    ):
        start(frames.clean, plc=f'connect = "{address}"')
        eventually(lambda: program.read_holding_registers(14).registers == [1])
        program.write_register(0, 5)
        eventually(lambda: program.read_holding_registers(10, count=3).registers == [1, 1, 5])
        words = program.read_holding_registers(0, count=62).registers
    assert set(words[2:10] + words[19:]) == {999}
