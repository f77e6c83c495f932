"""Computes each condition's figures from its tally."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from specks.crystals.kinetics import InductionTimes, Rate, crystallised_share, nucleation_rate
from specks.crystals.tally import EMPTY, Example, Tally
from specks.datasets.spreadsheet import Value
from specks.evaluation.intervals import share_with_interval
from specks.measurement.distribution import Distribution, SizeSample
from specks.sizing.summary import unsized_note

_M3_PER_PL = 1e-15


class FormResult(NamedTuple):
    share: dict[str, Any]  # the share of droplets or crystals with this form, and its interval
    examples: list[Example]
    crystals: int
    sizes: SizeSample
    sized_examples: list[Example]

    @property
    def lengths(self) -> Distribution:
        return self.sizes.distribution("length")


class Kinetics(NamedTuple):
    unit: str  # of time
    droplets: int
    crystallised: int
    curve: tuple[NDArray, NDArray]
    end: float
    per_droplet: Rate | None  # the rate for a droplet of the mean volume
    volume_pl: float | None

    @classmethod
    def of(cls, unit: str, watched: InductionTimes) -> Self:
        mean = float(watched.volume.mean())  # NaN, unless every pixel size is known
        relative = np.ones(len(watched.volume)) if np.isnan(mean) else watched.volume / mean
        return cls(
            unit,
            len(relative),
            int((~np.isnan(watched.induction)).sum()),
            crystallised_share(watched),
            float(np.fmax(watched.induction, watched.last_empty).max()),
            nucleation_rate(watched._replace(volume=relative)),
            None if np.isnan(mean) else mean,
        )

    @property
    def median_induction(self) -> float | None:
        times, shares = self.curve
        return next(iter(times[shares >= 0.5 - 1e-9].tolist()), None)

    @property
    def per_m3_s(self) -> list[float | None]:
        """Returns the nucleation rate J, and the low and high ends of its interval."""
        if not (self.per_droplet and self.volume_pl and self.unit == "s"):
            return [None] * 3
        return [rate and rate / (self.volume_pl * _M3_PER_PL) for rate in self.per_droplet[:3]]


@dataclass(frozen=True, eq=False)
class ConditionResult:
    name: str
    values: dict[str, Value]
    frames: int
    unfamiliar: int  # This many of its frames are unlike the training frames.
    unit: str  # what `n` counts: droplets or crystals
    n: int
    size_unit: str
    forms: list[FormResult]
    empty: FormResult
    kinetics: Kinetics | None
    notes: list[str]


def _notes(tally: Tally) -> list[str]:
    notes = []
    if tally.counts_droplets and (left := tally.frames_of_slurry):
        notes.append(f"frames that show no droplets, unlike most, and do not count: {left}")
    if len({unit for unit, _ in tally.counts.sizes}) > 1:
        notes.append("crystals in files with no pixel size are left out of its sizes")
    if tally.lookalikes > tally.frames / 3:
        cause = "its images have their droplets in the same places, and each image counts anew"
        notes.append(f"{cause}; if they are a time-lapse, give --interval-s")
    if len(tally.histories) > 1:
        notes.append("recordings with no times are left out of its nucleation rate")
    if tally.early:
        early = f"droplets with crystals from their first frame on: {tally.early}"
        notes.append(f"{early}; they are left out of its nucleation rate")
    return notes


def condition_result(
    name: str, values: dict[str, Value], tally: Tally, forms: Sequence[str]
) -> ConditionResult:
    counts = tally.counts
    size_unit = "um" if any(unit == "um" for unit, _ in counts.sizes) else "px"

    def form(number: int) -> FormResult:
        holding, sizes = counts.holding[number], counts.sizes[size_unit, number]
        return FormResult(
            share_with_interval(holding.offered, counts.units),
            holding.kept,
            counts.crystals[number],
            sizes.sample,
            sizes.examples.kept,
        )

    notes = _notes(tally)
    results = [form(number) for number in range(len(forms))]
    unsized = zip(forms, (unsized_note(result.sizes) for result in results), strict=True)
    notes += [f"{form_name}: {note}" for form_name, note in unsized if note]
    kinetics = None
    if tally.histories and tally.counts_droplets:
        unit = "s" if "s" in tally.histories else "frames"
        kinetics = Kinetics.of(unit, InductionTimes(*np.reshape(tally.histories[unit], (-1, 4)).T))
    return ConditionResult(
        name.encode(errors="backslashreplace").decode(),  # A folder's name may not be UTF-8.
        values,
        tally.frames,
        tally.unfamiliar,
        "droplets" if tally.counts_droplets else "crystals",
        counts.units,
        size_unit,
        results,
        form(EMPTY),
        kinetics,
        notes,
    )


def ranked(outcomes: Sequence[ConditionResult], form: int) -> list[ConditionResult]:
    """Sorts by the low end of the interval, so that one droplet of one does not beat 90 of 100."""

    def merit(outcome: ConditionResult) -> tuple[float, float]:
        share = outcome.forms[form].share
        return (share["interval"][0] if share["count"] else 0), share["share"]

    return sorted((outcome for outcome in outcomes if outcome.n), key=merit, reverse=True)
