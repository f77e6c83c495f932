"""A frame's alarms, and a status that does not flicker."""

import math
from collections import Counter, deque

from specks.jet.vision.reading import TRAILING_TAIL, Reading

OK, NO_PICTURE, NO_JET, NO_BREAKOFF = "ok", "no-picture", "no-jet", "no-breakoff"
TAILS, SATELLITES, DRIFT = "tails", "satellites", "drift"
LOW_CONTRAST, WEAK, DEFLECTED = "low-contrast", "weak", "deflected"
_NO_DROPS = NO_PICTURE, LOW_CONTRAST, NO_JET, NO_BREAKOFF
GRAVEST_FIRST = *_NO_DROPS, TAILS, SATELLITES, WEAK, DEFLECTED, DRIFT
# These are in the order of their Modbus codes.
STATUSES = (
    OK,
    NO_PICTURE,
    NO_JET,
    NO_BREAKOFF,
    TAILS,
    SATELLITES,
    DRIFT,
    LOW_CONTRAST,
    WEAK,
    DEFLECTED,
)
MEANINGS = {
    OK: "The jet breaks up cleanly.",
    NO_PICTURE: "No frames come, or they show nothing.",
    NO_JET: "There is no jet in view, and no drop that is seen to fly.",
    NO_BREAKOFF: "The jet does not break into drops in view.",
    TAILS: "Drops still have tails past the break-off zone.",
    SATELLITES: "There are satellites past the break-off zone.",
    DRIFT: "The jet has left its good state.",
    LOW_CONTRAST: "The drops are too faint against the noise to be measured.",
    WEAK: "A jet's drops are smaller or slower than the others.",
    DEFLECTED: "A jet flies off to one side.",
}
CLEAN_SHARE = 0.9  # What holds in this share of its frames holds for a recording.
_RAYLEIGH_SPACING = 2.4  # drop diameters, for a lone drop
_MOST_OF_THE_VIEW = 0.6  # A zone that filled the view would let every jet pass.


def zone_end(reading: Reading, zone: float) -> float:
    """Tails and satellites are normal this far from the nozzle. It is 0 if no break-off is seen."""
    if not (reading.has_jet or reading.has_nozzle):
        return 0
    start, diameter = reading.breakoff or 0, reading.diameter or 0
    spacing = reading.spacing if reading.has_jet else None
    length = zone * (spacing or _RAYLEIGH_SPACING * diameter)
    return start + min(length, _MOST_OF_THE_VIEW * (reading.length - start))


def alarms_in(reading: Reading, zone: float, may_be_dust: bool) -> list[str]:
    if not reading.has_picture:
        return [NO_PICTURE]
    if reading.is_faint:
        return [LOW_CONTRAST]
    if reading.has_jet and not (reading.breakoff and reading.mains):
        return [NO_BREAKOFF]
    if may_be_dust or not reading.mains:
        return [NO_JET]
    end = zone_end(reading, zone)
    faults = {
        TAILS: [drop for drop in reading.mains if drop.label == TRAILING_TAIL],
        SATELLITES: reading.satellites,
    }
    return [name for name, drops in faults.items() if any(drop.along > end for drop in drops)]


class AlarmDebouncer:
    """An alarm is raised once a third of the last `frames` show it, and ends when none does.

    A frame without drops raises its alarm at once. `hold_s` keeps an alarm up for at least so long.
    """

    def __init__(self, frames: int, hold_s: float = 0) -> None:
        self._recent: deque[list[str]] = deque(maxlen=frames)
        self._counts = Counter[str]()  # of each alarm in those frames
        self._hold_s = hold_s
        self._raised: dict[str, float] = {}  # and when each was last seen

    def update(self, seen: list[str], now: float = 0) -> list[str]:
        """Returns the alarms that stand, the gravest first."""
        if len(self._recent) == self._recent.maxlen:
            self._counts.subtract(self._recent[0])
        self._recent.append(seen)
        self._counts.update(seen)
        if seen and seen[0] in _NO_DROPS:
            self._raised = {name: at for name, at in self._raised.items() if name not in _NO_DROPS}
        needed = math.ceil(len(self._recent) / 3)
        for name in seen:
            if name in _NO_DROPS or name in self._raised or self._counts[name] >= needed:
                self._raised[name] = now
        self._raised = {
            name: at
            for name, at in self._raised.items()
            if self._counts[name] or now - at < self._hold_s
        }
        return sorted(self._raised, key=GRAVEST_FIRST.index)
