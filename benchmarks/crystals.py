"""The figures of docs/crystals.md: python benchmarks/crystals.py JOB [REAL]

`droplets` needs REAL, a folder with microdroplets. The others simulate, and train
a model the first time.
"""

import csv
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import tifffile
from common import WORK, measure, print_markdown, specks_command
from scipy.spatial.distance import cdist

import specks
from specks.simulation.crystals import scene
from specks.simulation.crystals.dataset import CONDITIONS, simulate
from specks.simulation.crystals.scene import UM_PER_PX
from specks.simulation.crystals.shapes import CLASS_NAMES

HERE = WORK / "crystals"
SCREENS, IMAGES_EACH = 20, 3


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def points(table: list[dict[str, str]]) -> np.ndarray:
    return np.array([[row["x_px"], row["y_px"]] for row in table], float).reshape(-1, 2)


def by_file(path: Path) -> dict[str, list[dict[str, str]]]:
    found = defaultdict(list)
    for row in rows(path):
        found[Path(row["source"]).name].append(row)
    return found


def model() -> Path:
    if not (HERE / "run").exists():
        simulate(HERE / "training")
        specks.train(HERE / "training", HERE / "run", epochs=60)
    return HERE / "run"


def unseen() -> Path:
    if not (HERE / "unseen").exists():
        simulate(HERE / "unseen", SCREENS * IMAGES_EACH * len(CONDITIONS), seed=1)
    return HERE / "unseen"


def screen_command(source: Path, *options: object) -> list[str]:
    shutil.rmtree(HERE / "out", ignore_errors=True)
    return specks_command("crystals", "screen", model(), source, "--out", HERE / "out", *options)


def screened(source: Path, *options: object) -> Path:
    subprocess.run(screen_command(source, *options), check=True, stdout=subprocess.DEVNULL)
    return HERE / "out"


def droplets(real: str) -> None:
    """A row matches a label within half a radius. Recall is of the labels wholly in view."""
    folder, counts = Path(real, "microdroplets"), np.zeros(4, int)
    found = by_file(screened(folder) / "droplets.csv")
    for file in folder.glob("*.tsv"):
        centres, radii = np.hsplit(np.loadtxt(file)[:, :3], [2])
        is_whole = ((centres >= radii) & (centres + radii <= (640, 480))).all(1)
        near = cdist(centres, points(found[f"{file.stem}.bmp"])) < radii / 2
        counts += near.any(1).sum(), near.shape[1], near[is_whole].any(1).sum(), is_whole.sum()
    cells = (f"{a} of {b} = {a / b:.1%}" for a, b in counts.reshape(2, 2))
    print_markdown(["precision", "recall"], [cells])


def _size_errors(out: Path) -> list[list[object]]:
    truth, errors = by_file(unseen() / "truth/crystals.csv"), defaultdict(list)
    for name, found in by_file(out / "crystals.csv").items():
        for row, apart in zip(found, cdist(points(found), points(truth[name])), strict=True):
            if row["droplet"] and not row["flag"] and apart.min() < 5:
                true = truth[name][apart.argmin()]
                pairs = [(float(row[key]), float(true[key])) for key in ("length_um", "width_um")]
                errors[true["form"]].append([*(a / b - 1 for a, b in pairs), pairs[1][1]])
    return [
        [form, len(own), f"{np.median(own, 0)[2] / UM_PER_PX:.0f}"]
        + [f"{error:.1%}" for error in np.median(np.abs(own), 0)[:2]]
        for form, own in errors.items()
    ]


def screens() -> None:
    """Independent screens of the nine conditions, on images from another seed."""
    table = HERE / "screens.csv"
    lines = ["file,condition"]
    for file in unseen().glob("images/*/*/*.png"):
        number = int(file.stem.removeprefix("field")) // (IMAGES_EACH * len(CONDITIONS))
        lines.append(f"{file.name},{number}:{file.parent.name}")
    table.write_text("\n".join(lines))
    out = screened(unseen() / "images", "--conditions", table, "--um-per-px", UM_PER_PX)
    results = {row["condition"]: row for row in rows(out / "conditions.csv")}
    covered, first = [], []
    for number in range(SCREENS):
        own = [results[f"{number}:{condition.name}"] for condition in CONDITIONS]
        for index, form in enumerate(CLASS_NAMES):
            truth = [condition.shares[index] for condition in CONDITIONS]
            first.append(np.argmin([int(row[f"{form}_rank"]) for row in own]) == np.argmax(truth))
            covered += [
                float(row[f"{form}_low"]) <= share <= float(row[f"{form}_high"])
                for row, share in zip(own, truth, strict=True)
            ]
    map50 = specks.evaluate(model(), unseen()).overall["map50"]
    cells = (f"{sum(hits)} of {len(hits)} = {np.mean(hits):.1%}" for hits in (first, covered))
    print_markdown(
        ["mAP50", "best ranked first", "intervals that cover"], [[f"{map50:.3f}", *cells]]
    )
    print_markdown(["form", "n", "true width, px", "length", "width"], _size_errors(out))


def _time_lapse(path: Path, rate: float, growth_s: float, rng: np.random.Generator) -> None:
    """Thirty frames a minute apart, from a stage that drifts. `rate` is J, in 1/(m³·s)."""
    droplets = [scene.fill(own, [rng.integers(3)], 0.8, rng) for own in scene.scatter(rng, 40)]
    volumes = np.array([4 / 3 * np.pi * (d.radius * UM_PER_PX * 1e-6) ** 3 for d in droplets])
    onsets, frames = growth_s + rng.exponential(1 / (rate * volumes)), []
    for number, drift in enumerate(rng.normal(0, 4, (30, 2)).cumsum(0)):
        moved = [
            scene.Droplet(
                droplet.centre + drift,
                droplet.radius,
                [shape.moved(drift) for shape in droplet.crystals if onset <= 60 * number],
            )
            for droplet, onset in zip(droplets, onsets, strict=True)
        ]
        frames.append(scene.render(moved, rng))
    metadata = {"axes": "TYX", "TimeIncrement": 60, "PhysicalSizeX": UM_PER_PX}
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, np.array(frames), metadata=metadata)


def nucleation() -> None:
    folder, rates, rng = HERE / "time-lapses", (3e8, 1e9, 4e9), np.random.default_rng(0)
    if not folder.exists():
        for number in range(9):
            path = folder / f"level{number // 3}" / f"{number}.ome.tif"
            _time_lapse(path, rates[number // 3], 200, rng)
    keys = "crystallised", "followed", "rate_per_m3_s", "rate_per_m3_s_low", "rate_per_m3_s_high"
    found = zip(rates, rows(screened(folder) / "conditions.csv"), strict=True)
    cells = ([f"{rate:.3g}", *(f"{float(row[key]):.3g}" for key in keys)] for rate, row in found)
    print_markdown(["true J", *keys], cells)


def speed() -> None:
    """The whole command, from its start to its report."""
    files, results = sorted(unseen().glob("images/*/*/*.png"), key=lambda file: file.name), []
    for count in (360, 3600):
        if not (folder := HERE / f"{count}-images").exists():
            for index in range(count):
                file = files[index % 360]
                (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
                os.link(file, folder / file.parent.name / f"{index}.png")
        seconds, megabytes = measure(screen_command(folder))
        results.append([count, f"{seconds:.1f}", f"{count / seconds:.0f}", f"{megabytes:.0f}"])
    print_markdown(["images", "seconds", "a second", "largest process, MB"], results)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (droplets, screens, nucleation, speed)}
    jobs[sys.argv[1]](*sys.argv[2:])
