"""A station's link to its PLC."""

from collections.abc import Iterator
from contextlib import contextmanager

from specks.addresses import Address, is_loopback
from specks.errors import SpecksError
from specks.line.modbus.server import serving
from specks.line.modbus.settings import ModbusSettings
from specks.line.opcua.settings import OpcUaSettings
from specks.line.tags import Endpoint
from specks.progress import log
from specks.sources.reader import is_live


class NotLive(SpecksError, ValueError):
    """This is a ValueError too, so that Pydantic names the settings file that caused it."""


def require_live_or_loopback(source: str, settings: ModbusSettings | OpcUaSettings) -> None:
    """Stored frames say nothing about the line, so a real PLC must never act on them."""
    if not (is_live(source) or is_loopback(settings.address.host)):
        raise NotLive(f"the stored frames in {source} may answer a PLC only on loopback")


@contextmanager
def open_link(
    settings: ModbusSettings | OpcUaSettings, endpoint: Endpoint, *, is_read_only: bool = False
) -> Iterator[Address]:
    """Runs the link on a thread of its own, and yields the address in use.

    A link that is read-only shows the status, and passes no command on.
    """
    if isinstance(settings, OpcUaSettings):
        from specks.line.opcua import server  # This needs the opcua extra.

        link, role = server.serving(settings, endpoint, is_read_only), "OPC UA server on"
    elif settings.connect:
        from specks.line.modbus.client import polling  # This needs the station extra.

        link, role = polling(settings, endpoint, is_read_only), "Modbus client of"
    else:
        link, role = serving(settings, endpoint, is_read_only), "Modbus server on"
    with link as address:
        log.info("%s %s%s", role, address, ", read-only" if is_read_only else "")
        yield address
