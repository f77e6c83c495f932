"""The table of docs/reference.md: python benchmarks/commands.py RUN [JOB]...

Each job on a small input and on ten times that, on one core. RUN is a run that was trained on
`specks simulate jet`. A JOB is the start of a row's name. Linux only.
"""

import os
import resource
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path

import av
import numpy as np
from common import WORK, measure, print_markdown, specks_command

from specks import images
from specks.datasets.load import load_dataset
from specks.guard.findings import Finding
from specks.guard.history import Details
from specks.line.records.database import LogEntry
from specks.line.records.recorder import Recorder
from specks.line.records.retention import Retention
from specks.simulation.jet.dataset import simulate
from specks.sources.reader import read_image

FOLDER = WORK / "commands"
OUT = FOLDER / "out"
SEED = 20_417  # that no test, training or other benchmark uses
_LOAD = "import specks, sys\nfor _ in range(int(sys.argv[2])): specks.Detector.load(sys.argv[1])"
_READ = "import specks, sys\nfor _ in specks.read_frames(sys.argv[1]): pass"


def labelled(count: int) -> Path:
    if not (out := FOLDER / f"{count}-images").exists():
        simulate(out, count, SEED)
    return out


@cache
def upright_frames() -> list[np.ndarray]:
    frames = (read_image(sample.image).pixels for sample in load_dataset(labelled(90)).samples)
    return [frame for frame in frames if len(frame) > frame.shape[1]]


def video(count: int) -> Path:
    if not (path := FOLDER / f"{count}-frames.mp4").exists():
        frames = upright_frames()
        with av.open(str(path), "w") as container:
            options = {"preset": "ultrafast"}
            stream = container.add_stream("h264", 65, options, width=136, height=1020)
            for index in range(count):  # a new view every second, which then drifts
                pixels = np.roll(frames[index // 65 % len(frames)], index % 65, 0)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
            container.mux(stream.encode())
    return path


def wide_frame(jets: int) -> Path:
    images.save(np.hstack(upright_frames()[:jets]), path := FOLDER / f"{jets}-jets.png")
    return path


def conditions(count: int) -> Path:
    """Each recording is ten frames, each of another rig."""
    files = sorted(labelled(900).glob("images/*/*.png"), key=lambda file: file.name)
    rows = ["recording,pressure,amplitude"]
    for row in range(count):
        if not (folder := FOLDER / "recordings" / str(row)).exists():
            folder.mkdir(parents=True)
            for file in files[10 * row :][:10]:
                shutil.copy(file, folder)
        rows.append(f"recordings/{row},{40 + row // 3},{80 + 60 * (row % 3)}")
    (path := FOLDER / f"{count}-conditions.csv").write_text("\n".join(rows), "utf-8")
    return path


def station(count: int, run: Path) -> Path:
    """With this many reviewed rejects."""
    if not (store := FOLDER / f"{count}-records").exists():
        finding = Finding(0, "ball", 0.9, [40, 40, 60, 60])
        details = Details(1, None, 0, "", 1, 1, 0.5, [], [finding])
        entry = LogEntry(time.time(), "reject", False, "", details.to_json())
        with closing(Recorder(store, Retention())) as recorder:
            for _ in range(count):
                recorder.keep(entry, {0: upright_frames()[0]})
        recorder.database.execute("UPDATE entries SET reviews = ?", '{"0": {"is_real": true}}')
    text = f"model = '{run}'\nstore = '{store}'\n[[cameras]]\nsource = 'frames'\n"
    (path := FOLDER / f"{count}-station.toml").write_text(text, "utf-8")
    return path


def jobs(run: Path) -> dict[str, tuple[int, str, Callable[[int], list[str]]]]:
    """By name: the small input's size, what that counts, and the command for a size."""

    def into(*arguments: object, out: str = "new") -> list[str]:
        return specks_command(*arguments, "--out", OUT / out)

    def simulated(scene: str) -> Callable[[int], list[str]]:
        return lambda n: into("simulate", scene, "--images", n, "--seed", SEED)

    def on_set(*command: object, out: str = "new") -> Callable[[int], list[str]]:
        return lambda n: into(*command, labelled(n), out=out)

    def python(code: str, *arguments: object) -> list[str]:
        return [sys.executable, "-c", code, *map(str, arguments)]

    return {
        "simulate jet": (45, "images", simulated("jet")),
        "simulate guard": (1, "image", simulated("guard")),
        "simulate crystals": (18, "images", simulated("crystals")),
        "data convert --to coco": (90, "images", on_set("data", "convert", "--to", "coco")),
        "data split": (90, "images", on_set("data", "split")),
        "data frames": (200, "frames", lambda n: into("data", "frames", video(n))),
        "data check --model --out": (90, "images", on_set("data", "check", "--model", run)),
        "eval --split all --out": (90, "images", on_set("eval", "--split", "all", run)),
        "detect --out": (90, "images", on_set("detect", run)),
        "explain": (1, "jet", lambda n: into("explain", run, wide_frame(n), out="heat.png")),
        "stress --out": (5, "images", lambda n: into("stress", run, labelled(900), "--images", n)),
        "quantize": (90, "images", on_set("quantize", run, out="int8.onnx")),
        "train --epochs 1": (90, "images", on_set("train", "--epochs", 1)),
        "measure": (90, "images", on_set("measure", run)),
        "jet watch": (200, "frames", lambda n: specks_command("jet", "watch", video(n))),
        "models --size": (40, "px by 640", lambda n: specks_command("models", f"--size=640x{n}")),
        "jet map": (9, "recordings", lambda n: into("jet", "map", conditions(n))),
        "guard export": (100, "rejects", lambda n: into("guard", "export", station(n, run))),
        "guard report": (100, "rejects", lambda n: into("guard", "report", station(n, run))),
        "Detector.load": (10, "calls", lambda n: python(_LOAD, run, n)),
        "read_frames": (200, "frames", lambda n: python(_READ, video(n))),
    }


def cpu_and_memory(command: list[str]) -> list[str]:
    shutil.rmtree(OUT, ignore_errors=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    megabytes = measure(command)[1]
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return [f"{seconds:.1f}", f"{megabytes:.0f}"]


def main(run: str, *wanted: str) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    FOLDER.mkdir(parents=True, exist_ok=True)
    rows = (
        [
            f"`{name}`",
            f"{size} {unit}",
            *(cell for n in (size, 10 * size) for cell in cpu_and_memory(command(n))),
        ]
        for name, (size, unit, command) in jobs(Path(run).resolve()).items()
        if name.startswith(wanted or "")
    )
    print_markdown(["job", "small input", "CPU s", "MB", "ten times: CPU s", "MB"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
