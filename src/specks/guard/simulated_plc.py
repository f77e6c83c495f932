"""A simulated PLC, which asks as the real one must."""

import time

from pymodbus.client import ModbusTcpClient

from specks.addresses import Address
from specks.errors import SpecksError
from specks.guard.handshake import GuardStatus


class SimulatedPlc:
    def __init__(self, station: Address, patience_s: float = 10) -> None:
        self._client = ModbusTcpClient(station.host, port=station.port, timeout=2, retries=0)
        self._patience_s, self._number = patience_s, 0

    def status(self) -> GuardStatus:
        reply = self._client.read_input_registers(0, count=len(GuardStatus._fields))
        return GuardStatus._make(reply.registers)

    def write(self, register: int, value: int) -> None:
        self._client.write_register(register, value)

    def wait_for(self, tag: str) -> GuardStatus:
        limit = time.monotonic() + self._patience_s
        while not getattr(status := self.status(), tag):
            if time.monotonic() > limit:
                raise SpecksError(f"the station's `{tag}` stayed 0 for {self._patience_s:g} s")
            time.sleep(0.004)
        return status

    def ask(self) -> GuardStatus:
        """Clears the last verdict, waits until the station is ready, and gets the next."""
        self.write(0, 0)
        self.wait_for("ready")
        self._number = self._number % 65535 + 1
        self.write(0, self._number)
        return self.wait_for("verdict")

    def close(self) -> None:
        self._client.close()
