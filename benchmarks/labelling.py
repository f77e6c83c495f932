"""The labelling page's figures.

    python benchmarks/labelling.py user DATA     a scripted user, against training on all labels
    python benchmarks/labelling.py first DATA    seconds from the tenth object to suggestions
    python benchmarks/labelling.py page          a 25 MP frame and 100,000 files, in Chromium

DATA is a labelled set with a val split.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import print_markdown, specks_command

import specks
from specks import boxes, images
from specks.datasets.dataset import Dataset, Sample
from specks.datasets.load import load_dataset
from specks.datasets.regions import holds
from specks.detections import Detections
from specks.evaluation.matching import UNMATCHED, greedy
from specks.labelling.assistant import FIRST_STEPS, STEPS, Assistant
from specks.labelling.catalogue import Catalogue
from specks.labelling.lessons import LEAST_OBJECTS
from specks.labelling.records import FrameLabels, LabelledShape
from specks.labelling.store import LabelStore

_UNTIL_SHOWN = "while (!view.hasPicture) await frame();"
GOOD_ENOUGH_IOU = 0.6
SAME_OBJECT_IOU = 0.35  # The page hides a suggestion that overlaps a label this much.


@contextmanager
def raw_frames(dataset: Dataset) -> Iterator[tuple[LabelStore, Catalogue, dict[str, Sample]]]:
    """Offers the training images without their labels. Yields the truth by each frame's name."""
    with tempfile.TemporaryDirectory() as work:
        (frames := Path(work, "frames")).mkdir()
        truth = {}
        for number, sample in enumerate(dataset.split("train", None)):
            truth[name := f"frames/{number}{sample.image.suffix}"] = sample
            Path(work, name).symlink_to(sample.image)
        with LabelStore.opened(Path(work, "data")) as store:
            store.add_classes(dataset.class_names)
            yield store, Catalogue([str(frames)], store), truth


def corrected(
    true: Sample, names: tuple[str, ...], region: np.ndarray, found: Detections | None
) -> tuple[list[LabelledShape], int]:
    """Returns a region's labels, and the actions that they took.

    Drawing a shape, deleting a suggestion and accepting all the rest are one action each.
    """
    every = FrameLabels.of_sample(true, names).shapes
    rows = np.flatnonzero(holds(region[None], true.xyxy))
    drawn = [every[row] for row in rows]
    if found is None:
        return drawn, len(drawn)
    found = found[holds(region[None], found.xyxy)]
    label = greedy(found.xyxy, true.xyxy, found.class_id, true.class_id)
    shapes, taken = [], set()
    for record, row in zip(found.to_records(), label.tolist(), strict=True):
        if (
            row != UNMATCHED
            and boxes.iou(np.array(record["xyxy"]), true.xyxy[row]) >= GOOD_ENOUGH_IOU
        ):
            points = record.get("outline") or np.reshape(record["xyxy"], (2, 2)).tolist()
            shapes.append(LabelledShape(label=record["label"], points=points, suggested=True))
            taken.add(row)
    missed = [every[row] for row in rows if row not in taken]
    # The user takes the cheapest way: accept all and delete, click the good ones, or draw.
    accepting = min(1 + len(found) - len(shapes), len(shapes))
    return shapes + missed, accepting + len(missed)


