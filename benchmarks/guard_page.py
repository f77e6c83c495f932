"""The guard's page: `history`, `browsing` and `learning`.

`browsing` uses the model that `verdicts.py bags` leaves. `learning` needs the sets in $REAL.
"""

import itertools
import json
import multiprocessing
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

import httpx
import numpy as np
from common import WORK, print_markdown

import specks
from specks import boxes, images
from specks.datasets.dataset import Sample
from specks.datasets.load import load_dataset
from specks.evaluation.evaluate import unlabelled_samples
from specks.evaluation.stops import surest_on
from specks.guard.entries import MISSED
from specks.guard.findings import Finding
from specks.guard.history import CameraPlacement, Details
from specks.guard.reviewed import export_reviewed
from specks.guard.run import RunningStation, running
from specks.guard.settings import StationSettings
from specks.guard.simulated_plc import SimulatedPlc
from specks.line.records.database import Database, Review
from specks.simulation.guard import foreign
from specks.sources.frame import Frame
from specks.sources.replay import FolderCamera

FOLDER = WORK / "page"
ENTRIES, SPAN_S = 2_000_000, 30 * 86400
EPOCHS, TUNING_EPOCHS = 3, 20
SMALL_MODEL = Path(__file__).parents[1] / "tests/stored/2/run"


def large_store() -> Path:
    """Makes a month of entries with part ids. One in 100 is a reject, and half are reviewed."""
    shutil.rmtree(store := FOLDER / "records", ignore_errors=True)
    cameras = [CameraPlacement(name, None, None, None) for name in "abc"]
    passed, rejected = (
        json.dumps(Details(1, None, 0, "", 200, 60, 0.5, cameras, findings).to_json())
        for findings in ([], [Finding(0, "filing", 0.9, [40, 40, 60, 60])])
    )
    statement = """
        WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT ?1)
        INSERT INTO entries (time, outcome, alarm, model, details, part_id, reviews)
        SELECT ?2 - ?3 * (1 - 1.0 * n / ?1), iif(n % 100, 'pass', 'reject'), 0, hex(zeroblob(32)),
            iif(n % 100, ?4, ?5), printf('LOT-%010d', n * 7919 % ?1),
            iif(n % 200, NULL, '{"0": {"is_real": false}}')
        FROM numbers"""
    Database(store).execute(statement, ENTRIES, time.time(), SPAN_S, passed, rejected)
    return store


@contextmanager
def station(
    model: Path, store: Path, cameras: list[Path], **more: object
) -> Iterator[tuple[RunningStation, SimulatedPlc]]:
    links = {"plc": {"listen": "127.0.0.1:0"}, "page": {"listen": "127.0.0.1:0"}}
    listed = [{"source": str(camera)} for camera in cameras]
    settings = StationSettings(model=model, store=store, cameras=listed, **links, **more)
    with running(settings) as live, closing(SimulatedPlc(live.plc, 60)) as plc:
        yield live, plc


def client(page: str) -> httpx.Client:
    return httpx.Client(base_url=f"{page}api/", trust_env=False, timeout=None)


def history() -> None:
    """Times the page's requests among 2,000,000 entries, from the request to the whole answer."""
    store, now, rows = large_store(), time.time(), []
    images.save(np.zeros((96, 128), np.uint8), FOLDER / "frames/0.png")
    asked = {
        "newest parts": "history",
        "stops, far back": "history?show=stops&before=100000",
        "a date": f"history?until={now - SPAN_S / 2}",
        "disagreements, of which there are none": "history?show=disagreements",
        "a part id": "history?part=LOT-0001234567",
        "the start of every part id": "history?part=lot",
        "an absent part id": "history?part=none",
        "counts of 24 hours": "counts",
        "report of 8 hours": f"report.json?start={now - 8 * 3600}",
    }
    with station(SMALL_MODEL, store, [FOLDER / "frames"]) as (live, _), client(live.page) as web:
        for name, path in asked.items():
            times = [web.get(path).raise_for_status().elapsed.total_seconds() for _ in range(9)]
            rows.append([name, *(1000 * np.percentile(times, [50, 100])).round()])
    print_markdown(["request", "median, ms", "slowest"], rows)


def _browse(page: str, opened: Synchronized) -> None:
    """Polls as a page does, and opens another stored reject with its pictures every second."""
    with client(page) as web:
        for turn in itertools.count():
            for _ in range(4):
                web.get("state").raise_for_status()
                time.sleep(0.25)
            web.get(f"history?part=LOT-{turn:07}").raise_for_status()
            stops = web.get("history?show=stops").json()["entries"]
            for entry_id in "latest", stops[turn % 20]["id"]:
                part = web.get(f"inspections/{entry_id}").json()
                for name in ("view", "findings/0") if part.get("layout") else ():
                    web.get(f"inspections/{part['id']}/{name}.jpg")
            opened.value += 1


def _download(page: str, received: Synchronized) -> None:
    with client(page) as web:
        for path in itertools.cycle(
            ["reviewed.zip", f"inspections.csv?start={time.time() - 86400}"]
        ):
            with web.stream("GET", path) as response:
                for chunk in response.raise_for_status().iter_raw():
                    received.value += len(chunk)


