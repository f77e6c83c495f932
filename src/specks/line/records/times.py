"""Times as a store keeps them, which is in seconds since 1970, and as people write them."""

import math
import re
from datetime import datetime, time, timedelta
from typing import NamedTuple, Self

from specks.errors import SpecksError

_TIME_OF_DAY = re.compile(r"[0-9]{1,2}(:[0-9]{2}){1,2}")
_UNPADDED_HOUR = re.compile(r"(^|[ T])(?=[0-9]:)")


def local_time(seconds: float, precision: str = "milliseconds") -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec=precision)


def _seconds(text: str, latest: datetime) -> float:
    """A time of day alone means the last one before `latest`."""
    padded = _UNPADDED_HOUR.sub(r"\g<1>0", " ".join(text.upper().split()))
    try:
        if not _TIME_OF_DAY.fullmatch(padded):
            return datetime.fromisoformat(padded).astimezone().timestamp()
        moment = datetime.combine(latest, time.fromisoformat(padded))
        return (moment if moment < latest else moment - timedelta(days=1)).timestamp()
    except ValueError, OverflowError, OSError:
        examples = "2027-01-31, 2027-01-31T06:00 or 06:00"
        raise SpecksError(f"{text!r} is not a time; write it as {examples}") from None


class Span(NamedTuple):
    """The start belongs to it, and the end does not, so no part counts in two shifts."""

    start: float = -math.inf
    end: float = math.inf

    @classmethod
    def parse(cls, start: str | None, end: str | None) -> Self:
        """Reads ISO 8601. A time that names no zone is in this machine's."""
        last = _seconds(end, datetime.now()) if end else math.inf
        latest = datetime.fromtimestamp(last) if end else datetime.now()
        first = _seconds(start, latest) if start else -math.inf
        if first >= last:
            advice = "a date alone means the midnight that begins it"
            raise SpecksError(f"the span must end after it begins; {advice}")
        return cls(first, last)


ALWAYS = Span()
