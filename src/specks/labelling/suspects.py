"""The labels that a given model doubts, as `data check --model` lists them."""

from dataclasses import replace
from typing import Any

from specks.datasets.load import load_dataset
from specks.labelling.store import LabelStore
from specks.runtime.detector import Detector
from specks.studies.label_errors import suspects_of


def find_suspects(store: LabelStore, detector: Detector) -> list[dict[str, Any]]:
    """They come by kind, and the surest first."""
    dataset = load_dataset(store.folder)
    return [
        one.to_record()
        | {"frame": one.sample.image.relative_to(store.folder).as_posix(), "claim": one.claim}
        for one in suspects_of(detector, replace(dataset, problems=[]))
    ]