def scripted_user(dataset: Dataset, options: argparse.Namespace) -> None:
    from specks.labelling.learning import LiveTrainer

    with raw_frames(dataset) as (store, catalogue, truth):
        by_hand = sum(len(sample.xyxy) + 1 for sample in truth.values())
        assistant, trainer = Assistant(store, catalogue), LiveTrainer()
        actions = steps = regions = 0
        while offer := assistant.next_offer():
            true, region = truth[offer.frame], np.array(offer.region, float)
            labels, revision = store.read(offer.frame)
            if found := assistant.suggestions(offer.frame):
                overlap = boxes.iou(found.xyxy[:, None], labels.xyxy).max(1, initial=0)
                found = found[
                    (found.confidence >= assistant.threshold) & (overlap < SAME_OBJECT_IOU)
                ]
            elif not assistant.detector and len(true.xyxy) > 2 * LEAST_OBJECTS:
                # The first region is drawn round the ten objects nearest to the middle.
                away = abs(boxes.centres(true.xyxy) - boxes.centres(region)).max(1)
                reach = np.sort(away)[LEAST_OBJECTS]
                region = np.tile(boxes.centres(region), 2) + reach * np.array([-1, -1, 1, 1])
                region = boxes.clip(region, true.width, true.height)
            done = labels.labelled_regions(true.width, true.height)
            is_open = ~holds(done, true.xyxy)
            shapes = tuple(own for own, kept in zip(true.shapes, is_open, strict=False) if kept)
            rest = replace(
                true, xyxy=true.xyxy[is_open], class_id=true.class_id[is_open], shapes=shapes
            )
            found = found and found[~holds(done, found.xyxy)]
            new, cost = corrected(rest, dataset.class_names, region, found or None)
            if actions + cost + 1 > options.share * by_hand:  # Finishing leads to the next region.
                break
            actions, regions, shapes = actions + cost + 1, regions + 1, labels.shapes + new
            is_whole = boxes.area(region) == true.width * true.height
            state = ("done" if shapes else "good") if is_whole else "partly done"
            labels = FrameLabels(
                state=state, shapes=shapes, finished=[*labels.finished, region.tolist()]
            )
            store.save(offer.frame, labels, revision, lambda: catalogue.image_file(offer.frame))
            steps += (cost + 1) * options.steps_per_action
            due = STEPS if assistant.detector else FIRST_STEPS
            while steps >= due and (lesson := assistant.lessons.next()).objects >= LEAST_OBJECTS:
                assistant.adopt(trainer.learn(lesson.class_names, lesson.training, due), lesson)
                steps, due = steps - due, STEPS
                if steps < due:
                    assistant.search()
                    print(f"{actions} actions, {regions} regions: {assistant.score}", flush=True)

        rows, all_objects = [], by_hand - len(truth)
        every = replace(dataset, samples=[replace(own, split=None) for own in truth.values()])
        for name, data, cost in (
            ("scripted", load_dataset(store.folder), actions),
            ("all", every, by_hand),
        ):
            objects = sum(int(sample.is_object.sum()) for sample in data.samples)
            budget = {"minutes": options.minutes}
            if options.epochs:  # Both then take about as many steps.
                budget = {"epochs": round(options.epochs * all_objects / objects)}
            run = specks.train(data, store.folder.with_name(name), device="cpu", **budget)
            score = specks.evaluate(run, dataset.path, split="val").overall["map50"]
            rows.append([name, cost, objects, f"{score:.3f}"])
            print(*rows[-1], flush=True)
        print_markdown(["labels", "actions", "objects", "mAP50"], rows)


def first_suggestions(dataset: Dataset) -> None:
    with raw_frames(dataset) as (store, catalogue, truth):
        assistant, missing = Assistant(store, catalogue), LEAST_OBJECTS
        with assistant.running():
            time.sleep(15)  # Drawing ten objects takes longer, and PyTorch loads meanwhile.
            for name, sample in truth.items():
                shapes = FrameLabels.of_sample(sample, dataset.class_names).shapes
                away = abs(boxes.centres(sample.xyxy) - (sample.width / 2, sample.height / 2)).max(
                    1
                )
                drawn = [shapes[row] for row in away.argsort()[:missing]]
                if drawn:
                    labels = FrameLabels(state="partly done", shapes=drawn)
                    store.save(name, labels, "", lambda name=name: catalogue.image_file(name))
                missing -= len(drawn)
            began = time.monotonic()
            assistant.wake()
            while not assistant.model_number:
                time.sleep(0.05)
            assistant.suggestions(name)
            seconds, hits, count, objects = time.monotonic() - began, 0, 0, 0
            for name, sample in list(truth.items())[-5:]:
                found = assistant.suggestions(name)
                found = found[found.confidence >= assistant.threshold]
                hits += (
                    greedy(found.xyxy, sample.xyxy, found.class_id * 0, sample.class_id * 0) >= 0
                ).sum()
                count, objects = count + len(found), objects + len(sample.xyxy)
    print(
        f"{seconds:.1f} s. In five other frames, {hits} of {count} lie on one of {objects} objects."
    )


