"""A tally holds a condition's running counts. It keeps a few numbers per crystal, and no frame."""

import math
import random
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from specks.crystals.fields import NO_DROPLET, Crystal, FieldOfView
from specks.crystals.kinetics import droplet_volume
from specks.crystals.tracking import Track
from specks.measurement.distribution import SizeSample
from specks.sizing.frames import size_unit

EMPTY = -1  # This stands for the form of a droplet with no crystal.
_KEPT_EXAMPLES = 24


class Example(NamedTuple):
    """An example says where to cut a picture for the report."""

    source: str
    frame: int
    focus: list[float]
    outlined: list[list[float]]
    length: float = 0


class ReservoirSample:
    """Keeps a uniform random sample of all the examples that it is offered."""

    def __init__(self, rng: random.Random) -> None:
        self.kept: list[Example] = []
        self.offered, self._rng = 0, rng

    def offer(self, example: Example) -> None:
        self.offered += 1
        place = self._rng.randrange(self.offered)
        if len(self.kept) < _KEPT_EXAMPLES:
            self.kept.insert(place, example)
        elif place < _KEPT_EXAMPLES:
            self.kept[place] = example


class Sizes:
    def __init__(self, rng: random.Random) -> None:
        self.sample, self.examples = SizeSample(), ReservoirSample(rng)


class Counts:
    """Counts one kind of unit: either droplets, or the crystals of a slurry."""

    def __init__(self, rng: random.Random) -> None:
        self.units = 0
        self.crystals: Counter[int] = Counter()  # by form, with the flagged crystals
        self.holding = defaultdict[int, ReservoirSample](lambda: ReservoirSample(rng))  # by form
        self.sizes = defaultdict[tuple[str, int], Sizes](lambda: Sizes(rng))  # by unit and form

    def add(
        self,
        where: Example,
        crystals: Sequence[Crystal],
        um_per_px: float | None,
        frame_wh: tuple[int, int] | None = None,
    ) -> None:
        """Sizes are corrected for the edge of a frame with `frame_wh`. A whole droplet has none."""
        self.units += 1
        for form in sorted({crystal.form for crystal in crystals}) or [EMPTY]:
            outlined = [crystal.xyxy for crystal in crystals if crystal.form == form]
            self.holding[form].offer(where._replace(outlined=outlined))
        for crystal in crystals:
            self.crystals[crystal.form] += 1
            sizes = self.sizes[size_unit(um_per_px), crystal.form]
            sizes.sample.add(crystal, frame_wh, um_per_px or 1)
            if crystal.length and not crystal.flag:
                box, length = crystal.xyxy, crystal.length * (um_per_px or 1)
                sizes.examples.offer(Example(where.source, where.frame, box, [box], length))


def volume_pl(track: Track, depth_um: float | None) -> float | None:
    """A picture does not tell the volume of a drop in a well."""
    if (
        not track.observation
        or track.observation.is_well
        or not (scale := track.observation.um_per_px)
    ):
        return None
    return droplet_volume(track.observation.circle[2] * scale, depth_um) / 1000


class Tally:
    def __init__(self, rng: random.Random) -> None:
        self.frames = self.unfamiliar = self.frames_with_droplets = self.frames_of_slurry = 0
        self.in_droplets, self.in_slurry = Counts(rng), Counts(rng)
        self.lookalikes = 0  # files whose droplets lie where those of the file before did
        self.early = 0  # followed droplets that had crystals from the start
        # For each unit of time, this holds a row of `InductionTimes` per droplet, with pL volumes.
        self.histories = defaultdict[str, array](lambda: array("d"))

    @property
    def counts_droplets(self) -> bool:
        return self.frames_with_droplets >= max(self.frames_of_slurry, 1)

    @property
    def counts(self) -> Counts:
        return self.in_droplets if self.counts_droplets else self.in_slurry

    def add_frame(self, field: FieldOfView) -> None:
        self.frames += 1
        self.unfamiliar += field.is_unfamiliar
        if field.droplets:
            self.frames_with_droplets += 1
        elif any(crystal.droplet == NO_DROPLET for crystal in field.crystals):
            self.frames_of_slurry += 1

    def add_slurry(self, field: FieldOfView) -> None:
        for crystal in field.crystals:
            where = Example(field.source, field.frame, crystal.xyxy, [])
            self.in_slurry.add(where, [crystal], field.um_per_px, field.size_wh)

    def add_droplet(self, track: Track, depth_um: float | None) -> None:
        assert track.observation
        source, frame, um_per_px, (x, y, radius), crystals, _ = track.observation
        focus = [x - radius / 2, y - radius / 2, x + radius / 2, y + radius / 2]
        self.in_droplets.add(Example(source, frame, focus, []), crystals, um_per_px)
        if track.frames < 2:
            return
        if track.last_empty is None:
            self.early += 1
        elif track.last > track.first and track.induction != track.last_empty:  # a clock may stall
            induction = math.nan if track.induction is None else track.induction
            volume = volume_pl(track, depth_um) or math.nan
            self.histories[track.unit].extend([track.first, track.last_empty, induction, volume])
