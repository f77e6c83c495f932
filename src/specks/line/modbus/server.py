"""The application as a Modbus server: commands in holding registers, status in input registers."""

import asyncio
import ipaddress
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import SimData, SimDevice
from pymodbus.simulator.simcore import SimCore

from specks.addresses import Address, listening_socket
from specks.errors import wrap_file_errors
from specks.line.modbus.link import COMMANDS, LinkSettings, Registers
from specks.progress import log

_READ_INPUTS, _HOLDING_FUNCTIONS = 4, (3, 6, 16, 23)
_MAX_SILENCE_S = 600  # then the connection of a PLC that lost power is dropped
_sender: ContextVar[object] = ContextVar("sender")


class _Blocks(SimCore):
    def __init__(self, unit: int, registers: Registers) -> None:
        super().__init__(SimDevice(unit, SimData(0)))
        self._registers, self._holding = registers, [0] * COMMANDS

    async def async_getValues(
        self, device_id: int, func_code: int, address: int, count: int = 1
    ) -> Any:
        if func_code not in (_READ_INPUTS, *_HOLDING_FUNCTIONS):
            return ExcCodes.ILLEGAL_FUNCTION
        block = list(self._registers.status()) if func_code == _READ_INPUTS else self._holding
        return (
            block[address : address + count]
            if address + count <= len(block)
            else ExcCodes.ILLEGAL_ADDRESS
        )

    async def async_setValues(
        self, device_id: int, func_code: int, address: int, values: Sequence[int]
    ) -> ExcCodes | None:
        if func_code not in _HOLDING_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if address + len(values) > COMMANDS:
            return ExcCodes.ILLEGAL_ADDRESS
        # Last first: a confirmation sent with a request must not silence that request's alarm.
        for register, value in reversed(list(enumerate(values, address))):
            self._holding[register] = value
            self._registers.command(register, value, _sender.get())
        return None


class _Connection(ServerRequestHandler):
    server: "_Server"

    def connection_made(self, transport: Any) -> None:
        peer = transport.get_extra_info("peername")
        if peer and self.server.admits(peer[0]):
            super().connection_made(transport)
        else:
            transport.abort()

    async def handle_request(self, pdu: Any, addr: Any = None) -> None:
        _sender.set(self)
        await super().handle_request(pdu, addr)


class _Server(ModbusTcpServer):
    def __init__(self, settings: LinkSettings, registers: Registers) -> None:
        super().__init__(
            SimDevice(1, SimData(0)), address=settings.address, max_silence=_MAX_SILENCE_S
        )
        self.context, self._allowed = _Blocks(settings.unit, registers), settings.allow
        self._last_refused = ""

    def admits(self, host: str) -> bool:
        peer = ipaddress.ip_address(host)
        if not self._allowed or any(peer in network for network in self._allowed):
            return True
        if host != self._last_refused:
            log.warning("refused Modbus from %s, which is not in `allow`", host)
        self._last_refused = host
        return False

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, None, None, None)


@contextmanager
def serving(settings: LinkSettings, registers: Registers) -> Iterator[Address]:
    async def start() -> _Server:
        server = _Server(settings, registers)
        await server.serve_forever(background=True)
        return server

    listening_socket(settings.address, "Modbus").close()  # pymodbus would hide why it cannot
    loop = asyncio.new_event_loop()
    with wrap_file_errors(f"Modbus on {settings.address}", "cannot listen", RuntimeError):
        server = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield Address(*server.transport.sockets[0].getsockname()[:2])  # type: ignore[attr-defined]
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(server.shutdown())
        loop.run_until_complete(asyncio.sleep(0.01))  # lets the connections close
        loop.close()
