"""The jet watcher: any of `conditions`, `shapes`, `speed` and `live`.

`live` needs pypylon, Playwright and Chromium.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from common import HERE, WORK, measure, median_ms, print_markdown, specks_command

import specks
from specks import images
from specks.jet.settings import WatchSettings
from specks.jet.vision.parallel import ParallelReader
from specks.jet.watcher import Watcher
from specks.simulation.jet.dataset import simulate
from specks.simulation.jet.scene import CONDITIONS, Rig, scene
from specks.sources.frame import Frame

FOLDER = WORK / "jet"
_PORT = 18020


def conditions() -> None:
    if not (FOLDER / "data").exists():
        simulate(FOLDER / "data")
    run = specks.train(FOLDER / "data", FOLDER / "run", epochs=30, overwrite=True)
    scores = specks.evaluate(run, FOLDER / "data").summary()
    print(f"conditions 8 and 9: mAP50 {scores['map50']:.3f}, mAP50-95 {scores['map50_95']:.3f}")


def shapes(count: int = 300) -> None:
    """Each jet is the first frame that a watcher sees. The tests use other seeds."""
    drawn = runpy.run_path(str(HERE.parent / "tests/jet/drawn.py"))
    errors, wrong = defaultdict[str, list[float]](list), 0
    for seed in range(1000, 1000 + count):
        pixels, truth = drawn["any_jet"](seed)
        record = Watcher(WatchSettings(frequency_hz=1))(Frame(pixels, "drawn")).record
        if (record["status"], record["direction"]) != ("ok", truth.direction):
            wrong += 1
            print(f"seed {seed}: {record['status']}, {record['direction']}", file=sys.stderr)
            continue
        free = [d["volume_px"] for d in record["drops"] if d["label"] != "stick-together"]
        errors["volume, %"] += [100 * (v / drawn["sphere"](truth.diameter) - 1) for v in free if v]
        errors["velocity, %"].append(100 * (record["spacing_px"] / truth.spacing - 1))
        errors["break-off, px"].append(record["breakoff_px"] - truth.breakoff)
        errors["angle, °"].append(record["angle_deg"] - truth.angle)
        errors["jet width, %"].append(100 * (record["jet_width_px"] / truth.jet_width - 1))
    rows = (
        [name, len(values), *np.percentile(np.abs(values), [50, 99, 100]).round(2)]
        for name, values in errors.items()
    )
    print_markdown(["error", "n", "median", "p99", "worst"], rows)
    print(f"{wrong} of {count} had a wrong status or direction")


def _frames() -> list[np.ndarray]:
    rng = np.random.default_rng(11)
    rig = Rig.random(rng, "down")
    return [scene(*setting, rig, rng)[0] for setting in CONDITIONS for _ in range(5)]


def _recording(name: str, frames: list[np.ndarray], count: int) -> Path:
    if not (folder := FOLDER / name).exists():
        suffix = Path(name).suffix
        for index in range(count):
            if index < len(frames):
                images.save(frames[index], folder / f"{index}{suffix}")
            else:
                os.link(folder / f"{index % len(frames)}{suffix}", folder / f"{index}{suffix}")
    return folder


def speed() -> None:
    frames, watcher = _frames(), Watcher()
    in_memory = [Frame(pixels, "simulated") for pixels in frames]
    each_ms = median_ms(lambda: list(map(watcher, in_memory)), 1) / len(frames)
    with closing(ParallelReader()) as readers:
        list(watcher.watch(in_memory * 8, readers))
        began = time.perf_counter()
        count = sum(1 for _ in watcher.watch(in_memory * 30, readers))
        rate = count / (time.perf_counter() - began)
    print(f"in memory: {1000 / each_ms:.0f} frames/s in one process, and {rate:.0f} on all cores")
    sensor = [cv2.copyMakeBorder(f, 0, 60, 652, 652, cv2.BORDER_REPLICATE) for f in frames[::5]]
    rows = []
    for name, pixels, count in (
        ("one.png", frames, 1),
        ("136x1020.png", frames, 3000),
        ("136x1020.bmp", frames, 3000),
        ("1440x1080.bmp", sensor, 300),
    ):
        folder = _recording(name, pixels, count)
        seconds, megabytes = measure(specks_command("jet", "watch", folder, "--json"))
        rows.append([name, count, f"{seconds:.1f}", round(count / seconds), round(megabytes)])
    print_markdown(["files", "frames", "seconds", "frames/s", "MB"], rows)


def live(seconds: float = 30) -> None:
    from playwright.sync_api import sync_playwright

    served = json.dumps(str(_recording("served.png", frames := _frames(), len(frames))))
    (settings := FOLDER / "live.toml").write_text(
        "store = 'records'\n[camera]\nexposure_us = 100\nsensor_region = [0, 0, 136, 1020]\n"
        f"[camera.features]\nTestImageSelector = 'Off'\nImageFileMode = 'On'\n"
        f"ImageFilename = {served}\nAcquisitionFrameRateEnable = true\nAcquisitionFrameRate = 68\n"
    )
    options = "--settings", settings, "--page", _PORT, "--plc", 0, "--json"
    command = specks_command("jet", "watch", "basler:0815-0000", *options)
    variables = os.environ | {"PYLON_CAMEMU": "1"}
    with sync_playwright() as playwright, (FOLDER / "live.jsonl").open("w+") as lines:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with subprocess.Popen(command, stdout=lines, env=variables) as watcher:
            try:
                time.sleep(3)
                page.goto(f"http://127.0.0.1:{_PORT}/")
                page.wait_for_timeout(1000 * seconds)
                shown = page.locator("#frames").text_content()
            finally:
                watcher.terminate()
        lines.seek(0)
        last = json.loads(lines.readlines()[-1])
    rate = last["frame"] / last["time_s"]
    print(f"{last['frame']} frames at {rate:.1f}/s, {last['dropped']} dropped; the page: {shown}")


if __name__ == "__main__":
    for job in sys.argv[1:]:
        globals()[job]()
