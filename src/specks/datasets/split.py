"""Splitting a set so that related images stay on one side and every class is on each."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import SPLITS, Sample
from specks.datasets.similarity import compare_images, groups, pairs_sharing
from specks.errors import SpecksError, TooFewToSplit
from specks.progress import log

_ROBOFLOW_COPY = re.compile(r"_[a-z0-9]+\.rf\.[0-9a-z]+$", re.IGNORECASE)
_FRAME_NUMBER = re.compile(r"[\s_.-]*(?:frame)?[\s_.(-]*[0-9]+\)?$", re.IGNORECASE)
_RUNS = 40  # a set with no usable recordings is cut into this many runs of consecutive images
_SIZE_SLACK = 0.25  # a split's size may be this far from its due
_KIND_SLACK = 0.5  # and it may lack this much of its due of a class, or of the empty images
_LEAK_SLACK = 0.25  # this share of the held-out images may look like one on another side
_FEWEST_OWED = 2.5  # images
_HOLD_OUT, _MOST_HELD_OUT = 0.1, 500
_ENOUGH_OBJECTS, _MOST_OF_RARE_CLASS = 30, 0.2


def _original(sample: Sample) -> str:
    """Return the name that Roboflow's augmented copies of one picture share."""
    return _ROBOFLOW_COPY.sub("", str(PurePosixPath(sample.name).with_suffix("")))


def _recording(sample: Sample) -> str:
    return _FRAME_NUMBER.sub("", _original(sample))


def _condition(sample: Sample) -> str:
    return sample.name.partition("/")[0] if "/" in sample.name else _recording(sample)


def _deal(amounts: NDArray, due: NDArray, weights: NDArray, rng: np.random.Generator) -> NDArray:
    """Choose a split for each group, so that each split comes nearest to what it is due.

    `amounts` is (groups, kinds) and `due` is (splits, kinds), both as shares of each kind.
    """
    held, cost = np.zeros_like(due), weights / due
    sides = np.zeros(len(amounts), int)
    shuffled = rng.permutation(len(amounts))
    # The hardest to place go first. Rounding leaves the order of similar groups to the seed.
    size = np.log2(amounts.max(1)).round()
    order = shuffled[np.argsort(-size[shuffled], kind="stable")]
    for is_placed in (False, True):  # The second round corrects the early choices.
        for group in order:
            amount = amounts[group]
            held[sides[group]] -= amount * is_placed
            sides[group] = ((amount + 2 * held) * cost @ amount).argmin()  # least squared error
            held[sides[group]] += amount
    for side in range(1, len(due)):
        spare = np.flatnonzero(sides == 0)
        if side not in sides and len(spare) > 1:
            sides[spare[((amounts[spare] - due[side]) ** 2).sum(1).argmin()]] = side
    return sides


