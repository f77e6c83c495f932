"""Pictures for the evaluation report: the worst mistakes as crops, and a few whole frames."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.drawing import FINDING_COLOUR, LABEL_COLOUR, draw, magnified
from specks.evaluation.scores import Evaluation
from specks.reports.page import picture
from specks.sources.reader import read_image
from specks.threads import map_ahead

_GALLERIES = "misses", "false_alarms", "suspects", "faults", "examples"
_CROPS = 12
_EXAMPLE_SIDE = 548  # The page shows it at this size, so its captions stay legible.


def _crop(evaluation: Evaluation, image: int, rgb: NDArray, focus: NDArray) -> str:
    """The surroundings of a box, with the labels and reported findings there."""
    matches = evaluation.matches
    stops = matches.confidence >= evaluation.station["threshold"]
    is_shown = evaluation.reported | stops | (matches.xyxy == focus).all(1)
    findings = matches.xyxy[(matches.image == image) & is_shown]
    outlined = {LABEL_COLOUR: evaluation.samples[image].xyxy, FINDING_COLOUR: findings}
    return picture(magnified(rgb, focus, outlined))


def _worst(evaluation: Evaluation) -> list[tuple[str, int, NDArray, str]]:
    """Gallery, image, box and caption of the faintest misses and the surest false alarms."""
    matches, names = evaluation.matches, evaluation.class_names
    missed, false = matches.mistakes(evaluation.reported)
    seen_at = np.zeros(len(matches.true_class))
    seen_at[matches.label[matches.is_hit]] = matches.confidence[matches.is_hit]
    # Ties are spread over the images, or the first image could fill the gallery.
    missed = np.random.default_rng(0).permutation(missed)
    worst = []
    for row in missed[seen_at[missed].argsort(kind="stable")][:_CROPS]:
        how = f"only {seen_at[row]:.2f}" if seen_at[row] else "not found"
        if (surest := evaluation.stops.objects[row]) > seen_at[row]:
            how = f"found at {surest:.2f}, but with a loose box or another class"
        caption = f"{names[matches.true_class[row]]}, {how}"
        worst.append(("misses", matches.true_image[row], matches.true_xyxy[row], caption))
    for row in false[(-matches.confidence[false]).argsort()][:_CROPS]:
        caption = f"{names[matches.class_id[row]]} {matches.confidence[row]:.2f}"
        worst.append(("false_alarms", matches.image[row], matches.xyxy[row], caption))
    return worst


def _suspects(evaluation: Evaluation) -> list[tuple[str, int, NDArray, str]]:
    """The same for the good frames that a station would stop first."""
    stops, suspects = evaluation.stops, []
    rows = np.flatnonzero(stops.is_clean & ((stops.scores > 0) | stops.is_fault))
    for row in rows[np.argsort(-(stops.scores + stops.is_fault)[rows], kind="stable")][:_CROPS]:
        if stops.is_fault[row]:
            suspects.append(("faults", row, np.empty(0), evaluation.faults[row]))
        else:
            found = evaluation.findings[row]
            caption = f"{found.labels[0]} {found.confidence[0]:.2f}"
            suspects.append(("suspects", row, found.xyxy[0], caption))
    return suspects


def _example(evaluation: Evaluation, image: int, rgb: NDArray) -> str:
    found = evaluation.findings[image]
    found = found[found.confidence >= np.array(evaluation.thresholds)[found.class_id]]
    scale = min(_EXAMPLE_SIDE / max(rgb.shape), 1)
    return picture(draw(images.rescaled(rgb, scale), replace(found, xyxy=found.xyxy * scale)))


def galleries(evaluation: Evaluation) -> dict[str, list[dict[str, Any]]]:
    samples = evaluation.samples
    count = min(len(samples), 7 if samples[0].height > 3 * samples[0].width else 2)
    wanted = _worst(evaluation) + _suspects(evaluation)
    wanted += [
        ("examples", image, np.empty(0), "")
        for image in np.linspace(0, len(samples) - 1, count).astype(int)
    ]
    rows_by_image = defaultdict(list)
    for row, (_, image, _, _) in enumerate(wanted):
        rows_by_image[image].append(row)

    def render(image: int) -> dict[int, str]:
        rgb = images.viewable(read_image(samples[image].image).pixels)
        return {
            row: _crop(evaluation, image, rgb, box)
            if (box := wanted[row][2]).size
            else _example(evaluation, image, rgb)
            for row in rows_by_image[image]
        }

    uris = {row: uri for part in map_ahead(render, rows_by_image) for row, uri in part.items()}
    shown: dict[str, list[dict[str, Any]]] = {gallery: [] for gallery in _GALLERIES}
    for row, (gallery, image, _, caption) in enumerate(wanted):
        shown[gallery].append({"uri": uris[row], "caption": caption, "file": samples[image].name})
    return shown
