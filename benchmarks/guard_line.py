"""The guard station as its PLC sees it: any of `faults`, `swaps`, `changeover` and `memory`.

They use the deeppcb model that training.py leaves, and the folder named in $REAL.
"""

import itertools
import os
import shutil
import sqlite3
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import onnx
import tomli_w
from common import WORK, print_markdown
from simulated_plcs import LINKS, plc_memory, station_process

import specks
from specks import images
from specks.guard.handshake import GuardStatus
from specks.guard.simulated_plc import SimulatedPlc
from specks.guard.verdicts import Fault, Verdict
from specks.line.records.database import Database

MODEL, STATION = WORK / "runs/deeppcb/model.onnx", WORK / "station"
FRAME, RECORDS = STATION / "a/0.png", STATION / "records"
USUAL, LENIENT, UNKNOWN = 1, 2, 3  # These are products. The lenient one passes a defect.
SPOILED = {
    "wrong size": lambda clean, rng: clean[: rng.integers(100, 639)],
    "dark": lambda clean, rng: noisy(clean * rng.uniform(0, 0.04), rng),
    "saturated": lambda clean, rng: np.full_like(clean, 255),
    "blurred": lambda clean, rng: noisy(cv2.GaussianBlur(clean, (0, 0), rng.uniform(5, 12)), rng),
    "no bag": lambda clean, rng: noisy(np.full(clean.shape, rng.uniform(100, 200)), rng),
}
BREAKDOWNS = "lost camera", "failed grab", "missed deadline", "locked records"
SLIPS = "busy", "unknown product", "unreadable id", "id after the request"
CHANGEOVERS = "changeover with the request", "changeover after the request"


