"""Reading a frame from any rig: at what scale its drops are found, and whether they are dark."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import boxes, images
from specks.detections import Detections
from specks.errors import FileError
from specks.jet.measure import LEAST_INK, SATELLITE_SHARE, measure, usual_size
from specks.jet.reading import LABELS, SATELLITE, Direction, Reading
from specks.jet.settings import WatchSettings
from specks.measurement.silhouettes import Backlit
from specks.runtime.detector import Detector
from specks.runtime.session import model_file
from specks.sources.frame import Frame

STARTER = Path(__file__).with_name("starter.onnx")
_WORKING_PX = 22  # the diameter at which the starter model is shown the main drops
_WORKING_RANGE = 18, 28  # within it, the scale is kept
_LEAST_MAIN_PX = 7
_MOST_MEASURED_PX = 80  # larger drops are measured on a halved frame, which has less noise
_MOST_WORKING_PIXELS = 8_000_000
_CONFIDENCE = 0.3
_TRAINED_LIGHT = 200
_TRIES = 4


class View(NamedTuple):
    """How the last frames were read."""

    size: tuple[int, int]
    is_inverted: bool  # liquid is brighter than its background
    scale: float
    direction: Direction
    train_px: float = 0  # the drops' diameter, once a train of them has been seen


def _in_our_words(names: tuple[str, ...], model: Path) -> tuple[str, ...]:
    """The paper's `Ball-shaped` and `Stick_together` will do."""
    words = dict(zip(("ball", "satellite", "stick", "tail"), LABELS, strict=True))
    matches = [re.search("|".join(words), name.casefold()) for name in names]
    if not all(matches):
        cause = f"finds {', '.join(names)}; a jet model's classes are {', '.join(LABELS)}"
        raise FileError(model, cause)
    return tuple(words[match[0]] for match in matches if match)


def _with_dark_liquid(grey: NDArray, is_inverted: bool) -> NDArray:
    picture = grey.astype(np.float32)
    return float(cv2.blur(grey, (3, 3)).max()) - picture if is_inverted else picture


