"""Reads a frame, with the starter model or the user's own."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.detections import Detections
from specks.errors import FileError
from specks.jet.settings import WatchSettings
from specks.jet.vision import lighting, starter
from specks.jet.vision.bodies import SATELLITE_SHARE, usual_size
from specks.jet.vision.measure import measure
from specks.jet.vision.reading import LABELS, SATELLITE, Direction, Reading
from specks.runtime.detector import Detector
from specks.runtime.session import model_file
from specks.sources.frame import Frame

_MOST_MEASURED_PX = 80  # larger drops are measured on a halved frame, which has less noise


class Hints(NamedTuple):
    """What earlier frames showed of the scene. The next frame is first read the same way."""

    size: tuple[int, int]
    is_inverted: bool  # liquid is brighter than its background
    scale: float
    direction: Direction
    train_px: float = 0  # the drops' diameter, once a train of them has been seen

    def scaled_for(self, drop_px: float) -> "Hints":
        return self._replace(scale=starter.scale_for(drop_px, self.size))

    def fits(self, reading: Reading) -> bool:
        if not (size := reading.drop_size):
            return False
        low, high = starter.WORKING_RANGE
        return low <= size * self.scale <= high or self.scaled_for(size) == self


def _in_our_words(names: tuple[str, ...], model: Path) -> tuple[str, ...]:
    """Maps a model's class names, such as `Ball-shaped` or `Stick_together`, to our labels."""
    words = dict(zip(("ball", "satellite", "stick", "tail"), LABELS, strict=True))
    matches = [re.search("|".join(words), name.casefold()) for name in names]
    if not all(matches):
        cause = f"finds {', '.join(names)}; a jet model's classes are {', '.join(LABELS)}"
        raise FileError(model, cause)
    return tuple(words[match[0]] for match in matches if match)


def _strip(found: Detections, size: float, frame_wh: tuple[int, int]) -> tuple[slice, slice]:
    """Returns the rows and columns of a strip across the frame that holds the train of drops."""
    spans, centres = [slice(0, side) for side in frame_wh], boxes.centres(found.xyxy)
    reach = centres.max(0) - centres.min(0)
    along, across = int(reach.argmax()), int(reach.argmin())
    if len(found) > 2 and reach[along] > max(4 * size, 4 * reach[across]):
        margin = 1.6 * size + reach[across] * (frame_wh[along] / reach[along] - 1)
        low, high = centres[:, across].min() - margin, centres[:, across].max() + margin
        spans[across] = slice(max(int(low), 0), int(high) + 1)
    return spans[1], spans[0]


def _is_unbroken(grey: NDArray, reading: Reading) -> bool:
    """Looks for a jet with no drops, in which the detector finds nothing or only small dust."""
    if reading.has_jet or len(reading.mains) > 2 or lighting.is_flat(grey):
        return False
    least = 0.9 if reading.mains and reading.has_nozzle else 0.3  # a needle is a long line too
    return lighting.column_width(grey, least) > (reading.diameter or 0)


