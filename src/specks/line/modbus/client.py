"""The station as a Modbus TCP client, which polls and writes a PLC's holding registers."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from specks.addresses import Address
from specks.line.modbus.registers import from_registers, to_registers
from specks.line.modbus.settings import ModbusSettings
from specks.line.tags import Commands, Endpoint
from specks.progress import log

_TIMEOUT_S, _RETRY_S = 0.5, 0.25
_LONGEST_SCAN_S = 0.5

logging.getLogger("pymodbus").addHandler(logging.NullHandler())


class _Client:
    def __init__(self, settings: ModbusSettings, endpoint: Endpoint, is_read_only: bool) -> None:
        self._settings, self._endpoint, self._is_read_only = settings, endpoint, is_read_only
        self.stop = threading.Event()

    def _call(self, method: Callable[..., Any], *arguments: object, **more: object) -> Any:
        if not self._plc.connected:  # pymodbus would reconnect quietly, and hide a PLC's restart.
            raise ModbusException("there is no connection")
        if (reply := method(*arguments, device_id=self._settings.unit, **more)).isError():
            raise ModbusException(f"it answers with exception {reply.exception_code}")
        return reply

    def _write_status(self, words: list[int]) -> None:
        settings = self._settings
        self._call(
            self._plc.write_registers, settings.status_register, words[: settings.status_count]
        )

    def _take_commands(self) -> None:
        settings, plc = self._settings, self._plc
        first, count = settings.command_register, settings.command_count
        words = self._call(plc.read_holding_registers, first, count=count).registers
        commands = Commands(**from_registers(Commands, words, settings.text))
        if commands.confirm:
            self._call(plc.write_registers, first + Commands._fields.index("confirm"), [0])
            self._reset_at = time.monotonic()
        elif time.monotonic() - self._reset_at < _LONGEST_SCAN_S:
            # This 0 is our own. A PLC that holds the confirmation sets it again at its next scan.
            commands = commands._replace(confirm=None)
        self._endpoint.command(commands, plc)

    def _exchanges(self) -> Iterator[None]:
        """Connects, and yields after each exchange."""
        settings, (host, port) = self._settings, self._settings.address
        self._plc = ModbusTcpClient(host, port=port, timeout=_TIMEOUT_S, retries=0)
        with closing(self._plc):
            self._plc.connect()
            cleared, self._reset_at = [0] * settings.status_count, time.monotonic()
            self._write_status(cleared)  # Whatever stands there is from an earlier link.
            while not self.stop.wait(settings.poll_ms / 1000):
                if not self._is_read_only:
                    self._take_commands()
                self._write_status(to_registers(self._endpoint.status(), settings.text))
                yield
            self._write_status(cleared)

    def _link_lost(self) -> None:
        if not self._is_read_only:
            self._endpoint.link_lost()

    def run(self) -> None:
        address, is_up = self._settings.address, None
        self._link_lost()
        while not self.stop.is_set():
            try:
                for _ in self._exchanges():
                    if not is_up:
                        log.info("connected to the PLC at %s", address)
                    is_up = True
            except (ModbusException, OSError, ValueError) as error:
                self._link_lost()
                if is_up is not False:
                    log.warning("no link to the PLC at %s: %s", address, error)
                is_up = False
                self.stop.wait(_RETRY_S)


@contextmanager
def polling(settings: ModbusSettings, endpoint: Endpoint, is_read_only: bool) -> Iterator[Address]:
    client = _Client(settings, endpoint, is_read_only)
    thread = threading.Thread(target=client.run, daemon=True)
    thread.start()
    try:
        yield settings.address
    finally:
        client.stop.set()
        thread.join()
