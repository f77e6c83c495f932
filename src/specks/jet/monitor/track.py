"""Follows one nozzle's jet over time, and sums up a row of them."""

import math
import time
from dataclasses import replace
from typing import Any

from specks.jet.monitor.dust import DustCheck
from specks.jet.monitor.flight import Flight
from specks.jet.monitor.good import GoodJet
from specks.jet.monitor.status import (
    DEFLECTED,
    DRIFT,
    GRAVEST_FIRST,
    NO_JET,
    OK,
    WEAK,
    AlarmDebouncer,
    alarms_in,
    zone_end,
)
from specks.jet.settings import WatchSettings
from specks.jet.vision.geometry import direction_of, tilt_of
from specks.jet.vision.reading import Reading
from specks.jet.vision.record import MEASURED, summary

_LIVE_HOLD_S = 2.0  # long enough for a person to see
NAMED_FAULTS = {"missing": NO_JET, "weak": WEAK, "deflected": DEFLECTED}


class Track:
    def __init__(self, settings: WatchSettings, is_live: bool) -> None:
        self._settings, self._flight = settings, Flight()
        self._debouncer = AlarmDebouncer(settings.steady_frames, _LIVE_HOLD_S * is_live)
        self._dust = DustCheck(bool(settings.delays_us or settings.delay_step_us))

    def in_flight(self, reading: Reading, number: int) -> tuple[Reading, float | None]:
        """Returns the reading with what motion adds to it, and the velocity in pixels a second."""
        settings = self._settings
        if settings.delays_us:
            if not (turn := number % len(settings.delays_us)):
                self._flight = Flight()
            velocity = self._flight.update(reading, settings.delays_us[turn])
        elif settings.delay_step_us:
            velocity = self._flight.update(reading, number * settings.delay_step_us)
        else:
            spacing, frequency = reading.spacing, settings.frequency_hz
            return reading, spacing * frequency if spacing and frequency else None
        if velocity is None:
            return reading, None
        if reading.angle_deg is None:
            heading = math.atan2(velocity[1], velocity[0])
            direction = settings.direction or direction_of(heading)
            reading = replace(
                reading, direction=direction, angle_deg=math.degrees(tilt_of(heading))
            )
        return reading, 1e6 * math.hypot(*velocity)

    def judged(
        self,
        reading: Reading,
        values: dict[str, Any],
        good: GoodJet | None,
        odd: list[str],
        is_flying: bool,
    ) -> dict[str, Any]:
        """Returns the record's keys on status. `odd` are the faults that the other jets show up."""
        may_be_dust = self._dust.may_be_dust(reading) and not is_flying
        seen, drifted = alarms_in(reading, self._settings.zone, may_be_dust) + odd, []
        if good and reading.mains and (drifted := good.drifted(values)):
            seen += (good.place_px and good.faults(values)) or [DRIFT]
        alarms = self._debouncer.update(seen, time.monotonic())
        return {
            "status": alarms[0] if alarms else OK,
            "alarms": alarms,
            "seen": seen,
            "drifted": drifted,
            "zone_end_px": round(zone_end(reading, self._settings.zone), 1),
        }


def row_record(jets: list[dict[str, Any]]) -> dict[str, Any]:
    """Sums up the records of a row under the keys of one jet, and names its bad nozzles."""

    def of_any(key: str) -> list[Any]:
        return list(dict.fromkeys(name for jet in jets for name in jet[key]))

    alarms, seen = (sorted(of_any(key), key=GRAVEST_FIRST.index) for key in ("alarms", "seen"))
    live = [jet for jet in jets if jet["direction"]] or jets
    return {
        "status": alarms[0] if alarms else OK,
        "alarms": alarms,
        "seen": seen,
        "drifted": of_any("drifted"),
        **{
            name: [jet["nozzle"] for jet in jets if alarm in jet["alarms"]]
            for name, alarm in NAMED_FAULTS.items()
        },
        **summary(live, ("zone_end_px", "um_per_px", *MEASURED)),
        "direction": live[0]["direction"],
        "drops": [drop for jet in jets for drop in jet["drops"]],
    }
