"""Picking varied frames from a recording, for labelling."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from specks import images
from specks.datasets.similarity import thumbnail
from specks.files import UniqueNames, staged
from specks.sources.frame import Frame


def save_varied(frames: Iterable[Frame], count: int, out: Path) -> None:
    """Keep `count` frames that differ from each other as much as one pass can find.

    A new frame replaces one of the two most alike so far if it is further from all the others.
    Exact repeats are never kept. Only the kept frames' thumbnails stay in memory.
    """
    paths: list[Path] = []
    kept = np.empty((count, thumbnail(np.zeros((1, 1), np.uint8)).size), np.float32)
    apart = np.full((count, count), np.inf, np.float32)
    closest_pair, names = 0, UniqueNames()
    prefixes: dict[str, str] = {}
    for frame in frames:
        look = thumbnail(frame.pixels)
        distance = np.linalg.norm(kept[: len(paths)] - look, axis=1)
        if (distance == 0).any():
            continue
        slot = len(paths)
        if slot == count:
            slot = closest_pair // count
            if np.delete(distance, slot).min(initial=np.inf) <= apart.flat[closest_pair]:
                continue
            paths[slot].unlink()
        if frame.source not in prefixes:
            out.mkdir(parents=True, exist_ok=True)
            prefixes[frame.source] = names.claim(Path(frame.stem)).name
        path = out / f"{prefixes[frame.source]}_{frame.index:06}.png"
        with staged(path) as partial:  # Ctrl-C is how a live source ends
            partial.write_bytes(images.encode(frame.pixels, path.suffix))
        paths[slot : slot + 1] = [path]
        kept[slot] = look
        apart[slot, : len(distance)] = apart[: len(distance), slot] = distance
        apart[slot, slot] = np.inf
        if len(paths) == count:
            closest_pair = int(apart.argmin())
