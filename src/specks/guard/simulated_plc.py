"""A simulated PLC, which asks as the real one must."""

import time

from pymodbus.client import ModbusTcpClient

from specks.addresses import Address
from specks.errors import SpecksError
from specks.guard.handshake import GuardStatus
from specks.line.modbus.registers import (
    LONG_COMMAND_REGISTER,
    TextFormat,
    from_registers,
    register_count,
    to_registers,
)
from specks.line.tags import Commands


class SimulatedPlc:
    def __init__(self, station: Address | None, patience_s: float = 10) -> None:
        if station is None:
            raise SpecksError("the station has no Modbus link")
        self._client = ModbusTcpClient(station.host, port=station.port, timeout=2, retries=0)
        self._patience_s, self._number = patience_s, 0

    def status(self) -> GuardStatus:
        reply = self._client.read_input_registers(0, count=register_count(GuardStatus))
        return GuardStatus(**from_registers(GuardStatus, reply.registers, TextFormat()))

    def write(self, register: int, value: int) -> None:
        self._client.write_register(register, value)

    def send(self, request: int, product: int = 0, part_id: str = "") -> None:
        """Writes all of these at once."""
        words = to_registers(Commands(request, False, product, part_id))
        self._client.write_registers(LONG_COMMAND_REGISTER, words)

    def wait_for(self, tag: str) -> GuardStatus:
        limit = time.monotonic() + self._patience_s
        while not getattr(status := self.status(), tag):
            if time.monotonic() > limit:
                raise SpecksError(f"the station's `{tag}` stayed 0 for {self._patience_s:g} s")
            time.sleep(0.004)
        return status

    def ask(self, product: int = 0, part_id: str = "") -> GuardStatus:
        """Clears the last verdict, waits until the station is ready, and gets the next."""
        self.send(0, product)
        self.wait_for("ready")
        self._number = self._number % 65535 + 1
        self.send(self._number, product, part_id)
        return self.wait_for("verdict")

    def close(self) -> None:
        self._client.close()
