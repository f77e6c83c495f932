"""The figures of docs/measure.md: python benchmarks/sizes.py JOB REAL

REAL is a folder with seeds, particles, bccd and microdroplets. The job `command` uses the models
of outlines.py, and trains those that are missing.
"""

import shutil
import sys
import time
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import numpy as np
from common import WORK, print_markdown
from crystals import by_file, points, rows
from outlines import SAME_WIRE_PX, parts_of
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import specks
from specks import images
from specks.datasets.dataset import Sample
from specks.measurement.feret import size_of
from specks.measurement.objects import CUT, measure_objects
from specks.runtime.textures import Patches
from specks.sources.reader import read_image
from specks.training.stages.textures import learn_textures

SETS = "seeds", "particles", "wires"


def measured(name: str, real: Path) -> tuple[list[Sample], Path]:
    given, scored = parts_of(name, real)
    if not ((run := WORK / f"runs/{name}-3") / "model.onnx").exists():
        specks.train(given, run, minutes=3, overwrite=True)
    shutil.rmtree(out := WORK / "measured" / name, ignore_errors=True)
    specks.measure(run, *(sample.image for sample in scored.samples), out=out)
    return scored.samples, out


def _counts(samples: list[Sample], out: Path) -> str:
    frames = by_file(out / "images.csv")
    true = np.array([len(own.xyxy) for own in samples])
    ours = np.array([int(frames[own.image.name][0]["count"]) for own in samples])
    within = (abs(ours - true) <= 0.02 * true).sum()
    return f"count within 2% in {within} of {len(true)} images; {ours.sum()} for {true.sum()}"


def _diameters(samples: list[Sample], out: Path) -> str:
    """Both medians are of whole particles, with no correction for the edge."""
    true = [
        2 * (own.shapes[row].area / np.pi) ** 0.5
        for own in samples
        for row, box in enumerate(own.xyxy)
        if min(*box[:2], own.width - box[2], own.height - box[3]) >= 1
    ]
    ours = [float(row["diameter_px"]) for row in rows(out / "objects.csv") if not row["flag"]]
    corrected = rows(out / "summary.csv")[0]["diameter_d50"]
    return (
        f"D50 {np.median(ours):.1f} px of {len(ours)}, and {corrected} px once corrected; "
        f"the truth is {np.median(true):.1f} px of {len(true)}"
    )


def _lengths(samples: list[Sample], out: Path) -> str:
    truth, found, errors = by_file(WORK / "data/wires/truth.csv"), by_file(out / "objects.csv"), []
    wires = 0
    for name in (sample.image.name for sample in samples):
        true = [row for row in truth[name] if row["whole"] == "True"]
        sized = [row for row in found[name] if not row["flag"]]
        apart, wires = cdist(points(true), points(sized)).clip(0, SAME_WIRE_PX), wires + len(true)
        errors += [
            float(sized[b]["length_px"]) / float(true[a]["length_px"]) - 1
            for a, b in zip(*linear_sum_assignment(apart), strict=True)
            if apart[a, b] < SAME_WIRE_PX
        ]
    return (
        f"{len(errors) / wires:.1%} of {wires} whole wires sized; median error in length "
        f"{np.median(np.abs(errors)):.1%}, bias {np.median(errors):+.1%}"
    )


def command(real: Path) -> None:
    """Reads the tables of `specks measure`, on images that had no part in training."""
    scores = zip(SETS, (_counts, _diameters, _lengths), strict=True)
    print_markdown(["set", "result"], [[n, score(*measured(n, real))] for n, score in scores])


def boxes(real: Path) -> None:
    """Outlines from the pixels, given the true boxes, so that no detector's errors count."""
    results = []
    for name in SETS:
        errors, whole = [], 0
        for sample in parts_of(name, real)[1].samples:
            grey = images.with_channels(read_image(sample.image).pixels, 1).astype(np.float32)
            zeros = np.zeros(len(sample.xyxy), int)
            found = specks.Detections(sample.xyxy, zeros, zeros, (name,))
            for (own, _), shape in zip(measure_objects(grey, found), sample.shapes, strict=True):
                whole += own.flag != CUT
                if not own.flag:
                    true = size_of(shape.outline(), shape.area)
                    ratios = own.length / true.length, own.width / true.width, own.area / true.area
                    errors.append(np.power(ratios, [1, 1, 0.5]) - 1)
        medians = zip(np.median(np.abs(errors), 0), np.median(errors, 0), strict=True)
        cells = (f"{error:.1%} (bias {bias:+.1%})" for error, bias in medians)
        results.append([name, f"{len(errors)} of {whole}", *cells])
    print_markdown(["set", "sized", "length", "width", "diameter"], results)


def familiar(real: Path) -> None:
    """How many frames of each set (columns) are unlike three quarters of another (rows)."""
    patterns = "seeds/*/*.jpg", "bccd/JPEGImages/*", "microdroplets/*.bmp", "particles/images/*"
    known, held_out = {}, {}
    for pattern in patterns:
        name, files = pattern.partition("/")[0], sorted(real.glob(pattern))[:60]
        frames = [images.with_channels(read_image(file).pixels, 1) for file in files]
        frames = [images.rescaled(frame, 0.5) for frame in frames]
        known[name] = learn_textures([f for n, f in enumerate(frames) if n % 4 != 3], 255, None)
        held_out[name] = [Patches.of(frame, 255) for frame in frames[3::4]]

    def unlike(name: str, other: str) -> str:
        return f"{sum(not known[name].knows(p) for p in held_out[other])} of {len(held_out[other])}"

    cells = ([name, *(unlike(name, other) for other in known)] for name in known)
    print_markdown(["trained on", *known], cells)


def growth(real: Path) -> None:
    """All of `specks.measure`, on a frame of seeds that is laid side by side with itself."""
    samples, out = measured("seeds", real)
    frame, file, results = read_image(samples[0].image).pixels, out.with_name("large.jpg"), []
    for side in (1, 5, 15):
        images.save(np.tile(frame, (side, side, 1)[: frame.ndim]), file)
        shutil.rmtree(out)
        began = time.process_time()
        result = specks.measure(WORK / "runs/seeds-3", file, out=out)
        seconds, kilobytes = time.process_time() - began, getrusage(RUSAGE_SELF).ru_maxrss
        results.append([result.summaries[0].count, f"{seconds:.1f}", kilobytes // 1000])
    print_markdown(["objects", "CPU seconds", "peak memory, MB"], results)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (command, boxes, familiar, growth)}
    jobs[sys.argv[1]](Path(sys.argv[2]))
