"""How often the view check faults ordinary frames, and how often it catches spoiled ones.

    python benchmarks/views.py DATA

DATA is the folder of the real sets. The check learns from training frames, and is scored on others.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import print_markdown

from specks import images
from specks.datasets.dataset import spread_over
from specks.datasets.load import load_dataset
from specks.runtime.view_check import Appearance
from specks.simulation.crystals.dataset import CONDITIONS, droplets_of, micrograph
from specks.simulation.guard import foreign
from specks.simulation.jet import scene as jets
from specks.sources.reader import read_image
from specks.training.data.object_stats import ObjectStats
from specks.training.recipes.crops import working_scale
from specks.training.stages.view_check import ViewSettings, learn_appearance

Loader = Callable[[], np.ndarray]
DRAWS = 5  # Small training sets are drawn this many times.
SPOILED = 12  # This many unseen frames of each set are spoiled in each way.


def noisy(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grain = np.resize(rng.normal(0, 2, 100_003).round().astype(np.int8), pixels.shape)
    return cv2.add(np.ascontiguousarray(pixels), grain, dtype=cv2.CV_8U)


def blended(pixels: np.ndarray, other: np.ndarray, share: float, side: int) -> np.ndarray:
    """`other` takes this share of the view from one side, with a soft edge."""
    height, width = pixels.shape[:2]
    along = np.linspace(0, 1, (width, height)[side % 2], dtype=np.float32)[:: 1 - side // 2 * 2]
    ramp = ((share - along) / 0.06 + 0.5).clip(0, 1)
    cover = np.zeros((height, width), np.float32) + (ramp[:, None] if side % 2 else ramp)
    return cv2.blendLinear(other, pixels, cover, 1 - cover)


def covered(pixels, rng, share, colour=None):
    colour = rng.integers(0, 256, pixels.shape[2:]) if colour is None else colour
    return blended(pixels, np.full_like(pixels, colour), share, rng.integers(4))


def smeared(pixels, rng):
    return blended(pixels, cv2.blur(cv2.blur(pixels, (21, 21)), (21, 21)), 0.5, rng.integers(4))


def shifted(pixels, rng):
    """Half of the scene leaves the view, and a dark belt takes its place."""
    axis = rng.integers(2)
    moved = np.roll(pixels, pixels.shape[axis] // 2, axis)
    moved.swapaxes(0, axis)[: pixels.shape[axis] // 2] = 60
    return moved


def streaked(pixels, rng, length):
    line = np.zeros((length, length), np.float32)
    line[length // 2] = 1
    turn = cv2.getRotationMatrix2D((length // 2,) * 2, 22.5 * rng.integers(8), 1)
    kernel = cv2.warpAffine(line, turn, line.shape)
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())


SPOILS = {
    "75% grey": partial(covered, share=0.75, colour=128),
    "25% black": partial(covered, share=0.25, colour=4),
    "25% any colour": partial(covered, share=0.25),
    "half smeared": smeared,
    "half out": shifted,
    "31 px streak": partial(streaked, length=31),
    "15 px streak": partial(streaked, length=15),
    "dark": lambda pixels, rng: pixels // 6,
    "saturated": lambda pixels, rng: cv2.convertScaleAbs(pixels, alpha=4),
    "empty": lambda pixels, rng: np.full_like(pixels, pixels[::16, ::16].mean((0, 1))),
}


def bag(rng: np.random.Generator) -> np.ndarray:
    return foreign.scene([foreign.FILING] * 20 * rng.integers(2), rng)[0]


def jet(rng: np.random.Generator) -> np.ndarray:
    return jets.scene(*jets.CONDITIONS[rng.integers(9)], jets.Rig.random(rng), rng)[0]


def crystals(rng: np.random.Generator) -> np.ndarray:
    return micrograph(droplets_of(CONDITIONS[rng.integers(9)], rng), rng)[0]


def simulated(scene: Callable, seed: int) -> np.ndarray:
    return scene(np.random.default_rng([1, seed]))


def sets(data: Path) -> Iterator[tuple[str, float, list[Loader], list[Loader]]]:
    """Yields each set's name, working scale, training frames and unseen frames."""

    def load(files: list[Path]) -> list[Loader]:
        return [lambda file=file: read_image(file).pixels for file in files]

    good = {"deeppcb": ("", "deeppcb-clean"), "tiles": ("tiles/good/train", "tiles/good/test")}
    good["bottles"] = "bottles/good/train", "bottles/good/test"
    for name in ("deeppcb", "tiles", "bottles", "solar", "whitefly", "bccd", "seeds"):
        dataset = load_dataset(data / name)
        more = [sorted((data / at).iterdir()) if at else [] for at in good.get(name, ("", ""))]
        training = [sample.image for sample in dataset.split("train")] + more[0]
        unseen = [sample.image for sample in dataset.split("val", "test")] + more[1]
        yield name, working_scale(ObjectStats.of(dataset.samples)), load(training), load(unseen)
    for scene, count in ((bag, 40), (jet, 200), (crystals, 200)):
        made = [partial(simulated, scene, seed) for seed in range(2 * count)]
        yield f"{scene.__name__} (simulated)", 1, made[:count], made[count:]


def measure(scale: float, training: list[Loader], unseen: list[Loader]) -> tuple[list, list]:
    """Returns the false faults by the number of training frames, and the spoiled frames caught."""
    rng = np.random.default_rng(0)
    frames = [images.rescaled(load(), scale) for load in spread_over(training, 200)]

    def learned(count: int) -> Appearance:
        own = [frames[row] for row in rng.permutation(len(frames))[:count]]
        return learn_appearance([frame.shape[1::-1] for frame in own], own, 255, ViewSettings())

    def is_fault(normal: Appearance, prepared: np.ndarray) -> bool:
        return normal.fit(prepared, 255, prepared.shape[1::-1]).distance > 1

    draws = [[learned(count) for _ in range(DRAWS)] for count in (10, 20)]
    draws.append([whole := learned(len(frames))])
    false, caught, spoiled = np.zeros(3), np.zeros(len(SPOILS)), spread_over(unseen, SPOILED)
    for load in unseen:
        prepared = images.rescaled(pixels := load(), scale)
        false += [np.mean([is_fault(normal, prepared) for normal in own]) for own in draws]
        for column, spoil in enumerate(SPOILS.values() if load in spoiled else ()):
            bad = images.rescaled(noisy(spoil(pixels, rng), rng), scale)
            caught[column] += is_fault(whole, bad)
    shares = [f"{share:.1%}" for share in false / len(unseen)]
    return [len(unseen), *shares, len(frames)], [f"{n / len(spoiled):.0%}" for n in caught]


def main(data: Path) -> None:
    cv2.setNumThreads(1)
    results = {name: measure(*own) for name, *own in sets(data)}
    heading = ["false faults", "unseen frames", "after 10 frames", "after 20", "after all", "all"]
    print_markdown(heading, ([name, *own[0]] for name, own in results.items()))
    print_markdown(["caught", *SPOILS], ([name, *own[1]] for name, own in results.items()))
    pixels = bag(np.random.default_rng(0))
    normal = learn_appearance([foreign.SIZE], [pixels], 255, ViewSettings())
    began = time.process_time()
    for _ in range(100):
        normal.fit(pixels, 255, foreign.SIZE)
    print(f"{10 * (time.process_time() - began):.1f} ms of CPU for a 3840×2748 colour frame")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
