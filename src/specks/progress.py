"""Progress and warnings. Both go to the `specks` logger, which the command line shows."""

import logging
import time
from collections.abc import Iterable, Iterator

log = logging.getLogger("specks")


def clock(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 0), 60)
    return f"{minutes}:{rest:02}"


def reported[T](items: Iterable[T], total: int, doing: str) -> Iterator[T]:
    """Pass `items` through, saying every few seconds how far the job is."""
    started = last_said = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last_said > 5:
            left = (now - started) / done * (total - done)
            log.info("%s: %d of %d, %s left", doing, done, total, clock(left))
            last_said = now
