"""Picking a model's thresholds on the validation images."""

from numpy.typing import NDArray

from specks.datasets.dataset import Sample
from specks.detections import Detections
from specks.evaluation.matching import Matches
from specks.evaluation.stops import Stops
from specks.evaluation.thresholds import pick_thresholds
from specks.runtime.card import ModelCard


def calibrate(
    card: ModelCard, samples: list[Sample], findings: list[Detections], is_labelled: NDArray
) -> ModelCard:
    """`is_labelled` says which classes had boxes to learn from. The others are never reported."""
    picked = pick_thresholds(Matches.of(samples, findings), len(is_labelled))
    thresholds = tuple(
        own if known else 1.0 for own, known in zip(picked, is_labelled, strict=True)
    )
    stop_threshold = Stops.of(samples, findings).threshold()
    return card.model_copy(update={"thresholds": thresholds, "stop_threshold": stop_threshold})
