"""Reads a frame, with the starter model or the user's own."""

import math
import re
from dataclasses import replace
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from numpy.typing import NDArray

from specks import images
from specks.detections import Detections
from specks.errors import FileError
from specks.jet.settings import WatchSettings
from specks.jet.vision import starter
from specks.jet.vision.bodies import SATELLITE_SHARE, usual_size
from specks.jet.vision.columns import unbroken_jets
from specks.jet.vision.drops import Crop
from specks.jet.vision.lighting import Levels, has_picture, noise_of
from specks.jet.vision.measure import measure
from specks.jet.vision.reading import LABELS, SATELLITE, TRAIN, Direction, Reading
from specks.measurement.silhouettes import Backlit
from specks.runtime.detector import Detector
from specks.runtime.session import model_file
from specks.sources.frame import Frame

# Drops over the first size are measured on a halved frame, which is faster and about as exact.
# It is halved further until they are under the second.
_HALVED_FROM_PX, _MOST_MEASURED_PX = 26, 80


class Hints(NamedTuple):
    """What earlier frames showed of the scene. The next frame is first read the same way."""

    size: tuple[int, int]
    is_inverted: bool  # liquid is brighter than its background
    scale: float
    direction: Direction
    train_px: float = 0  # the drops' diameter, once a train of them has been seen

    def scaled_for(self, drop_px: float) -> Hints:
        return self._replace(scale=starter.scale_for(drop_px, self.size))

    def fits(self, drop_px: float) -> bool:
        return _is_alike(self.scale, self.scaled_for(drop_px).scale)


def _in_our_words(names: tuple[str, ...], model: Path) -> tuple[str, ...]:
    """Maps a model's class names, such as `Ball-shaped` or `Stick_together`, to our labels."""
    words = dict(zip(("ball", "satellite", "stick", "tail"), LABELS, strict=True))
    matches = [re.search("|".join(words), name.casefold()) for name in names]
    if not all(matches):
        cause = f"finds {', '.join(names)}; a jet model's classes are {', '.join(LABELS)}"
        raise FileError(model, cause)
    return tuple(words[match[0]] for match in matches if match)


def _drop_size(jets: list[Reading]) -> float:
    return median_high([size for jet in jets if (size := jet.drop_size)] or [0])


def _is_alike(size: float, other: float) -> bool:
    return math.isclose(size, other, rel_tol=0.2)


def _is_plain(jets: list[Reading]) -> bool:
    """Tells whether there is more than the one or two drops that dust could be taken for."""
    return sum(len(jet.mains) for jet in jets) >= TRAIN


