"""Two sets at the ends of the size range: objects that fill the frame, and specks in 10 MP."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from specks import boxes, images
from specks.datasets.dataset import Sample
from specks.datasets.load import load_dataset
from specks.datasets.writer import DatasetWriter
from specks.sources.reader import read_image

Scene = tuple[str, np.ndarray, np.ndarray, list[str]]  # split, pixels, boxes, labels
SIDE = 200


def write(out: Path, scenes: Iterable[Scene]) -> Path:
    if not out.exists():
        scenes = list(scenes)
        names = tuple(sorted({label for scene in scenes for label in scene[3]}))
        writer = DatasetWriter(out, "yolo", names)
        for index, (split, pixels, xyxy, labels) in enumerate(scenes):
            name, class_id = (
                f"{index * 7919 % 10007}x.jpg",
                np.array([*map(names.index, labels)], int),
            )
            writer.add(
                Sample(Path(name), name, *pixels.shape[1::-1], xyxy, class_id, split), pixels
            )
        writer.close()
    return out


def _tight_crops(data: Path, rng: np.random.Generator) -> Iterator[Scene]:
    """Each class's objects, enlarged to fill half of a 200 px frame or more."""
    dataset = load_dataset(data)
    test = "test" if "test" in dataset.split_sizes() else "val"
    for split, samples, count in (
        ("train", dataset.split("train"), 120),
        ("test", dataset.split(test), 40),
    ):
        for class_id in range(len(dataset.class_names)):
            places = [(s, row) for s in samples for row in np.flatnonzero(s.class_id == class_id)]
            for index in rng.permutation(len(places))[:count]:
                sample, row = places[index]
                extent = boxes.sides(sample.xyxy[row])
                side = int(min(extent.max() * rng.uniform(1.15, 1.7), sample.height))
                corner = sample.xyxy[row, :2] - rng.random(2) * (side - extent)
                x, y = corner.clip(0, (sample.width - side, sample.height - side)).astype(int)
                pixels = images.with_channels(read_image(sample.image).pixels, 3)
                xyxy = (sample.xyxy - (x, y, x, y)) * SIDE / side
                cut = boxes.clip(xyxy, SIDE, SIDE)
                shown = boxes.area(cut) > 0.5 * boxes.area(xyxy)
                labels = [dataset.class_names[c] for c in sample.class_id[shown]]
                yield (
                    split,
                    cv2.resize(pixels[y : y + side, x : x + side], (SIDE, SIDE)),
                    cut[shown],
                    labels,
                )


def _noise(rng: np.random.Generator, shape: tuple[int, int], x: float, y: float) -> np.ndarray:
    blurred = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), x, sigmaY=y)
    return blurred / blurred.std()


def _textured_patches(rng: np.random.Generator) -> Iterator[Scene]:
    """Patches as bright as the surface around them, which differ only in their grain."""
    grains = {"streaked": (0.7, 4), "mottled": (2.2, 2.2)}
    for index in range(320):
        label = list(grains)[index % 2]
        extent = rng.integers(100, 185, 2)
        x1, y1 = corner = rng.integers(0, SIDE - extent)
        x2, y2 = corner + extent
        patch = np.zeros((SIDE, SIDE), np.float32)
        patch[y1:y2, x1:x2] = 1
        patch = cv2.GaussianBlur(patch, (0, 0), 5)
        grain = _noise(rng, patch.shape, 1, 1) + patch * 0.8 * _noise(
            rng, patch.shape, *grains[label]
        )
        pixels = rng.uniform(90, 170) + 7 * _noise(rng, patch.shape, 25, 25) + 6 * grain
        rgb = images.with_channels(pixels.clip(0, 255).astype(np.uint8), 3)
        yield "train" if index < 240 else "test", rgb, np.array([[x1, y1, x2, y2]], float), [label]


def large_objects(real: Path) -> Iterator[Scene]:
    rng = np.random.default_rng(0)
    yield from _tight_crops(real / "bccd", rng)
    yield from _tight_crops(real / "deeppcb", rng)
    yield from _textured_patches(rng)


def specks_in_ten_megapixels() -> Iterator[Scene]:
    """Twelve 6 px specks a frame, among dark scratches and smaller dust."""
    rng = np.random.default_rng(0)
    for index in range(24):
        surface = cv2.resize(150 + 14 * _noise(rng, (344, 480), 1, 1), (3840, 2748))
        for x, y, dx, dy in rng.integers((0, 0, -60, -60), (3840, 2748, 60, 60), (150, 4)).tolist():
            cv2.line(surface, (x, y), (x + dx, y + dy), 95, 2)
            cv2.circle(surface, (y, x % 2748), 1, 80, -1)
        corners = rng.integers(0, (3834, 2742), (12, 2))
        for x, y in corners:
            surface[y : y + 6, x : x + 6] -= rng.uniform(40, 80)
        surface = cv2.GaussianBlur(surface, (0, 0), 0.9) + 5 * rng.standard_normal(
            surface.shape, np.float32
        )
        xyxy = np.c_[corners, corners + 6].astype(float)
        yield (
            "train" if index < 16 else "test",
            surface.clip(0, 255).astype(np.uint8),
            xyxy,
            ["speck"] * 12,
        )
