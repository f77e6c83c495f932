"""The station as a Modbus TCP client, which polls and writes a PLC's holding registers."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from specks.addresses import Address
from specks.line.modbus.registers import COMMAND_COUNT, STATUS_COUNT, commands_in, to_registers
from specks.line.modbus.settings import ModbusSettings
from specks.line.tags import Commands, Endpoint
from specks.progress import log

_TIMEOUT_S, _RETRY_S = 0.5, 0.25
_LONGEST_SCAN_S = 0.5

logging.getLogger("pymodbus").addHandler(logging.NullHandler())


def _poll(
    plc: ModbusTcpClient, settings: ModbusSettings, endpoint: Endpoint, stop: threading.Event
) -> Iterator[None]:
    """Yields after each exchange over this connection."""

    def call(method: Callable[..., Any], *arguments: object, **more: object) -> Any:
        if not plc.connected:  # pymodbus would reconnect quietly, and so hide a PLC's restart.
            raise ModbusException("there is no connection")
        if (reply := method(*arguments, device_id=settings.unit, **more)).isError():
            raise ModbusException(f"it answers with exception {reply.exception_code}")
        return reply

    write = partial(call, plc.write_registers)
    plc.connect()
    cleared, reset_at = [0] * STATUS_COUNT, time.monotonic()
    write(settings.status_register, cleared)  # Whatever stands there is from an earlier link.
    while not stop.wait(settings.poll_ms / 1000):
        reply = call(plc.read_holding_registers, settings.command_register, count=COMMAND_COUNT)
        commands = commands_in(reply.registers)
        if commands.confirm:
            write(settings.command_register + Commands._fields.index("confirm"), [0])
            reset_at = time.monotonic()
        elif time.monotonic() - reset_at < _LONGEST_SCAN_S:
            # This 0 is our own. A PLC that holds the confirmation sets it again at its next scan.
            commands = commands._replace(confirm=None)
        endpoint.command(commands, plc)
        write(settings.status_register, to_registers(endpoint.status()))
        yield
    write(settings.status_register, cleared)


def _keep_polling(settings: ModbusSettings, endpoint: Endpoint, stop: threading.Event) -> None:
    (host, port), is_up = settings.address, None
    endpoint.link_lost()
    while not stop.is_set():
        try:
            with closing(ModbusTcpClient(host, port=port, timeout=_TIMEOUT_S, retries=0)) as plc:
                for _ in _poll(plc, settings, endpoint, stop):
                    if not is_up:
                        log.info("connected to the PLC at %s", settings.address)
                    is_up = True
        except (ModbusException, OSError, ValueError) as error:
            endpoint.link_lost()
            if is_up is not False:
                log.warning("no link to the PLC at %s: %s", settings.address, error)
            is_up = False
            stop.wait(_RETRY_S)


@contextmanager
def polling(settings: ModbusSettings, endpoint: Endpoint) -> Iterator[Address]:
    stop = threading.Event()
    thread = threading.Thread(target=_keep_polling, args=(settings, endpoint, stop), daemon=True)
    thread.start()
    try:
        yield settings.address
    finally:
        stop.set()
        thread.join()
