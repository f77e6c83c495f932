"""A station with its PLC link and its page."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from specks.addresses import Address
from specks.guard import page
from specks.guard.settings import StationSettings
from specks.guard.station import GuardStation
from specks.line.link import open_link
from specks.web.server import serving


@dataclass(frozen=True)
class RunningStation:
    station: GuardStation
    plc: Address | None  # of the Modbus link
    page: str
    loop: threading.Thread  # It ends only if it fails.
    opcua: Address | None = None


@contextmanager
def running(settings: StationSettings) -> Iterator[RunningStation]:
    stop = threading.Event()
    with closing(GuardStation(settings)) as station:
        loop = threading.Thread(target=station.run, args=(stop,), daemon=True)
        loop.start()
        try:
            with ExitStack() as stack:
                url = stack.enter_context(serving(page.routes(station), page.STATIC, settings.page))
                links = {}
                # OPC UA comes first, as its start takes the CPU for a second.
                for name, link in (("opcua", settings.opcua), ("plc", settings.plc)):
                    if link:
                        is_read_only = name != settings.requests_from
                        opening = open_link(link, station.handshake, is_read_only=is_read_only)
                        links[name] = stack.enter_context(opening)
                yield RunningStation(station, links.get("plc"), url, loop, links.get("opcua"))
        finally:
            stop.set()
            loop.join(5)