def _groupings(
    samples: list[Sample], same: NDArray, alike: NDArray
) -> Iterator[tuple[str, NDArray]]:
    """Yield each sample's group, from the safest way of grouping to the loosest."""
    run_length = max(len(samples) // _RUNS, 1)
    ways: dict[str, Iterable[Hashable]] = {
        "whole conditions": map(_condition, samples),
        "whole recordings": map(_recording, samples),
        "runs of consecutive images": (row // run_length for row in range(len(samples))),
        "single images": range(len(samples)),
    }
    for way, keys in ways.items():
        links = pairs_sharing(keys)
        yield way, groups(len(samples), same, links, alike)
        yield f"{way}, though some look alike", groups(len(samples), same, links)


def _telling(pairs: NDArray, has_objects: NDArray) -> NDArray:
    """Drop the pairs of a likeness that most images share, as it is the scene's and no part's."""
    group = groups(len(has_objects), pairs)
    peers = np.where(has_objects, has_objects.sum(), (~has_objects).sum())
    is_common = np.bincount(group)[group] > peers / 2
    return pairs[~is_common[pairs[:, 0]]]


def _leaks(pairs: NDArray, sides: NDArray, has_objects: NDArray) -> bool:
    """Tell whether many held-out images with objects are paired with one on another side."""
    parted = np.unique(pairs[sides[pairs[:, 0]] != sides[pairs[:, 1]]])
    judged = has_objects & (sides > 0)
    return bool(judged[parted].sum() > _LEAK_SLACK * judged.sum())


def _assign(
    samples: list[Sample], shares: NDArray, seed: int, enough: int, links: list[NDArray]
) -> NDArray:
    """Choose each sample's split, by the safest grouping that comes near the shares."""
    classes = max(int(sample.class_id.max(initial=0)) for sample in samples) + 1
    objects = np.array([np.bincount(s.class_id[s.is_object], minlength=classes) for s in samples])
    has_objects = objects.sum(1) > 0
    same, alike = links[0], np.concatenate([_telling(pairs, has_objects) for pairs in links[1:]])
    # The kinds to share out are the images, those with objects, the empty ones and each class.
    counts = np.c_[np.ones(len(samples)), has_objects, ~has_objects, objects]
    due = np.tile(shares[:, None], counts.shape[1])
    rare_share = np.minimum(enough / np.maximum(objects.sum(0), 1), _MOST_OF_RARE_CLASS)
    due[-1, 3:] = np.maximum(shares[-1], rare_share)
    present = counts.any(0)
    amounts, due = counts[:, present] / counts.sum(0)[present], (due / due.sum(0))[:, present]
    weights = np.r_[[present[3:].sum() + 1] * 3, np.ones(classes)][present]  # Sizes come first.
    # A split can only be asked for its part of a kind that enough images show.
    is_owed = due * np.count_nonzero(amounts, axis=0) >= _FEWEST_OWED
    is_owed[0] = True

    tried = []
    for way, first in _groupings(samples, same, alike):
        _, group = np.unique(first, return_inverse=True)
        by_group = np.zeros((group.max() + 1, amounts.shape[1]))
        np.add.at(by_group, group, amounts)
        sides = _deal(by_group, due, weights, np.random.default_rng(seed))[group]
        held = np.array([amounts[sides == side].sum(0) for side in range(len(shares))])
        needed = sides[has_objects] if has_objects.any() else sides
        if len(set(needed)) < len(shares) or not held[0].all():
            continue
        # Up to 1, an imbalance is tolerated.
        size_error = np.abs(held[:, 0] - shares) / np.maximum(_SIZE_SLACK * shares, 1 / len(sides))
        imbalance = max(size_error.max(), (1 - held / due)[is_owed].max() / _KIND_SLACK, 1)
        flaws = imbalance, _leaks(alike, sides, has_objects)
        tried.append((flaws, way, sides))
        if flaws == (1, False):
            break
    if not tried:
        raise TooFewToSplit(
            f"{len(samples)} images are too few to split {len(shares)} ways: "
            "every split needs objects, and training needs every class"
        )
    _, way, sides = min(tried, key=lambda attempt: attempt[0])
    log.info("split by %s", way)
    return sides


def _matching(samples: list[Sample], pattern: str) -> NDArray:
    def names(sample: Sample) -> list[str]:
        recording = _recording(sample)
        return [sample.name, recording, *recording.split("/"), *sample.name.split("/")[:-1]]

    wanted = pattern.casefold()
    matches = [any(fnmatchcase(name.casefold(), wanted) for name in names(s)) for s in samples]
    if not any(matches):
        known = ", ".join(list(dict.fromkeys(map(_condition, samples)))[:12])
        raise SpecksError(f"no condition or recording is called {pattern!r}; there are {known}")
    return np.array(matches)


def split_samples(
    samples: list[Sample],
    ratios: Sequence[float],
    *,
    seed: int = 0,
    hold_out: Sequence[str] = (),
    enough: int = 0,
) -> list[Sample]:
    """Put each sample in train, val or, given three ratios, test.

    The conditions or recordings that `hold_out` names make up the last split by themselves.
    To reach `enough` objects of a rare class, the last split takes up to a fifth of them.
    """
    similarity = compare_images(samples)
    if similarity.unreadable:
        raise SpecksError(str(similarity.unreadable[0]))
    copies = pairs_sharing(
        _original(sample) if ".rf." in sample.name else row for row, sample in enumerate(samples)
    )
    same = np.concatenate([similarity.identical, copies])
    shares = np.array(ratios, float)
    sides = np.zeros(len(samples), int)
    free = np.ones(len(samples), bool)
    if hold_out:
        twin = groups(len(samples), same)
        named = np.any([_matching(samples, pattern) for pattern in hold_out], axis=0)
        free = ~np.isin(twin, twin[named])
        sides[~free], shares = len(shares) - 1, shares[:-1]
        if not free.any():
            raise SpecksError(f"holding out {', '.join(hold_out)} leaves nothing to train on")
    if len(shares) > 1:
        new_row = free.cumsum() - 1
        links = [
            new_row[pairs[free[pairs].all(1)]]
            for pairs in (same, similarity.alike, similarity.related)
        ]
        rest = [sample for sample, is_free in zip(samples, free, strict=True) if is_free]
        sides[free] = _assign(rest, shares / shares.sum(), seed, enough, links)
    return [replace(s, split=SPLITS[side]) for s, side in zip(samples, sides, strict=True)]


def hold_out_validation(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Divide samples into those to train on and about a tenth, at most about 500, to validate on.

    The result depends on the samples alone. A set that cannot spare any raises TooFewToSplit.
    """
    share = min(_HOLD_OUT, _MOST_HELD_OUT / len(samples))
    parts = split_samples(samples, (1 - share, share), enough=_ENOUGH_OBJECTS)
    return [s for s in parts if s.split == "train"], [s for s in parts if s.split == "val"]
