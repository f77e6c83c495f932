"""The application as a Modbus client, which polls and writes a PLC's holding registers."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from specks.addresses import Address
from specks.line.modbus.link import COMMANDS, CONFIRM, REQUEST, LinkSettings, Registers
from specks.progress import log

_TIMEOUT_S, _RETRY_S = 0.5, 0.25


def _answered(response: Any) -> Any:
    if response.isError():  # pymodbus returns these
        raise ModbusException(f"it answers with exception {response.exception_code}")
    return response


def _poll(
    plc: ModbusTcpClient, settings: LinkSettings, registers: Registers, stop: threading.Event
) -> Iterator[None]:
    """One connection's exchanges."""

    def write(address: int, values: list[int]) -> None:
        _answered(plc.write_registers(address, values, device_id=settings.unit))

    cleared = [0] * len(registers.status())
    write(settings.status_register, cleared)  # whatever stands there is from before
    while not stop.wait(settings.poll_ms / 1000):
        reply = plc.read_holding_registers(
            settings.command_register, count=COMMANDS, device_id=settings.unit
        )
        request, confirmation = _answered(reply).registers
        if confirmation:
            registers.command(CONFIRM, confirmation, plc)
            write(settings.command_register + CONFIRM, [0])
        registers.command(REQUEST, request, plc)
        write(settings.status_register, list(registers.status()))
        yield
    write(settings.status_register, cleared)


def _keep_polling(settings: LinkSettings, registers: Registers, stop: threading.Event) -> None:
    (host, port), is_up = settings.address, None
    while not stop.is_set():
        registers.link_lost()
        try:
            with closing(ModbusTcpClient(host, port=port, timeout=_TIMEOUT_S, retries=0)) as plc:
                for _ in _poll(plc, settings, registers, stop):
                    if not is_up:
                        log.info("connected to the PLC at %s", settings.address)
                    is_up = True
        except (ModbusException, OSError, ValueError) as error:
            registers.link_lost()
            if is_up is not False:
                log.warning("no link to the PLC at %s: %s", settings.address, error)
            is_up = False
            stop.wait(_RETRY_S)


@contextmanager
def polling(settings: LinkSettings, registers: Registers) -> Iterator[Address]:
    stop = threading.Event()
    thread = threading.Thread(target=_keep_polling, args=(settings, registers, stop), daemon=True)
    thread.start()
    try:
        yield settings.address
    finally:
        stop.set()
        thread.join()
