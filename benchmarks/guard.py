"""The guard station: `train`, then any of `bags`, `latency`, `emulator`, `faults` and `memory`.

The last two use the deeppcb model that training.py leaves, and the folder named in $REAL.
"""

import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import tomli_w
from common import WORK, median_ms, print_markdown, specks_command

import specks
from specks import images
from specks.addresses import Address
from specks.datasets.dataset import Sample
from specks.evaluation.intervals import as_text, share_with_interval
from specks.evaluation.stops import Stops
from specks.guard.run import running
from specks.guard.settings import StationSettings
from specks.guard.simulated_plc import SimulatedPlc
from specks.guard.verdicts import Fault
from specks.line.records.database import Database
from specks.settings import read_settings
from specks.simulation.guard import foreign
from specks.simulation.guard.dataset import simulate as simulate_guard
from specks.sources.camera import CameraSettings
from specks.sources.frame import Frame
from specks.sources.reader import camera_for
from specks.sources.replay import FolderCamera
from specks.threads import map_ahead

DATA, RUNS, STATION = WORK / "data/bags", WORK / "runs", WORK / "station"
EPOCHS = 10
ADDRESS = Address("127.0.0.1", 15020)
os.environ["PYLON_CAMEMU"] = "3"


def unseen(seed: int, objects: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return foreign.scene(objects, np.random.default_rng([99, seed]))


def train() -> None:
    if not DATA.exists():
        simulate_guard(DATA, 400)
    specks.train(DATA, RUNS / "bags", epochs=EPOCHS, resume=True)
    shrunk = {"scale": 800 / 3840}
    specks.train(DATA, RUNS / "bags-mey", model="mey", recipe_options=shrunk, epochs=2, resume=True)


def bags() -> None:
    """1,000 filings, and 100 clean bags of three frames each."""
    detectors = {name: specks.Detector.load(RUNS / name) for name in ("bags", "bags-mey")}
    samples, findings, faults = [], {name: [] for name in detectors}, 0
    card = detectors["bags"].card
    for pixels, xyxy, class_id in map_ahead(
        lambda n: unseen(n, [foreign.FILING] * 50 * (n >= 300)), range(320)
    ):
        samples.append(Sample(Path(), "", *foreign.SIZE, xyxy, class_id))
        prepared = detectors["bags"].prepare(Frame(pixels, ""))
        faults += card.appearance.fit(prepared, 255, foreign.SIZE).distance > card.appearance.limit
        for name, detector in detectors.items():
            findings[name].append(detector(pixels, min_confidence=0.05))
    rows = []
    for name, detector in detectors.items():
        stops = Stops.of(samples, findings[name])
        by_bag = stops.surest_strays[:300].reshape(-1, 3).max(1)
        # The station's threshold, and in hindsight the lowest that stops one bag at most.
        for threshold in (detector.card.stop_threshold, np.sort(by_bag)[-2] + 1e-4):
            shares = (
                as_text(share_with_interval(int((own >= threshold).sum()), len(own)))
                for own in (stops.objects, by_bag)
            )
            rows.append([detector.card.architecture, f"{threshold:.2f}", *shares])
    print_markdown(["detector", "threshold", "filings found", "clean bags stopped"], rows)
    print(f"{faults} of {len(samples)} frames would be faults")


def station_file(model: str, *cameras: str) -> Path:
    shutil.rmtree(STATION, ignore_errors=True)
    for camera in cameras:
        (STATION / camera).mkdir(parents=True)
    listed, plc = [{"source": camera} for camera in cameras], {"listen": str(ADDRESS)}
    station = {"model": f"../runs/{model}", "store": "records", "cameras": listed, "plc": plc}
    (STATION / "station.toml").write_text(tomli_w.dumps(station))
    return STATION / "station.toml"


def latency(count: int = 1000) -> None:
    """From the request to the verdict, with the frames in memory. One in ten is a reject."""
    file = station_file("bags", "a", "b", "c")
    pictures = itertools.cycle(
        [Frame(unseen(n, [])[0], "") for n in range(3)] * 9
        + [Frame(unseen(n, [0])[0], "") for n in range(3)]
    )
    FolderCamera.open = FolderCamera.check = lambda *_, **__: None
    FolderCamera.grab = lambda *_: next(pictures)
    times, verdicts = [], Counter()
    with running(read_settings(file, StationSettings)), closing(SimulatedPlc(ADDRESS)) as plc:
        for _ in range(count):
            began = time.perf_counter()
            verdicts[plc.ask().verdict] += 1
            times.append(1000 * (time.perf_counter() - began))
    print_markdown(
        ["inspections", "median, ms", "p99", "slowest", "faults"],
        [[count, *np.percentile(times, [50, 99, 100]).round(), verdicts[3]]],
    )


def emulator() -> None:
    images.save(unseen(0, [])[0], STATION / "served/0.png")
    features = {
        "TestImageSelector": "Off",
        "ImageFileMode": "On",
        "ImageFilename": str(STATION / "served/0.png"),
        "PixelFormat": "BayerRG8",
    }
    settings = CameraSettings(features=features, sensor_region=(0, 0, *foreign.SIZE))
    cameras = [camera_for(f"basler:0815-000{number}", settings) for number in range(3)]
    for camera in cameras:
        camera.open(on_request=True)
    print(
        f"three frames: {median_ms(lambda: list(map_ahead(lambda c: c.grab(5), cameras))):.0f} ms"
    )


@contextmanager
def process(file: Path) -> Iterator[tuple[subprocess.Popen, SimulatedPlc]]:
    """A station of its own, killed at the end."""
    with (
        (STATION / "log").open("w+") as log,
        subprocess.Popen(specks_command("guard", "run", file), stderr=log) as station,
    ):
        while "Modbus" not in (STATION / "log").read_text():
            time.sleep(0.02)
        try:
            with closing(SimulatedPlc(ADDRESS)) as plc:
                yield station, plc
        finally:
            station.kill()


def small_frames() -> list[np.ndarray]:
    """A deeppcb scan with defects, and a clean one that the model passes."""
    real, detector = Path(os.environ["REAL"]), specks.Detector.load(RUNS / "deeppcb")
    clean = (
        frame
        for frame in specks.read_frames(real / "deeppcb-clean")
        if not detector(frame, min_confidence=detector.card.stop_threshold)
    )
    return [next(specks.read_frames(real / "deeppcb/images/val")).pixels, next(clean).pixels]


def faults() -> None:
    """Each fault is injected into a request that would otherwise pass."""
    file, (_, clean), rng = station_file("deeppcb", "a"), small_frames(), np.random.default_rng(0)
    frame, records, answered, outcomes = STATION / "a/0.png", STATION / "records", 0, Counter()

    def noisy(pixels: np.ndarray) -> np.ndarray:
        return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)

    spoiled = {
        "wrong size": lambda: clean[: rng.integers(100, 639)],
        "dark": lambda: noisy(clean * rng.uniform(0, 0.04)),
        "saturated": lambda: np.full_like(clean, 255),
        "blurred": lambda: noisy(cv2.GaussianBlur(clean, (0, 0), rng.uniform(5, 12))),
        "no bag": lambda: noisy(np.full(clean.shape, rng.uniform(100, 200))),
    }
    others = "lost camera", "failed grab", "missed deadline", "busy", "locked records"
    for _ in range(25):
        images.save(clean, frame)
        with process(file) as (_, plc):
            assert not plc.status().go
            for kind in [*spoiled, *others] * 2:
                images.save(clean, frame)
                assert plc.ask().go
                plc.write(0, 0)
                with closing(sqlite3.connect(records / "records.sqlite")) as other:
                    if kind in spoiled:
                        images.save(spoiled[kind](), frame)
                    elif kind == "lost camera":
                        frame.parent.rename(STATION / "away")
                    elif kind == "failed grab":
                        frame.write_bytes(frame.read_bytes()[:999])
                    elif kind == "locked records":
                        other.execute("BEGIN IMMEDIATE")
                    elif kind == "missed deadline":  # reading a pipe waits for its writer
                        frame.unlink()
                        os.mkfifo(frame)
                    elif kind == "busy":
                        plc.write(0, 60001)
                    plc.write(0, 60000)
                    status = plc.wait_for("verdict")
                if kind == "lost camera":
                    (STATION / "away").rename(frame.parent)
                elif kind == "missed deadline":
                    pipe = os.open(frame, os.O_RDWR)
                    frame.unlink()
                    os.write(pipe, b"junk"), os.close(pipe)
                outcomes[kind, "WRONG PASS" if status.go else Fault(status.fault).name.lower()] += 1
                answered += 2 + (kind == "busy")
            images.save(clean, frame)
            answered += plc.ask().go
            plc.write(0, 0), plc.write(0, 59999)
            time.sleep(rng.uniform(0, 0.02))
        outcomes["kill and restart", "no verdict"] += 1
    print_markdown(
        ["injected", "answer", "count"], ([*key, count] for key, count in outcomes.items())
    )
    kept = sum(entry.details["request"] != 59999 for entry in Database(records).entries())
    print(f"{answered} answered, {kept} on record")


def memory() -> None:
    file, (dirty, clean) = station_file("deeppcb", "a"), small_frames()
    for index in range(20):
        images.save(clean if index else dirty, STATION / f"a/{index}.bmp")
    rows = []
    with process(file) as (station, plc):
        for count in range(1, 10_001):
            plc.ask()
            if count in (1000, 5000, 10_000):
                pages = int(Path(f"/proc/{station.pid}/statm").read_text().split()[1])
                rows.append([count, round(pages * 4096 / 1e6)])
    print_markdown(["inspections", "resident MB"], rows)


if __name__ == "__main__":
    for job in sys.argv[1:]:
        {f.__name__: f for f in (train, bags, latency, emulator, faults, memory)}[job]()
