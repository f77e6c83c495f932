"""A simulated PLC for each kind of link, and a guard station in a process of its own."""

import logging
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from asyncua import ua
from asyncua.sync import Client
from common import specks_command
from pymodbus.server import StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from specks.addresses import Address
from specks.guard.handshake import GuardStatus
from specks.guard.simulated_plc import SimulatedPlc

ADDRESS = Address("127.0.0.1", 15020)
# These are the tables of a station file.
LINKS = {
    "Modbus server": {"plc": {"listen": str(ADDRESS)}},
    "Modbus client": {
        "plc": {
            "connect": str(ADDRESS),
            "long_blocks": True,
            "status_register": 0,
            "command_register": 100,
        }
    },
    "OPC UA": {"opcua": {"listen": str(ADDRESS)}},
}
# Its client complains each time that the station is killed.
logging.getLogger("asyncua").addHandler(logging.NullHandler())


class OpcUaPlc(SimulatedPlc):
    def __init__(self, station: Address) -> None:
        super().__init__(station)
        self._session = Client(f"opc.tcp://{station}", 10)
        self._session.connect()
        node = self._session.get_node_from_string
        self._status = [node(f"ns=2;s=Status.{name}") for name in GuardStatus._fields]
        self._commands = [node(f"ns=2;s=Commands.{n}") for n in ("request", "product", "part_id")]

    def status(self) -> GuardStatus:
        return GuardStatus(*self._session.read_values(self._status))

    def send(self, request: int, product: int = 0, part_id: str = "") -> None:
        values = [ua.UInt16(request), ua.UInt16(product), part_id]
        self._session.write_values(self._commands, values)

    def close(self) -> None:
        self._session.disconnect()


@contextmanager
def _process(command: list[str], log: Path, started: str) -> Iterator[subprocess.Popen]:
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            while started not in log.read_text():
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


@contextmanager
def plc_memory(link: str, folder: Path) -> Iterator[None]:
    """A station that polls needs a PLC that is a server, and that outlives the station."""
    with ExitStack() as stack:
        if link == "Modbus client":
            stack.enter_context(_process([sys.executable, __file__], folder / "plc.log", "PLC"))
        yield


@contextmanager
def station_process(
    file: Path, link: str = "Modbus server"
) -> Iterator[tuple[subprocess.Popen, SimulatedPlc]]:
    """The station is killed at the end, with no chance to tidy up."""
    started = "connected to the PLC" if link == "Modbus client" else link
    command, kind = (
        specks_command("guard", "run", file),
        OpcUaPlc if link == "OPC UA" else SimulatedPlc,
    )
    with (
        _process(command, file.with_name("log"), started) as station,
        closing(kind(ADDRESS)) as plc,
    ):
        yield station, plc
        station.kill()


if __name__ == "__main__":
    # Its input and holding registers are the same memory, so `SimulatedPlc` can be its program.
    memory = SimDevice(1, SimData(0, values=[0] * 119, datatype=DataType.REGISTERS))
    print("PLC", file=sys.stderr, flush=True)
    StartTcpServer(memory, address=ADDRESS)