@contextmanager
def in_chromium(*arguments: object) -> Iterator[tuple]:
    """Yields the page once it shows a frame, and the seconds since the command began."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, began = browser.new_page(viewport={"width": 1920, "height": 1080}), time.monotonic()
        command = specks_command("label", *arguments, "--page", 0)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                page.goto(process.stderr.readline().split()[-1])
                page.evaluate(_in_page(_UNTIL_SHOWN))
                yield page, time.monotonic() - began
            finally:
                process.terminate()


def _in_page(code: str) -> str:
    """Returns a script that gives the milliseconds until what `code` did has been painted."""
    return f"""async () => {{
        const {{ view, editor }} = await import("/label.js");
        const frame = () => new Promise((wake) => requestAnimationFrame(() => setTimeout(wake)));
        const began = performance.now();
        {code}
        await frame();
        return performance.now() - began;
    }}"""


def page_times() -> None:
    with tempfile.TemporaryDirectory() as work:
        rng, large, many = np.random.default_rng(0), Path(work, "large"), Path(work, "many")
        pixels = rng.normal(90, 8, (4096, 6144, 3)).astype(np.uint8)
        centres = rng.uniform(30, (6100, 4060), (3000, 2)).round()
        for centre in centres.astype(int).tolist():
            cv2.circle(pixels, centre, 14, (220, 200, 180), -1)
        ring = 14 * np.c_[np.cos(turn := np.linspace(0, 6, 16)), np.sin(turn)].round(2)
        kinds = {"boxes": np.array([[-14, -14], [14, 14]]), "outlines": ring}
        for name in "a", *kinds:
            images.save(pixels[:64, :64] if name == "a" else pixels, large / f"{name}.jpg")
        with LabelStore.opened(Path(work, "data")) as store:
            catalogue = Catalogue([str(large)], store)
            store.add_classes(["disc"])
            for kind, points in kinds.items():
                shapes = [{"label": "disc", "points": (points + own).tolist()} for own in centres]
                name, labels = f"large/{kind}.jpg", FrameLabels(state="done", shapes=shapes)
                store.save(name, labels, "", lambda name=name: catalogue.image_file(name))
        rows = []
        with in_chromium(large, "--out", store.folder) as (page, _):
            page.get_by_text("Learning from").wait_for()
            time.sleep(10)
            for kind in kinds:
                opening = f"await editor.open('large/{kind}.jpg'); {_UNTIL_SHOWN}"
                rows.append([f"opening 25 MP with 3,000 {kind}", page.evaluate(_in_page(opening))])
                edits = []
                for _ in range(9):
                    time.sleep(1)
                    edits.append(
                        page.evaluate(
                            _in_page("editor.edit({ shapes: editor.labels.shapes.slice(1) });")
                        )
                    )
                rows.append(["an edit there, median of 9", statistics.median(edits)])
        for number in range(100_000):
            if number % 1000 == 0:
                images.save(pixels[:64, :64], first := many / f"frame{number}.jpg")
            else:
                os.link(first, many / f"frame{number}.jpg")
        with in_chromium(many, "--out", Path(work, "more")) as (_, seconds):
            rows.append(["from the command to the first of 100,000 frames", 1000 * seconds])
        print_markdown(["what", "ms"], ([what, round(ms)] for what, ms in rows))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("figure", choices=["user", "first", "page"])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--share", type=float, default=0.1, help="of the actions of drawing all")
    parser.add_argument("--steps-per-action", type=int, default=30, help="of live learning")
    parser.add_argument("--minutes", type=float, default=3, help="for each final training")
    parser.add_argument("--epochs", type=int, help="on all labels, in place of minutes")
    options = parser.parse_args()
    if options.figure == "page":
        return page_times()
    dataset = load_dataset(options.data).require_sound()
    return (
        scripted_user(dataset, options) if options.figure == "user" else first_suggestions(dataset)
    )


if __name__ == "__main__":
    main()