def browsing(count: int = 100, cycle_s: float = 1.5) -> None:
    """Times three 3840×2748 frames from the request to the verdict. One part in ten is a reject."""

    def part(objects: list[int]) -> list[Frame]:
        scenes = (foreign.scene(objects, np.random.default_rng([99, n])) for n in range(3))
        return [Frame(scene[0], "") for scene in scenes]

    frames, rows = itertools.cycle(part([]) * 9 + part([foreign.FILING])), []
    FolderCamera.open = FolderCamera.check = lambda *_, **__: None
    FolderCamera.grab = lambda *_: next(frames)
    context = multiprocessing.get_context("spawn")
    opened, received = context.Value("q"), context.Value("q")
    model, cameras = WORK / "runs/verdicts-bags", [FOLDER / name for name in "abc"]
    with station(model, large_store(), cameras, deadline_ms=10_000) as (live, plc):
        jobs = (_browse, opened), (_download, received)
        users = [context.Process(target=job, args=(live.page, n), daemon=True) for job, n in jobs]
        for name, started in ("nobody", []), ("browsing and downloading", users):
            for user in started:
                user.start()
            while started and not (opened.value and received.value):
                assert all(user.is_alive() for user in users)
                time.sleep(0.1)
            answers = []
            for _ in range(count):
                began = time.perf_counter()
                answers.append(plc.ask())
                time.sleep(max(began + cycle_s - time.perf_counter(), 0))
            times = np.percentile([each.milliseconds for each in answers], [50, 99, 100])
            rows.append([name, *times.round(), sum(bool(each.fault) for each in answers)])
        assert all(user.is_alive() for user in users)
        for user in users:
            user.terminate()
    print_markdown(["on the page", "median, ms", "p99", "slowest", "faults"], rows)
    print(f"{opened.value} stops were opened, and {received.value / 1e6:,.0f} MB downloaded")


def _reviews(sample: Sample, names: tuple[str, ...], findings: list[dict]) -> dict[int, Review]:
    """Stands in for an operator, by the labels. Only an object's surest finding is real."""
    reviews, marked = {}, set()
    for index, finding in enumerate(findings):
        overlap = boxes.iou(sample.xyxy, np.array(finding["xyxy"]))
        if overlap.max(initial=0) < 0.1 or (row := int(overlap.argmax())) in marked:
            reviews[index] = Review(False)
        else:
            reviews[index] = Review(True, names[sample.class_id[row]])
            marked.add(row)
    return reviews | ({MISSED: Review(True)} if len(marked) < len(sample.xyxy) else {})


def _scores(run: Path, clean: Path, samples: list[Sample], classes: int) -> Iterator[list[str]]:
    """Gives the clean frames that stop, and the share of each class's objects that is found.

    The second row's threshold is chosen afterwards, so that two models compare at equal stops.
    """
    detector = specks.Detector.load(run)
    scores = np.array([detector.inspect(frame).score for frame in specks.read_frames(clean)])
    found = [
        surest_on(each.xyxy, detector.inspect(each.image).candidates, 0.1)[0] for each in samples
    ]
    surest, class_id = np.concatenate(found), np.concatenate([each.class_id for each in samples])
    for threshold in detector.card.stop_threshold, np.sort(scores)[-6] + 1e-4:
        recalls = ((surest[class_id == index] >= threshold).mean() for index in range(classes))
        stopped = f"{(scores >= threshold).sum()} of {len(scores)}"
        yield [run.name, f"{threshold:.2f}", stopped, *map("{:.0%}".format, recalls)]


def learning() -> None:
    """Runs one round on deeppcb. The line shows 150 good scans and 50 with defects.

    The scores come from 100 other good scans, and from 225 others with defects.
    """
    real, first, second = Path(os.environ["REAL"]), FOLDER / "first", FOLDER / "second"
    dataset = load_dataset(real / "deeppcb")
    names, val = dataset.class_names, dataset.split("val")
    faulty, scored = val[::10], [each for row, each in enumerate(val) if row % 10][::2]
    specks.train(
        replace(dataset, samples=dataset.split("train")), first, epochs=EPOCHS, resume=True
    )

    shutil.rmtree(line := FOLDER / "line", ignore_errors=True)
    (line / "frames").mkdir(parents=True)
    parts = faulty + unlabelled_samples(real / "deeppcb-good", 150)
    for number, part in enumerate(parts):
        shutil.copy(part.image, line / f"frames/{number}.jpg")
    with station(first, line / "records", [line / "frames"], deadline_ms=60_000) as (live, plc):
        database = live.station.recorder.database
        for entry_id, part in enumerate(parts, 1):
            plc.ask()
            findings = database.entry(entry_id).details["findings"]
            for index, review in _reviews(part, names, findings).items():
                database.review(entry_id, index, review)
    print(export_reviewed(database, names, line / "reviewed").summary)

    specks.train(line / "reviewed", second, start_from=first, epochs=TUNING_EPOCHS, overwrite=True)
    clean = real / "deeppcb-clean"
    rows = (row for run in (first, second) for row in _scores(run, clean, scored, len(names)))
    print_markdown(["model", "threshold", "clean scans stopped", *names], rows)


if __name__ == "__main__":
    for job in sys.argv[1:]:
        {f.__name__: f for f in (history, browsing, learning)}[job]()
