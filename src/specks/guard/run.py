"""A station with its PLC link and its page."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from specks.addresses import Address
from specks.guard import page
from specks.guard.settings import StationSettings
from specks.guard.station import GuardStation
from specks.line.link import open_link
from specks.progress import log
from specks.web.server import serving


@dataclass(frozen=True)
class RunningStation:
    station: GuardStation
    plc: Address
    page: str
    loop: threading.Thread  # It ends only if it fails.


@contextmanager
def running(settings: StationSettings) -> Iterator[RunningStation]:
    stop = threading.Event()
    with closing(GuardStation(settings)) as station:
        loop = threading.Thread(target=station.run, args=(stop,), daemon=True)
        loop.start()
        try:
            with (
                serving(page.routes(station), page.STATIC, settings.page) as url,
                open_link(settings.plc, station.handshake) as address,
            ):
                log.info("stopping on a confidence of %g or more", station.inspector.threshold)
                yield RunningStation(station, address, url, loop)
        finally:
            stop.set()
            loop.join(5)