def _light_of(picture: NDArray) -> float:
    sample = images.sparse(picture, 24).ravel()
    return float(np.partition(sample, rank := len(sample) * 9 // 10)[rank])


def _is_flat(grey: NDArray) -> bool:
    """Nothing in it stands out from its noise."""
    sample = images.sparse(grey, 128).astype(np.float32)
    noise = float(np.median(np.abs(np.diff(sample.ravel(), append=sample[0, 0]))))
    least, most = cv2.minMaxLoc(cv2.blur(grey, (5, 5)))[:2]
    return most - least <= max(3 * noise, 0.1 * most, 3)


def _has_picture(frame: Frame, grey: NDArray) -> bool:
    """One value throughout, darkness or glare is a camera or strobe that has failed."""
    least, most = cv2.minMaxLoc(grey)[:2]
    white = 2 ** (frame.bits or max(int(most).bit_length(), 8 if grey.itemsize == 1 else 10)) - 1
    return least < most and 0.08 * white < _light_of(grey) and grey.mean() < 0.98 * white


def _has_column(grey: NDArray) -> bool:
    """Whether a long, even line comes in from one side: a jet with no drops to find."""
    grey = images.rescaled(grey, 2.0 ** -max(round(math.log2(min(grey.shape) / 200)), 0))
    for is_inverted in (False, True):
        scene = Backlit(_with_dark_liquid(grey, is_inverted), max(min(grey.shape) / 6, 4))
        ink = max(float(scene.coarse_shadow.max()), 1.5 * LEAST_INK)
        wet = scene.wet(1.5 * ink if is_inverted else ink)
        for contour in cv2.findContours(wet, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            width, length = sorted(cv2.minAreaRect(contour)[1])
            if length > max(5 * width, 0.3 * max(grey.shape)) and width > 1:
                return True
    return False


class Finder:
    """It keeps nothing between frames, so several threads may use it."""

    def __init__(self, settings: WatchSettings, threads: int | None = None) -> None:
        self.settings, self.model = settings, model_file(settings.model or STARTER)
        self._detector = Detector.load(self.model, threads=threads, shares_cores=True)
        self._labels = _in_our_words(self._detector.class_names, self.model)
        self._is_starter = settings.model is None or self.model.resolve() == STARTER.resolve()

    def _detect(self, grey: NDArray, is_inverted: bool, scale: float) -> Detections:
        """With the starter model, on a frame that is made to look like its training frames."""
        working = images.rescaled(grey, scale)
        if is_inverted:
            working = _with_dark_liquid(working, True).clip(0)
        shown = cv2.convertScaleAbs(working, alpha=_TRAINED_LIGHT / max(_light_of(working), 1))
        found = self._detector.find(shown, shown.shape[1], shown.shape[0], _CONFIDENCE)
        return replace(found, xyxy=found.xyxy / scale)

    def _measure(self, grey: NDArray, found: Detections, view: View, least_main: float) -> Reading:
        if not len(found):
            return Reading()
        step = 2 ** max(math.ceil(math.log2(usual_size(found) / _MOST_MEASURED_PX)), 0)
        if self.settings.gamma != 1:
            grey = cv2.pow(grey.astype(np.float32), 1 / self.settings.gamma)
        if step > 1:
            grey = images.rescaled(grey.astype(np.float32), 1 / step)
        reading = measure(
            _with_dark_liquid(grey, view.is_inverted),
            replace(found, xyxy=found.xyxy / step),
            usual=view.direction,
            known=self.settings.direction,
            least_main=least_main / step,
            wants_nozzle=self.settings.nozzle_width_um is not None,
        )
        return reading.moved(step, *(self.settings.region or (0, 0))[:2])

    def _guesses(self, grey: NDArray, view: View) -> Iterator[View]:
        """From coarse scales to fine ones, since the main drops are the largest."""
        coarsest = max(math.floor(math.log2(min(min(grey.shape) / 24, max(grey.shape) / 48))), 0)
        for level in range(coarsest, -1, -1):
            guesses = []
            for is_inverted in (False, True):
                found = self._detect(grey, is_inverted, 2.0**-level)
                # On a coarse frame, drops pass for satellites. A finer one shows them better.
                is_plain = boxes.sides(found.xyxy).min(1) >= (12 * 2**level if level else 0)
                if len(found := found[is_plain & (found.confidence > 0.4)]):
                    size = max(usual_size(found), _LEAST_MAIN_PX)
                    weight = float(found.confidence @ boxes.sides(found.xyxy).min(1))
                    guesses.append(
                        (weight, self._fitted(view, size)._replace(is_inverted=is_inverted))
                    )
            yield from (guess for _, guess in sorted(guesses, reverse=True))

    @staticmethod
    def _fitted(view: View, drop_px: float) -> View:
        most = math.sqrt(_MOST_WORKING_PIXELS / math.prod(view.size))
        return view._replace(scale=max(min(_WORKING_PX / drop_px, most), 4 / min(view.size)))

    def _with_starter(self, grey: NDArray, view: View) -> tuple[Reading, View]:
        def read(view: View) -> Reading:
            found = self._detect(grey, view.is_inverted, view.scale)
            least = max(SATELLITE_SHARE * _WORKING_RANGE[0] / view.scale, _LEAST_MAIN_PX)
            return self._measure(grey, found, view, least)

        def fits(reading: Reading, view: View) -> bool:
            size = reading.drop_size or 0
            low, high = _WORKING_RANGE
            return low <= size * view.scale <= high or bool(
                size and self._fitted(view, size) == view
            )

        first = read(view) if view.scale else Reading()
        if fits(first, view) or _is_flat(grey):
            return first, view
        for _, guess in zip(range(_TRIES), self._guesses(grey, view), strict=False):
            if (size := (reading := read(guess)).drop_size) and not fits(reading, guess):
                size = (reading := read(guess := self._fitted(guess, size))).drop_size
            # Once the jet has stopped, a speck of dust must not pass for its drop.
            is_dust = len(reading.mains) < 3 and (size or 0) < SATELLITE_SHARE * view.train_px
            if size and (reading.has_jet or not is_dust):
                return reading, guess
        return first, view

    def _with_own_model(self, frame: Frame, grey: NDArray, view: View) -> tuple[Reading, View]:
        found = replace(self._detector(frame, bits=self.settings.bits), class_names=self._labels)
        least = SATELLITE_SHARE * view.train_px
        if all(label == SATELLITE for label in found.labels):
            least = math.inf
        for guess in (view, view._replace(is_inverted=not view.is_inverted)):
            if (reading := self._measure(grey, found, guess, least)).drop_size:
                return reading, guess
        return self._measure(grey, found, view, least), view

    def _cropped(self, frame: Frame) -> Frame:
        if self.settings.region is None:
            return frame
        x1, y1, x2, y2 = self.settings.region
        if x2 > frame.width or y2 > frame.height:
            cause = f"is {frame.width}×{frame.height}, and the region reaches {x2}, {y2}"
            raise FileError(frame.source, cause)
        return replace(frame, pixels=frame.pixels[y1:y2, x1:x2])

    def read(self, frame: Frame, view: View | None) -> tuple[Reading, View]:
        """`view` is what the frame before gave. The one returned is for the next."""
        frame = self._cropped(frame)
        grey, size = images.with_channels(frame.pixels, 1), (frame.width, frame.height)
        if view is None or view.size != size:
            view = View(size, False, 0, "right" if frame.width > 2 * frame.height else "down")
        if min(size) < 8:
            return Reading(has_picture=False), view
        if self._is_starter:
            reading, view = self._with_starter(grey, view)
        else:
            reading, view = self._with_own_model(frame, grey, view)
        if not (reading.drop_size or reading.has_jet):
            has_jet = not _is_flat(grey) and _has_column(grey)
            has_picture = has_jet or _has_picture(frame, grey)
            return replace(reading, has_jet=has_jet, has_picture=has_picture), view
        if len(reading.mains) > 2 and not 0.8 < view.train_px / (reading.diameter or 1) < 1.25:
            view = view._replace(train_px=reading.diameter or 0)
        return reading, view._replace(direction=reading.direction or view.direction)
