"""The guard station on a line's frames: any of `latency`, `shadow` and `emulator`."""

import itertools
import os
import shutil
import sys
import time
from collections import Counter
from contextlib import closing

import numpy as np
import onnx
from common import WORK, median_ms, print_markdown
from verdicts import trained_on_bags

from specks import images
from specks.guard.run import running
from specks.guard.settings import StationSettings
from specks.guard.simulated_plc import SimulatedPlc
from specks.guard.verdicts import Verdict
from specks.simulation.guard import foreign
from specks.sources.camera import CameraSettings
from specks.sources.frame import Frame
from specks.sources.reader import camera_for
from specks.sources.replay import FolderCamera
from specks.threads import map_ahead

MODEL, STATION = WORK / "runs/verdicts-bags/model.onnx", WORK / "station"
os.environ["PYLON_CAMEMU"] = "3"


def unseen(seed: int, objects: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return foreign.scene(objects, np.random.default_rng([99, seed]))


def timed(count: int, longest_pause_s: float, has_shadow: bool) -> list[object]:
    """From the request to the verdict, with the frames in memory. One in ten is a reject."""
    shutil.rmtree(STATION, ignore_errors=True)
    STATION.mkdir(parents=True)
    settings = StationSettings(
        model=shutil.copy(MODEL, STATION),
        store=STATION / "records",
        deadline_ms=10_000,  # A missed deadline would cut the measured time short.
        cameras=[{"source": name} for name in "abc"],
        plc={"listen": "0"},
        page={"listen": "0"},
    )
    pictures = itertools.cycle(
        [Frame(unseen(n, [])[0], "") for n in range(3)] * 9
        + [Frame(unseen(n, [0])[0], "") for n in range(3)]
    )
    FolderCamera.open = FolderCamera.check = lambda *_, **__: None
    FolderCamera.grab = lambda *_: next(pictures)
    times, verdicts = [], Counter()
    with running(settings) as live, closing(SimulatedPlc(live.plc)) as plc:
        if has_shadow:
            other = onnx.load(MODEL)
            other.doc_string = "This gives the same network another fingerprint."
            onnx.save(other, live.station.products[0].shadow_file)
            live.station.products.load(0, as_shadow=True)
        for pause_s in np.random.default_rng(0).uniform(0, longest_pause_s, count):
            time.sleep(pause_s)
            began = time.perf_counter()
            verdicts[plc.ask().verdict] += 1
            times.append(1000 * (time.perf_counter() - began))
        shadowed = sum(bool(entry.shadow) for entry in live.station.recorder.database.entries())
    return [count, shadowed, *np.percentile(times, [50, 99, 100]).round(), verdicts[Verdict.FAULT]]


HEADING = ["inspections", "judged by a shadow", "median, ms", "p99", "slowest", "faults"]


def latency() -> None:
    print_markdown(HEADING, [timed(100, 0, False)])


def shadow(count: int = 200) -> None:
    """The pauses are so short that a request often finds the shadow at work."""
    print_markdown(HEADING, (timed(count, 0.4, has_shadow) for has_shadow in (False, True)))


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


if __name__ == "__main__":
    trained_on_bags()
    for job in sys.argv[1:]:
        {f.__name__: f for f in (latency, shadow, emulator)}[job]()
