"""Pools the sizes of many frames, by class and by folder."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from specks.measurement.distribution import Basis, SizeSample
from specks.sizing.frames import MeasuredFrame, size_unit


def unit_text(unit: str) -> str:
    return "µm" if unit == "um" else unit


def unfamiliar_note(unfamiliar: int, frames: int) -> str:
    return (
        f"{unfamiliar:,} of {frames:,} frames are unlike the model's training frames, so their "
        "counts and sizes may be wrong; images.csv marks them as unfamiliar"
    )


def unsized_note(sample: SizeSample) -> str | None:
    """Says why a sample that has objects has no D50."""
    if not sample.count:
        return None
    if not sample.distribution("diameter").is_sound:
        return f"no D50 is given, as only {sample.sized:,} of {sample.count:,} could be sized"
    if not sample.distribution("diameter", "volume").is_sound:
        return "no D50 by volume is given, as too much of the volume could not be sized"
    return None


@dataclass(frozen=True, eq=False)
class SizeSummary:
    """The objects of one class in one folder. None stands for all classes, or all folders."""

    folder: str | None
    label: str | None
    unit: str  # This is um, or px for the frames that have no pixel size.
    frames: int
    unfamiliar: int
    sample: SizeSample

    @property
    def count(self) -> int:
        return self.sample.count

    @property
    def sized(self) -> int:
        return self.sample.sized

    @property
    def cut(self) -> int:
        return self.sample.cut

    def percentiles(self, measure: str = "diameter", by: Basis = "number") -> list[float | None]:
        """Returns D10, D50 and D90 of the length, width or diameter, by number or by volume."""
        return self.sample.distribution(measure, by).percentiles


class SizeTotals:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._samples: dict[tuple[str, str], list[SizeSample]] = {}  # by folder and unit
        self.frames, self.unfamiliar = Counter[tuple[str, str]](), Counter[tuple[str, str]]()

    def add(self, frame: MeasuredFrame, samples: Sequence[SizeSample]) -> None:
        key = os.path.dirname(frame.source) or ".", size_unit(frame.um_per_px)
        self.frames[key] += 1
        self.unfamiliar[key] += frame.is_unfamiliar
        if key not in self._samples:
            self._samples[key] = [SizeSample() for _ in samples]
        for total, sample in zip(self._samples[key], samples, strict=True):
            total.extend(sample)

    def _by_class(self, folder: str | None, keys: list[tuple[str, str]]) -> list[SizeSummary]:
        classes = zip(*(self._samples[key] for key in keys), strict=True)
        samples: dict[str | None, SizeSample]
        samples = dict(zip(self._names, map(SizeSample.pooled, classes), strict=True))
        if len(samples) > 1:
            samples = {None: SizeSample.pooled(samples.values())} | samples
        frames, unfamiliar = (
            sum(own[key] for key in keys) for own in (self.frames, self.unfamiliar)
        )
        unit = keys[0][1]
        return [
            SizeSummary(folder, name, unit, frames, unfamiliar, own)
            for name, own in samples.items()
        ]

    def summaries(self) -> list[SizeSummary]:
        """All folders together come first. Sizes in µm and in pixels are never pooled."""
        found = []
        for unit in ("um", "px"):
            if keys := [key for key in self._samples if key[1] == unit]:
                found += self._by_class(None, keys)
        if len({folder for folder, _ in self._samples}) > 1:
            found += [own for key in self._samples for own in self._by_class(key[0], [key])]
        return found