def noisy(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def station_file(link: str = "Modbus server", **changes: object) -> Path:
    shutil.rmtree(STATION, ignore_errors=True)
    FRAME.parent.mkdir(parents=True)
    shutil.copy(MODEL, STATION)
    products = [
        {"number": USUAL, "model": MODEL.name},
        {"number": LENIENT, "model": MODEL.name, "threshold": 0.999999},
    ]
    station = {"store": "records", "cameras": [{"source": "a"}], "products": products}
    station["page"] = {"listen": "0"}
    (STATION / "station.toml").write_text(tomli_w.dumps(station | LINKS[link] | changes))
    return STATION / "station.toml"


def dirty_and_clean() -> list[np.ndarray]:
    """A deeppcb scan that the model rejects, and a clean one that it passes."""
    real, detector = Path(os.environ["REAL"]), specks.Detector.load(MODEL)
    return [
        next(
            frame.pixels
            for frame in specks.read_frames(real / folder)
            if not (seen := detector.inspect(frame)).fault and bool(seen.findings) == is_dirty
        )
        for folder, is_dirty in (("deeppcb/images/val", True), ("deeppcb-clean", False))
    ]


def delivered(plc: SimulatedPlc, *commands: object) -> GuardStatus:
    """Sends these, and returns a status from after even a polling station has read them."""
    plc.send(*commands)
    for _ in range(2):
        heartbeat = plc.status().heartbeat
        while (status := plc.status()).heartbeat == heartbeat:
            time.sleep(0.005)
    return status


@contextmanager
def broken(kind: str) -> Iterator[None]:
    with closing(sqlite3.connect(RECORDS / "records.sqlite")) as other:
        if kind == "lost camera":
            FRAME.parent.rename(STATION / "away")
        elif kind == "failed grab":
            FRAME.write_bytes(FRAME.read_bytes()[:999])
        elif kind == "locked records":
            other.execute("BEGIN IMMEDIATE")
        elif kind == "missed deadline":  # Reading a pipe waits for its writer.
            FRAME.unlink()
            os.mkfifo(FRAME)
        yield
    if kind == "lost camera":
        (STATION / "away").rename(FRAME.parent)
    elif kind == "missed deadline":
        pipe = os.open(FRAME, os.O_RDWR)
        FRAME.unlink()
        os.write(pipe, b"junk"), os.close(pipe)


def ask_wrongly(plc: SimulatedPlc, kind: str, rng: np.random.Generator) -> GuardStatus:
    if kind == "busy":
        delivered(plc, 60001, USUAL)
    elif kind == "id after the request":
        delivered(plc, 60000, USUAL, "A")
    elif kind == "changeover after the request":
        plc.send(60000, LENIENT)
        time.sleep(rng.uniform(0, 0.05))  # The verdict may or may not be there by then.
    last = (
        60000,
        UNKNOWN if kind == "unknown product" else USUAL,
        "A\0B" * (kind == "unreadable id"),
    )
    if kind == "missed deadline":  # The heartbeat stands still.
        plc.send(*last)
    else:
        delivered(plc, *last)
    return plc.wait_for("verdict")


def faults_over(link: str, dirty: np.ndarray, clean: np.ndarray) -> None:
    """Each fault is injected into a request that has just passed without it."""
    file, rng, outcomes, answered = station_file(link), np.random.default_rng(0), Counter(), 0
    kinds = itertools.cycle([*SPOILED, *BREAKDOWNS, *SLIPS, *CHANGEOVERS])
    with plc_memory(link, STATION):
        for _ in range(10):
            with station_process(file, link) as (_, plc):
                outcomes["kill and restart", "WRONG PASS" if plc.status().go else "no pass"] += 1
                for kind in itertools.islice(kinds, 50):
                    pixels, product = (dirty, LENIENT) if kind in CHANGEOVERS else (clean, USUAL)
                    images.save(pixels, FRAME)
                    while not (control := plc.ask(product)).go:  # The machine may be busy.
                        assert control.fault == Fault.DEADLINE, control
                        outcomes["nothing", "deadline"] += 1
                        answered += 1
                    delivered(plc, 0, product)
                    if kind in SPOILED:
                        images.save(SPOILED[kind](clean, rng), FRAME)
                    with broken(kind):
                        status = ask_wrongly(plc, kind, rng)
                    word = Fault(status.fault) if status.fault else Verdict(status.verdict)
                    answer = "go withdrawn" if word is Verdict.PASS else word.name.lower()
                    outcomes[kind, "WRONG PASS" if status.go else answer] += 1
                    answered += 2 + (kind == "busy")
                images.save(clean, FRAME)
                answered += bool(plc.ask(USUAL).verdict)
                delivered(plc, 0, USUAL)
                plc.send(59999, USUAL)
                time.sleep(rng.uniform(0, 0.1))
    print_markdown([link, "answer", "count"], ([*key, outcomes[key]] for key in sorted(outcomes)))
    kept = sum(entry.details["request"] != 59999 for entry in Database(RECORDS).entries())
    print(f"{answered} answered, {kept} on record\n")


def faults() -> None:
    """$LINK picks one kind of link."""
    frames = dirty_and_clean()
    for link in [os.environ["LINK"]] if "LINK" in os.environ else LINKS:
        faults_over(link, *frames)


def swaps(count: int = 100) -> None:
    """Different models are copied over the model file, while the PLC asks ten times a second."""
    file, model, (dirty, clean) = station_file(), onnx.load(MODEL), dirty_and_clean()
    for index in range(10):
        images.save(clean if index else dirty, STATION / f"a/{index}.png")

    def swap() -> None:
        for number in range(count):
            model.doc_string, seen = str(number), len(models)
            onnx.save(model, STATION / MODEL.name)
            while len(models) == seen:
                time.sleep(0.05)

    models, times, verdicts = set(), [], Counter()
    swapping = threading.Thread(target=swap, daemon=True)
    with station_process(file) as (_, plc):
        database = Database(RECORDS)
        while not times or swapping.is_alive():
            began = time.perf_counter()
            verdicts[plc.ask(USUAL).verdict] += 1
            times.append(1000 * (time.perf_counter() - began))
            time.sleep(0.1)
            models.add(database.entry(len(times)).model)
            if len(times) == 1:
                swapping.start()
    kept = sum(1 for _ in database.entries())
    print_markdown(
        ["swaps", "requests", "on record", "faults", "median, ms", "p99", "slowest"],
        [[len(models) - 1, len(times), kept, verdicts[Verdict.FAULT], *percentiles(times)]],
    )


def percentiles(times_ms: list[float]) -> np.ndarray:
    return np.percentile(times_ms, [50, 99, 100]).round()


def changeover() -> None:
    """From the PLC's write until `ready` with the echo, with three emulated cameras to set."""
    os.environ["PYLON_CAMEMU"], names, rows = "3", "abc", []
    cameras = [{"source": f"basler:0815-000{n}", "name": name} for n, name in enumerate(names)]
    products = [
        {"number": n, "model": MODEL.name, "cameras": {k: {"exposure_us": 900 * n} for k in names}}
        for n in (1, 2)
    ]
    for link in LINKS:
        file, times = station_file(link, cameras=cameras, products=products), []
        with plc_memory(link, STATION), station_process(file, link) as (_, plc):
            for product in (1, 2) * 50:
                began = time.perf_counter()
                plc.send(0, product)
                while plc.wait_for("ready").product != product:
                    time.sleep(0.004)
                times.append(1000 * (time.perf_counter() - began))
        rows.append([link, *percentiles(times)])
    print_markdown(["link", "median, ms", "p99", "slowest"], rows)


def memory() -> None:
    file, (dirty, clean) = station_file(), dirty_and_clean()
    for index in range(20):
        images.save(clean if index else dirty, STATION / f"a/{index}.bmp")
    rows = []
    with station_process(file) as (station, plc):
        for count in range(1, 10_001):
            plc.ask(USUAL)
            if count in (1000, 5000, 10_000):
                pages = int(Path(f"/proc/{station.pid}/statm").read_text().split()[1])
                rows.append([count, round(pages * 4096 / 1e6)])
    print_markdown(["inspections", "resident MB"], rows)


if __name__ == "__main__":
    for job in sys.argv[1:]:
        {f.__name__: f for f in (faults, swaps, changeover, memory)}[job]()
