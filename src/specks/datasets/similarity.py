"""Duplicate and near-duplicate images, found in time linear in their number."""

import hashlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from specks import images
from specks.datasets.dataset import Problem, Sample
from specks.errors import FileError
from specks.files import fingerprint
from specks.progress import reported
from specks.sources.reader import read_preview
from specks.threads import map_ahead

_SIDE = 32
# The least correlation of two thumbnails, and the least overlap of their boxes' cells.
_ALIKE, _RELATED = (0.985, 0.6), (0.8, 0.4)
_TABLES, _KEY_BITS, _NEIGHBOURS = 6, 20, 2
_CHUNK = 4096


def thumbnail(pixels: NDArray) -> NDArray:
    small = cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return images.with_channels(images.viewable(small), 1).ravel()


def _label_cells(sample: Sample) -> NDArray:
    """Return the thumbnail's cells that boxes touch, as packed bits."""
    cells = np.zeros((_SIDE, _SIDE), bool)
    scaled = sample.xyxy[sample.is_object] * (_SIDE / np.array([sample.width, sample.height] * 2))
    for x1, y1, x2, y2 in scaled.clip(0, _SIDE - 1).astype(int).tolist():
        cells[y1 : y2 + 1, x1 : x2 + 1] = True
    return np.packbits(cells)


def _unit(thumbnails: NDArray) -> NDArray:
    centred = thumbnails.astype(np.float32)
    centred -= centred.mean(1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)


def pairs_sharing(keys: Iterable[Hashable]) -> NDArray:
    """Return (n, 2) rows that link each item to the first with the same key."""
    first: dict[Hashable, int] = {}
    pairs = [(first.setdefault(key, row), row) for row, key in enumerate(keys)]
    return np.array([pair for pair in pairs if pair[0] != pair[1]], int).reshape(-1, 2)


def groups(count: int, *links: NDArray) -> NDArray:
    """Return, for each item, the first item that it is linked to, directly or not."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = np.concatenate(links)
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    _, component = connected_components(graph, directed=False)
    return np.unique(component, return_index=True)[1][component]


def _candidates(thumbnails: NDArray) -> NDArray:
    """Pair up neighbours in name order, and in orders that put similar pictures side by side."""
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((_SIDE**2, _TABLES * _KEY_BITS), np.float32)
    chunks = np.array_split(thumbnails, len(thumbnails) // _CHUNK + 1)
    projected = np.concatenate([_unit(chunk) @ directions for chunk in chunks])
    bits = (projected > np.median(projected, 0)).reshape(-1, _TABLES, _KEY_BITS)
    keys = bits @ (1 << np.arange(_KEY_BITS))
    orders = [np.arange(len(thumbnails)), *keys.argsort(0, kind="stable").T]
    steps = range(1, _NEIGHBOURS + 1)
    pairs = np.concatenate(
        [np.c_[order[:-step], order[step:]] for order in orders for step in steps]
    )
    codes = np.unique(pairs.min(1) * len(thumbnails) + pairs.max(1))
    return np.c_[codes // len(thumbnails), codes % len(thumbnails)]


def _similar(
    candidates: NDArray, thumbnails: NDArray, cells: NDArray, correlation: float, overlap: float
) -> NDArray:
    """Keep the pairs that look alike. A fixed camera's frames all do, so boxes must match too."""
    alike = []
    for pairs in np.array_split(candidates, len(candidates) // _CHUNK + 1):
        first, second = cells[pairs[:, 0]], cells[pairs[:, 1]]
        shared, either = (
            np.bitwise_count(bits).sum(1) for bits in (first & second, first | second)
        )
        pairs = pairs[shared >= overlap * either]
        first, second = _unit(thumbnails[pairs[:, 0]]), _unit(thumbnails[pairs[:, 1]])
        alike.append(pairs[np.einsum("ij,ij->i", first, second) >= correlation])
    return np.concatenate(alike)


@dataclass(frozen=True, eq=False)
class Similarity:
    identical: NDArray  # (n, 2) rows of the samples
    alike: NDArray  # near-duplicates
    related: NDArray  # these, and other shots of the same part, such as at another exposure
    unreadable: list[Problem]


def compare_images(samples: list[Sample]) -> Similarity:
    """Find the images that resemble each other, and those that cannot be decoded."""

    def look(sample: Sample) -> tuple[bytes, NDArray] | FileError:
        try:
            pixels = np.ascontiguousarray(read_preview(sample.image, 2 * _SIDE).pixels)
        except FileError as error:
            return error
        return hashlib.sha256(pixels.data).digest(), thumbnail(pixels)

    thumbnails = np.zeros((len(samples), _SIDE**2), np.uint8)
    digests: list[Hashable] = []
    unreadable = []
    for row, seen in enumerate(reported(map_ahead(look, samples), len(samples), "decoding images")):
        if isinstance(seen, FileError):
            unreadable.append(Problem.of(seen))
            digests.append(row)
        else:
            digests.append((seen[0], samples[row].width))
            thumbnails[row] = seen[1]
    identical = pairs_sharing(digests)
    if len(samples) < 2:
        return Similarity(identical, identical, identical, unreadable)
    cells = np.array([_label_cells(sample) for sample in samples])
    related = _similar(_candidates(thumbnails), thumbnails, cells, *_RELATED)
    return Similarity(identical, _similar(related, thumbnails, cells, *_ALIKE), related, unreadable)


def identical_files(samples: list[Sample], others: list[Sample]) -> set[Sample]:
    """Return the samples whose file is a copy of one of the others'."""
    sizes = (
        {sample: sample.image.stat().st_size for sample in (*samples, *others)} if others else {}
    )
    shared = {sizes[other] for other in others} & {sizes.get(sample) for sample in samples}
    suspects = [sample for sample, size in sizes.items() if size in shared]
    prints = dict(zip(suspects, map_ahead(lambda s: fingerprint(s.image), suspects), strict=True))
    taken = {prints[other] for other in others if other in prints}
    return {sample for sample in samples if prints.get(sample) in taken}
