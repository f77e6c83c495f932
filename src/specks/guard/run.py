"""A station with its PLC link and its page."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from specks.addresses import Address
from specks.guard import page
from specks.guard.settings import StationSettings
from specks.guard.station import Station
from specks.line.modbus.link import open_link
from specks.progress import log
from specks.web.server import serving


@dataclass(frozen=True)
class Running:
    station: Station
    plc: Address
    page: str
    loop: threading.Thread  # it ends only if it fails


@contextmanager
def running(settings: StationSettings) -> Iterator[Running]:
    stop = threading.Event()
    with closing(Station(settings)) as station:
        loop = threading.Thread(target=station.run, args=(stop,), daemon=True)
        loop.start()
        try:
            with (
                serving(page.routes(station), page.STATIC, settings.page) as url,
                open_link(settings.plc, station.handshake) as address,
            ):
                role = "client of" if settings.plc.connect else "server on"
                log.info("Modbus %s %s; the page is %s", role, address, url)
                log.info("stopping on a confidence of %g or more", station.inspector.threshold)
                yield Running(station, address, url, loop)
        finally:
            stop.set()
            loop.join(5)
