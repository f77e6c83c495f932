"""Which of a set's images train, and which validate."""

import hashlib

import numpy as np

from specks.datasets.dataset import Dataset, Sample, class_counts
from specks.datasets.similarity import identical_files
from specks.datasets.split import hold_out_validation
from specks.errors import FileError, TooFewToSplit
from specks.files import fingerprint
from specks.progress import log


def labels_digest(dataset: Dataset) -> str:
    digest = hashlib.sha256(repr(dataset.class_names).encode())
    for sample in dataset.samples:
        digest.update(
            repr((sample.name, sample.split)).encode()
            + sample.xyxy.tobytes()
            + sample.class_id.tobytes()
        )
    return digest.hexdigest()


def _hold_out(
    samples: list[Sample], fingerprints: tuple[str, ...] | None
) -> tuple[list[Sample], list[Sample]]:
    if fingerprints is None:
        return hold_out_validation(samples)
    held = {sample for sample in samples if fingerprint(sample.image) in fingerprints}
    if not held:
        raise TooFewToSplit
    return [s for s in samples if s not in held], [s for s in samples if s in held]


def training_and_validation(
    dataset: Dataset, held_out: tuple[str, ...] | None = None
) -> tuple[list[Sample], list[Sample]]:
    """Returns the set's own splits, or a hold-out that is the same for every seed.

    `held_out` has the fingerprints of a hold-out that was made earlier.
    """
    training, held = dataset.split("train", None), dataset.split("val", "test")
    if copies := identical_files(training, held):
        example = next(s for s in training if s in copies).image
        log.warning(
            "%d training images, such as %s, are in val or test too, and are left out",
            len(copies),
            example,
        )
        training = [sample for sample in training if sample not in copies]
    if not any(sample.is_object.any() for sample in training):
        cause = f"; {len(held)} of its images are named as val or test" if held else ""
        raise FileError(dataset.path, f"has no labelled objects to train on{cause}")
    validation = dataset.split("val")
    if not any(sample.is_object.any() for sample in validation):
        try:
            training, validation = _hold_out(training, held_out)
        except TooFewToSplit:
            log.warning("too few images to hold any out: scores come from the training images")
            return training, training
    counts = [class_counts(part, len(dataset.class_names)) for part in (training, validation)]
    for class_id in np.flatnonzero((counts[0] == 0) & (counts[1] > 0)):
        log.warning("class %r has no box to train on", dataset.class_names[class_id])
    return training, validation
