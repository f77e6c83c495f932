"""Scoring a model, or another detector's results, on a data set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from specks.datasets.dataset import Dataset, Sample, class_counts
from specks.datasets.folder import split_named
from specks.datasets.load import load_dataset
from specks.detections import UNKNOWN, Detections
from specks.errors import FileError, SpecksError
from specks.evaluation.matching import Matches
from specks.evaluation.precision import MIN_CONFIDENCE
from specks.evaluation.results import read_results
from specks.evaluation.scores import Evaluation
from specks.evaluation.thresholds import pick_thresholds
from specks.files import StrPath, fingerprint
from specks.progress import log, reported
from specks.runtime.card import ModelCard
from specks.runtime.detector import Detector
from specks.runtime.inspection import Inspection
from specks.sources.folders import list_folder
from specks.sources.frame import Frame
from specks.sources.reader import image_size, is_image, read_image
from specks.threads import map_ahead


def choose_split(dataset: Dataset, wanted: str | None) -> tuple[str, list[Sample]]:
    """The named split; or test, else val, else everything."""
    sizes = dataset.split_sizes()
    name = (
        (split_named(wanted) or wanted)
        if wanted
        else next((s for s in ("test", "val") if s in sizes), "all")
    )
    if name != "all" and name not in sizes:
        raise FileError(
            dataset.path, f"has no {name} split; choose from {', '.join([*sizes, 'all'])}"
        )
    return name, dataset.samples if name == "all" else dataset.split(name)


def in_model_classes(
    dataset: Dataset, samples: list[Sample], known: tuple[str, ...]
) -> tuple[tuple[str, ...], list[Sample]]:
    """Classes match by name, in any order.

    Those that the model lacks count as `unknown` if it has that class. Otherwise they are added.
    """
    names = dataset.class_names
    if names == known[: len(names)]:
        return known, samples
    if len(names) <= len(known) and names == tuple(map(str, range(len(names)))):
        return known, samples  # the labels have numbers only
    new_id = {name.casefold(): index for index, name in reversed(list(enumerate(known)))}
    used = [names[index] for index in np.flatnonzero(class_counts(samples, len(names)))]
    unknown = [name for name in used if name.casefold() not in new_id]
    if unknown and UNKNOWN in known:
        log.info("the model has no class %s, so those count as unknown", ", ".join(unknown))
        new_id |= {name.casefold(): known.index(UNKNOWN) for name in unknown}
        unknown = []
    if used and unknown == used:
        raise FileError(
            dataset.path, f"has the classes {', '.join(used)}; the model has {', '.join(known)}"
        )
    if unknown:
        log.warning(
            "the model has no class %s, so all of those count as missed", ", ".join(unknown)
        )
    new_id |= {name.casefold(): index for index, name in enumerate(unknown, len(known))}
    table = np.array([new_id.get(name.casefold(), -1) for name in names], int)
    return (*known, *unknown), [replace(s, class_id=table[s.class_id]) for s in samples]


def unlabelled_samples(folder: StrPath, most: float = np.inf) -> list[Sample]:
    if not (paths := [Path(path) for path in list_folder(folder, is_image)]):
        raise FileError(folder, "holds no images")
    if len(paths) > most:
        raise FileError(folder, f"holds {len(paths):,} images; the limit is {most:,}")
    return [Sample(p, p.name, *image_size(p), np.empty((0, 4)), np.empty(0, int)) for p in paths]


def inspect_all(
    detector: Detector, samples: list[Sample], bits: int | None = None, doing: str = "scoring"
) -> tuple[list[Inspection], list[str]]:
    """Each sample's inspection, with faint candidates too, and its file's fingerprint."""

    def load(sample: Sample) -> tuple[Frame, str]:
        return read_image(sample.image), fingerprint(sample.image)

    inspections, prints = [], []
    for frame, identity in reported(map_ahead(load, samples), len(samples), doing):
        inspections.append(detector.inspect(frame, bits=bits, least=MIN_CONFIDENCE))
        prints.append(identity)
    return inspections, prints


def find_in(detector: Detector, samples: list[Sample], doing: str) -> list[Detections]:
    return [own.candidates for own in inspect_all(detector, samples, doing=doing)[0]]


def score_detector(
    detector: Detector,
    dataset: Dataset | None,
    split: str | None = None,
    bits: int | None = None,
    clean: StrPath | None = None,
) -> Evaluation:
    names, samples = detector.class_names, list[Sample]()
    if dataset:
        split, samples = choose_split(dataset, split)
        names, samples = in_model_classes(dataset, samples, names)
    samples = samples + (unlabelled_samples(clean) if clean else [])
    inspections, prints = inspect_all(detector, samples, bits)
    findings = [own.candidates for own in inspections]
    faults = tuple(own.fault.cause if own.fault else "" for own in inspections)
    return replace(
        evaluation_of(detector.card, names, samples, findings, prints, split or "all"),
        faults=faults,
    )


def evaluation_of(
    card: ModelCard,
    names: tuple[str, ...],
    samples: list[Sample],
    findings: list[Detections],
    prints: list[str],
    split: str,
) -> Evaluation:
    """`names` and `samples` are as `in_model_classes` gives them."""
    findings = [replace(found, class_names=names) for found in findings]
    trained, tuned = (
        frozenset(row for row, identity in enumerate(prints) if identity in seen)
        for seen in (set(card.trained_on), set(card.tuned_on))
    )
    thresholds = card.thresholds + (1.0,) * (len(names) - len(card.thresholds))
    return Evaluation(
        samples,
        findings,
        thresholds,
        split,
        trained,
        tuned - trained,
        stop_threshold=card.stop_threshold,
        budget=card.false_stops.budget if card.false_stops else None,
    )


def score_results(file: Path, dataset: Dataset, split: str | None = None) -> Evaluation:
    split, samples = choose_split(dataset, split)
    findings = read_results(file, dataset, samples)
    thresholds = pick_thresholds(Matches.of(samples, findings), len(dataset.class_names))
    return Evaluation(samples, findings, thresholds, split, history_known=False)


def evaluate(
    model: StrPath | Detector,
    data: StrPath | None = None,
    *,
    split: str | None = None,
    device: str = "cpu",
    bits: int | None = None,
    clean: StrPath | None = None,
) -> Evaluation:
    """Score a model file, a run folder, a Detector or a COCO results file (.json) on `data`.

    `clean` is a folder of further images that show no object, for counting false stops. With it,
    `data` may be left out.
    """
    if data is None and not clean:
        raise SpecksError("give labelled data, clean images, or both")
    if not isinstance(model, Detector):
        if Path(model).suffix.lower() == ".json":
            if clean or data is None:
                raise FileError(model, "holds results, so it cannot be run on clean images")
            return score_results(Path(model), load_dataset(data).require_sound(), split)
        model = Detector.load(model, device=device)
    dataset = None if data is None else load_dataset(data).require_sound()
    return score_detector(model, dataset, split, bits, clean)
