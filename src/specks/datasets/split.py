"""Splitting a set so that related images stay on one side and every class is on each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from specks.datasets.dataset import SPLITS, Sample, class_counts
from specks.datasets.similarity import compare_images, groups, pairs_sharing
from specks.errors import SpecksError, TooFewToSplit
from specks.progress import log

_ROBOFLOW_COPY = re.compile(r"_[a-z0-9]+\.rf\.[0-9a-z]+$", re.IGNORECASE)
_FRAME_NUMBER = re.compile(r"[\s_.-]*(?:frame)?[\s_.(-]*[0-9]+\)?$", re.IGNORECASE)
_RUNS = 40  # a set with no usable recordings is cut into this many runs of consecutive images
_LEAST_OF_SHARE = 0.4  # training must keep this much of its due of every class


def _original(sample: Sample) -> str:
    """Roboflow's augmented copies of one picture share this name."""
    return _ROBOFLOW_COPY.sub("", str(PurePosixPath(sample.name).with_suffix("")))


def _recording(sample: Sample) -> str:
    return _FRAME_NUMBER.sub("", _original(sample))


def _condition(sample: Sample) -> str:
    return sample.name.partition("/")[0] if "/" in sample.name else _recording(sample)


def _deal(amounts: NDArray, shares: NDArray, rng: np.random.Generator) -> NDArray:
    """A split for each group, given its (groups, kinds) shares of images and of each class."""
    held = np.zeros((len(shares), amounts.shape[1]))
    sides = np.zeros(len(amounts), int)
    shuffled = rng.permutation(len(amounts))
    # The hardest to place go first. Rounding leaves the order of similar groups to the seed.
    weight = np.log2(amounts.max(1)).round()
    for group in shuffled[np.argsort(-weight[shuffled], kind="stable")]:
        amount = amounts[group]
        sides[group] = ((amount + 2 * held) @ amount / shares).argmin()  # least squared error
        held[sides[group]] += amount
    for side in range(1, len(shares)):
        spare = np.flatnonzero(sides == 0)
        if side not in sides and len(spare) > 1:
            sides[spare[((amounts[spare] - shares[side]) ** 2).sum(1).argmin()]] = side
    return sides


def _assign(
    samples: list[Sample], shares: NDArray, seed: int, alike: NDArray, same: NDArray
) -> NDArray:
    classes = max(int(sample.class_id.max(initial=0)) for sample in samples) + 1
    counts = np.array([[1, *class_counts([sample], classes)] for sample in samples], float)
    counts = counts[:, counts.any(0)] / counts.sum(0)[counts.any(0)]
    run_length = max(len(samples) // _RUNS, 1)
    runs = pairs_sharing(row // run_length for row in range(len(samples)))
    recordings = pairs_sharing(map(_recording, samples))
    # From the safest way to group down to the least that is needed.
    ways = {
        "whole conditions": (pairs_sharing(map(_condition, samples)), alike),
        "whole recordings": (recordings, alike),
        "whole recordings, though some look alike": (recordings,),
        "runs of consecutive images": (runs, alike),
        "runs of consecutive images, though some look alike": (runs,),
        "single images": (),
    }
    for way, links in ways.items():
        _, group = np.unique(groups(len(samples), same, *links), return_inverse=True)
        amounts = np.zeros((group.max() + 1, counts.shape[1]))
        np.add.at(amounts, group, counts)
        sides = _deal(amounts, shares, np.random.default_rng(seed))[group]
        held = np.array([counts[sides == side].sum(0) for side in range(len(shares))])
        has_objects = counts.shape[1] == 1 or held[:, 1:].any(1).all()
        if held[:, 0].all() and has_objects and (held[0] >= _LEAST_OF_SHARE * shares[0]).all():
            log.info("split by %s", way)
            return sides
    raise TooFewToSplit(
        f"{len(samples)} images are too few to split {len(shares)} ways: "
        "every split needs objects, and training needs every class"
    )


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
    samples: list[Sample], ratios: Sequence[float], *, seed: int = 0, hold_out: Sequence[str] = ()
) -> list[Sample]:
    """The samples, each in train, val or, given three ratios, test.

    The conditions or recordings that `hold_out` names make up the last split by themselves.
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
        alike, same = (new_row[pairs[free[pairs].all(1)]] for pairs in (similarity.alike, same))
        rest = [sample for sample, is_free in zip(samples, free, strict=True) if is_free]
        sides[free] = _assign(rest, shares / shares.sum(), seed, alike, same)
    return [replace(s, split=SPLITS[side]) for s, side in zip(samples, sides, strict=True)]
