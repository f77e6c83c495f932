"""How a model's accuracy falls as the frames get worse."""

from dataclasses import dataclass, replace
from itertools import takewhile
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import Dataset, Sample, spread_over
from specks.detections import Detections
from specks.drawing import magnified
from specks.errors import FileError
from specks.evaluation.evaluate import choose_split, evaluation_of, in_model_classes
from specks.evaluation.precision import MIN_CONFIDENCE
from specks.evaluation.scores import Evaluation
from specks.files import fingerprint
from specks.progress import reported
from specks.runtime.detector import Detector
from specks.runtime.prepare import prepare
from specks.simulation.disturbances import DISTURBANCES
from specks.sources.frame import Frame
from specks.sources.reader import read_image
from specks.threads import map_ahead

TOLERATED_POINTS = 2
SCORES = {"map50": "mAP50", "recall": "recall", "precision": "precision"}
_JUDGED = "map50", "recall"
_USUAL_IMAGES, _USUAL_PIXELS = 500, 210_000_000
_TRIALS = [(name, level) for name, kind in DISTURBANCES.items() for level in kind.levels]


@dataclass(frozen=True)
class Stress:
    undisturbed: Evaluation
    disturbances: dict[str, list[dict[str, Any]]]  # a row for each level, from mild to severe

    def _points_lost(self, row: dict[str, Any]) -> tuple[float, str]:
        return max((100 * (self.undisturbed.overall[key] - row[key]), key) for key in _JUDGED)

    @property
    def _has_points_to_lose(self) -> bool:
        return 100 * max(self.undisturbed.overall[key] for key in _JUDGED) > TOLERATED_POINTS

    def tolerated(self, name: str) -> list[dict[str, Any]]:
        """The levels before the first that costs too much."""
        rows = self.disturbances[name] if self._has_points_to_lose else []
        return list(takewhile(lambda row: self._points_lost(row)[0] <= TOLERATED_POINTS, rows))

    def verdict(self, name: str) -> str:
        if not self._has_points_to_lose:
            return "Cannot be judged: even undisturbed, the model finds next to nothing."
        rows, fine = self.disturbances[name], self.tolerated(name)
        if len(fine) == len(rows):
            return f"Tolerates {rows[-1]['description']}, the most that was tried."
        first = rows[len(fine)]
        points, key = self._points_lost(first)
        cost = f"{first['description']} it loses {points:.1f} points of {SCORES[key]}."
        return f"Tolerates {fine[-1]['description']}; with {cost}" if fine else f"Even with {cost}"

    def summary(self) -> dict[str, Any]:
        """What `specks stress --json` prints."""
        fine = {name: self.tolerated(name) for name in self.disturbances}
        return {
            "split": self.undisturbed.split,
            "images": len(self.undisturbed.samples),
            "trained_on": len(self.undisturbed.trained_on),
            "undisturbed": {key: self.undisturbed.overall[key] for key in SCORES},
            "disturbances": self.disturbances,
            "tolerated": {name: rows[-1]["level"] if rows else None for name, rows in fine.items()},
        }


def _as_captured(detector: Detector, sample: Sample, bits: int | None) -> NDArray:
    """The frame at its own size, in the model's channels and range."""
    how = detector.card.preparation.model_copy(update={"scale": 1, "long_side": None})
    return prepare(read_image(sample.image), how, usual=detector.card.appearance, bits=bits)


def _disturbed(pixels: NDArray, name: str, level: float, white: int, seed: int) -> NDArray:
    """A frame keeps its seed through the levels, so that only the amount changes."""
    return DISTURBANCES[name].apply(pixels, level, white, np.random.default_rng(seed))


def stress(
    detector: Detector,
    dataset: Dataset,
    *,
    split: str | None = None,
    images: int | None = None,
    bits: int | None = None,
) -> Stress:
    """Images are tried side by side, so `detector` is best loaded with one thread."""
    split, samples = choose_split(dataset, split)
    usual = _USUAL_PIXELS / fmean(sample.width * sample.height for sample in samples)
    samples = spread_over(samples, images or min(max(int(usual), 10), _USUAL_IMAGES))
    if not any(sample.is_object.any() for sample in samples):
        raise FileError(dataset.path, f"has no labelled object in the {len(samples)} images tried")
    names, samples = in_model_classes(dataset, samples, detector.class_names)
    white = detector.card.preparation.white

    def find(pixels: NDArray, sample: Sample) -> Detections:
        frame = Frame(pixels, str(sample.image))
        found = detector(frame, min_confidence=MIN_CONFIDENCE, bits=white.bit_length())
        back = np.array([sample.width / frame.width, sample.height / frame.height] * 2, np.float32)
        return replace(found, xyxy=found.xyxy * back)

    def try_all(row: int) -> list[Detections]:
        pixels = _as_captured(detector, sample := samples[row], bits)
        worse = (_disturbed(pixels, name, level, white, row) for name, level in _TRIALS)
        return [find(pixels, sample), *(find(own, sample) for own in worse)]

    by_image = reported(map_ahead(try_all, range(len(samples))), len(samples), "stressing")
    prints = [fingerprint(sample.image) for sample in samples]
    evaluations = (
        evaluation_of(detector.card, names, samples, list(findings), prints, split)
        for findings in zip(*by_image, strict=True)
    )
    result = Stress(next(evaluations), {name: [] for name in DISTURBANCES})
    for (name, level), evaluation in zip(_TRIALS, evaluations, strict=True):
        scores = {key: evaluation.overall[key] for key in SCORES}
        description = DISTURBANCES[name].describe(level)
        result.disturbances[name].append({"level": level, "description": description, **scores})
    return result


def close_ups(detector: Detector, result: Stress, bits: int | None) -> dict[str, list[NDArray]]:
    """One object under each disturbance: as it is, and then at each level."""
    sample = next(own for own in result.undisturbed.samples if own.is_object.any())
    pixels, white = _as_captured(detector, sample, bits), detector.card.preparation.white
    box = sample.xyxy[sample.is_object][0]

    def shown(frame: NDArray, name: str) -> NDArray:
        shallow = frame if white == 255 else (frame * (255 / white)).astype(np.uint8)
        if name == "dirt":  # it is far larger than an object
            side = min(frame.shape[:2]) / 4.4
            focus = np.divide(frame.shape[1::-1] * 2, 2) + side * np.array([-1, -1, 1, 1])
        else:
            centre = np.tile(box[:2] + box[2:], 2) / 2
            focus = box + centre * (frame.shape[1] / sample.width - 1)
        return magnified(shallow, focus, {}, side=104)

    return {
        name: [shown(pixels, name)]
        + [shown(_disturbed(pixels, name, level, white, 0), name) for level in kind.levels]
        for name, kind in DISTURBANCES.items()
    }