class Finder:
    """A finder keeps nothing between frames, so that several processes can share a recording."""

    def __init__(self, settings: WatchSettings, threads: int | None = None) -> None:
        self.settings, self.model = settings, model_file(settings.model or starter.STARTER)
        self._detector = Detector.load(self.model, threads=threads)
        self._labels = _in_our_words(self._detector.class_names, self.model)
        self._is_starter = self.model.samefile(starter.STARTER)

    @property
    def _corner(self) -> complex:
        return complex(*(self.settings.region or (0, 0))[:2])

    def _measure(
        self, grey: NDArray, levels: Levels, found: Detections, hints: Hints, least_main: float
    ) -> list[Reading]:
        if not len(found):
            return []
        size = max(usual_size(found), starter.LEAST_MAIN_PX / 2)
        step = 2 ** max(math.ceil(math.log2(size / _MOST_MEASURED_PX)), int(size > _HALVED_FROM_PX))
        picture = levels.normalised(images.rescaled(grey, 1 / step), self.settings.gamma)
        scene = Backlit(picture, size / step, is_reduced=step > 1)
        if not (is_lit := scene.is_in_the_light(found.xyxy / step)).all():
            # A glass nozzle's bore may be taken for a large drop, and must not set the size.
            found = found[is_lit]
            if not (len(found) and _is_alike(usual_size(found), size)):
                return self._measure(grey, levels, found, hints, least_main)
        return measure(
            scene,
            noise_of(picture),
            replace(found, xyxy=found.xyxy / step),
            self.settings,
            usual=hints.direction,
            least_main=least_main / step,
            crop=Crop(step, self._corner),
        )

    def _at_scale(self, grey: NDArray, hints: Hints) -> list[Reading]:
        reduced = images.rescaled(grey, hints.scale)
        if (levels := Levels.of(reduced, hints.is_inverted)).is_flat:
            return []
        found = starter.detect(self._detector, reduced, levels, hints.scale)
        least = starter.LEAST_MAIN_PX / min(hints.scale, 1)
        return self._measure(grey, levels, found, hints, least)

    def _with_starter(self, grey: NDArray, hints: Hints) -> tuple[list[Reading], Hints]:
        """Reads at the last frame's scale if that still fits, and else searches for a new scale."""
        first = self._at_scale(grey, hints) if hints.scale else []
        if (size := _drop_size(first)) and hints.fits(size):
            # One or two drops may be dust or satellites, which would hide a jet that starts.
            larger = size / SATELLITE_SHARE
            if _is_plain(first) or not starter.guesses(self._detector, grey, larger):
                return first, hints
        for guess in starter.guesses(self._detector, grey):
            trial = hints.scaled_for(guess.diameter)._replace(is_inverted=guess.is_inverted)
            jets = self._at_scale(grey, trial)
            if (size := _drop_size(jets)) and not trial.fits(size):
                size = _drop_size(jets := self._at_scale(grey, trial := trial.scaled_for(size)))
            if any(jet.is_faint for jet in jets):
                return jets, trial
            # Once the jet has stopped, a speck of dust must not pass for its drop.
            is_large = size >= SATELLITE_SHARE * hints.train_px
            if size and (is_large or _is_plain(jets) or any(jet.has_jet for jet in jets)):
                return jets, trial
        return first, hints

    def _with_own_model(
        self, frame: Frame, grey: NDArray, hints: Hints
    ) -> tuple[list[Reading], Hints]:
        found = replace(self._detector(frame, bits=self.settings.bits), class_names=self._labels)
        least = SATELLITE_SHARE * hints.train_px if any(found.labels != SATELLITE) else math.inf
        readings = []
        for guess in (hints, hints._replace(is_inverted=not hints.is_inverted)):
            levels = Levels.of(grey, guess.is_inverted)
            readings.append(
                [] if levels.is_flat else self._measure(grey, levels, found, guess, least)
            )
            if _drop_size(readings[-1]):
                return readings[-1], guess
        return readings[0], hints

    def _unbroken(self, grey: NDArray, jets: list[Reading]) -> list[Reading]:
        """Looks for jets with no drops, where the detector finds nothing or only small dust."""
        if _is_plain(jets) or any(jet.has_jet or jet.is_faint for jet in jets):
            return []
        # A needle is a long line too, but it does not cross the frame.
        has_needle = any(jet.mains and jet.has_nozzle for jet in jets)
        widest = max((jet.diameter or 0 for jet in jets), default=0)
        return unbroken_jets(grey, widest, 0.9 if has_needle else 0.3, self._corner)

    def _cropped(self, frame: Frame) -> Frame:
        if self.settings.region is None:
            return frame
        x1, y1, x2, y2 = self.settings.region
        if x2 > frame.width or y2 > frame.height:
            cause = f"is {frame.width}×{frame.height}, and the region reaches {x2}, {y2}"
            raise FileError(frame.source, cause)
        return replace(frame, pixels=frame.pixels[y1:y2, x1:x2])

    def read(self, frame: Frame, hints: Hints | None) -> tuple[list[Reading], Hints]:
        """Takes the `hints` of the frame before. Returns the jets in view, and the next hints."""
        frame = self._cropped(frame)
        grey, size = images.with_channels(frame.pixels, 1), (frame.width, frame.height)
        if hints is None or hints.size != size:
            is_single = (self.settings.nozzles or 1) == 1
            hints = Hints(
                size, False, 0, "right" if is_single and size[0] > 2 * size[1] else "down"
            )
        if min(size) <= starter.LEAST_MAIN_PX:
            return [Reading(has_picture=False)], hints
        if self._is_starter:
            jets, hints = self._with_starter(grey, hints)
        else:
            jets, hints = self._with_own_model(frame, grey, hints)
        if columns := self._unbroken(grey, jets):
            return columns, hints
        if not (drop_px := _drop_size(jets)):
            stated = replace(frame, bits=self.settings.bits or frame.bits)
            if not any(jet.has_jet or jet.is_faint for jet in jets) and not has_picture(
                stated, grey
            ):
                return [Reading(has_picture=False)], hints
            return jets, hints
        if _is_plain(jets) and not _is_alike(drop_px, hints.train_px):
            hints = hints._replace(train_px=drop_px)
        return jets, hints._replace(direction=jets[0].direction or hints.direction)
