"""The images of a training, by the part that each plays."""

from typing import NamedTuple

from specks.datasets.dataset import Dataset, Sample, spread_over
from specks.training.data.good_frames import hold_back
from specks.training.data.hold_out import training_and_validation

_GOOD_PIXELS = 300_000_000  # More would crowd the labelled frames out of memory.


class Sets(NamedTuple):
    labelled: list[Sample]  # These are the data set's training images, empty ones included.
    good: list[Sample]  # These come from the folders of good frames, and teach too.
    validation: list[Sample]  # This is `labelled` itself if nothing could be held out.
    calibration: list[Sample]  # These good frames set the station's threshold.

    @property
    def all_good(self) -> list[Sample]:
        """These are all the good frames that may teach."""
        return [sample for sample in self.labelled if not len(sample.xyxy)] + self.good

    @property
    def good_for_network(self) -> list[Sample]:
        """The other parts search every good frame, but the network needs only a share."""
        if not (self.good and any(len(sample.xyxy) for sample in self.labelled)):
            return self.good
        fitting = _GOOD_PIXELS // (self.good[0].width * self.good[0].height)
        return spread_over(self.good, max(len(self.labelled), fitting))


def has_objects(dataset: Dataset | None) -> bool:
    return dataset is not None and any(sample.is_object.any() for sample in dataset.samples)


def divide(
    dataset: Dataset | None,
    good: list[Sample],
    false_stops: float | None,
    held_out: tuple[str, ...] | None = None,
    *,
    needs_objects: bool = True,
) -> Sets:
    """The result depends on the images alone, so a resumed run gets the same."""
    if dataset and (needs_objects or has_objects(dataset)):
        labelled, validation = training_and_validation(dataset, held_out)
    else:
        labelled, validation = dataset.split("train", "val", None) if dataset else [], []
    if false_stops is None:
        return Sets(labelled, good, validation, [])
    is_held_out = validation is not labelled
    unused = [sample for sample in validation if is_held_out and not len(sample.xyxy)]
    every = Sets(labelled, good, [], []).all_good
    held = hold_back(every, unused, false_stops)
    labelled, good = ([sample for sample in own if sample not in held] for own in (labelled, good))
    calibration = unused + [sample for sample in every if sample in held]
    return Sets(labelled, good, validation if is_held_out else labelled, calibration)