class Finder:
    """A finder keeps nothing between frames, so that several processes can share a recording."""

    def __init__(self, settings: WatchSettings, threads: int | None = None) -> None:
        self.settings, self.model = settings, model_file(settings.model or starter.STARTER)
        self._detector = Detector.load(self.model, threads=threads)
        self._labels = _in_our_words(self._detector.class_names, self.model)
        self._is_starter = self.model.samefile(starter.STARTER)

    def _measure(
        self, grey: NDArray, found: Detections, hints: Hints, least_main: float
    ) -> Reading:
        if not len(found):
            return Reading()
        size, wants_nozzle = usual_size(found), self.settings.nozzle_width_um is not None
        step = 2 ** max(math.ceil(math.log2(size / _MOST_MEASURED_PX)), 0)
        left, top = 0, 0
        if not wants_nozzle:
            rows, columns = _strip(found, size, hints.size)
            grey, left, top = grey[rows, columns], columns.start, rows.start
        if self.settings.gamma != 1:
            grey = cv2.pow(grey.astype(np.float32), 1 / self.settings.gamma)
        if step > 1:
            grey = images.rescaled(grey.astype(np.float32), 1 / step)
        reading = measure(
            lighting.with_dark_liquid(grey, hints.is_inverted),
            replace(found, xyxy=(found.xyxy - (left, top) * 2) / step),
            usual=hints.direction,
            known=self.settings.direction,
            least_main=least_main / step,
            wants_nozzle=wants_nozzle,
        )
        x, y, *_ = self.settings.region or (0, 0)
        return reading.moved(step, x + left, y + top)

    def _at_scale(self, grey: NDArray, hints: Hints) -> Reading:
        found = starter.detect(self._detector, grey, hints.is_inverted, hints.scale)
        least = SATELLITE_SHARE * starter.WORKING_RANGE[0] / hints.scale
        return self._measure(grey, found, hints, max(least, starter.LEAST_MAIN_PX))

    def _with_starter(self, grey: NDArray, hints: Hints) -> tuple[Reading, Hints]:
        """Reads at the last frame's scale if that still fits, and else searches for a new scale."""
        first = self._at_scale(grey, hints) if hints.scale else Reading()
        if hints.fits(first):
            # One or two drops may be dust or satellites, which would hide a jet that starts.
            larger = (first.drop_size or 0) / SATELLITE_SHARE
            if len(first.mains) > 2 or not starter.guesses(self._detector, grey, larger):
                return first, hints
        elif lighting.is_flat(grey):
            return first, hints
        for guess in starter.guesses(self._detector, grey):
            trial = hints.scaled_for(guess.diameter)._replace(is_inverted=guess.is_inverted)
            reading = self._at_scale(grey, trial)
            if reading.drop_size and not trial.fits(reading):
                reading = self._at_scale(grey, trial := trial.scaled_for(reading.drop_size))
            # Once the jet has stopped, a speck of dust must not pass for its drop.
            is_small = (reading.drop_size or 0) < SATELLITE_SHARE * hints.train_px
            if reading.drop_size and (reading.has_jet or len(reading.mains) > 2 or not is_small):
                return reading, trial
        return first, hints

    def _with_own_model(self, frame: Frame, grey: NDArray, hints: Hints) -> tuple[Reading, Hints]:
        found = replace(self._detector(frame, bits=self.settings.bits), class_names=self._labels)
        least = SATELLITE_SHARE * hints.train_px
        if all(label == SATELLITE for label in found.labels):
            least = math.inf
        for guess in (hints, hints._replace(is_inverted=not hints.is_inverted)):
            if (reading := self._measure(grey, found, guess, least)).drop_size:
                return reading, guess
        return self._measure(grey, found, hints, least), hints

    def _cropped(self, frame: Frame) -> Frame:
        if self.settings.region is None:
            return frame
        x1, y1, x2, y2 = self.settings.region
        if x2 > frame.width or y2 > frame.height:
            cause = f"is {frame.width}×{frame.height}, and the region reaches {x2}, {y2}"
            raise FileError(frame.source, cause)
        return replace(frame, pixels=frame.pixels[y1:y2, x1:x2])

    def read(self, frame: Frame, hints: Hints | None) -> tuple[Reading, Hints]:
        """Takes the `hints` of the frame before, and returns a reading and the next hints."""
        frame = self._cropped(frame)
        grey, size = images.with_channels(frame.pixels, 1), (frame.width, frame.height)
        if hints is None or hints.size != size:
            hints = Hints(size, False, 0, "right" if size[0] > 2 * size[1] else "down")
        if min(size) < 8:
            return Reading(has_picture=False), hints
        if self._is_starter:
            reading, hints = self._with_starter(grey, hints)
        else:
            reading, hints = self._with_own_model(frame, grey, hints)
        if _is_unbroken(grey, reading):
            return Reading(has_jet=True), hints
        if not (reading.drop_size or reading.has_jet):
            bits = self.settings.bits or frame.bits
            return replace(reading, has_picture=lighting.has_picture(grey, bits)), hints
        if len(reading.mains) > 2 and not 0.8 < hints.train_px / (reading.diameter or 1) < 1.25:
            hints = hints._replace(train_px=reading.diameter or 0)
        return reading, hints._replace(direction=reading.direction or hints.direction)
