"""The model at the user's side: it learns from the labels, suggests more, and says where to go."""

import pickle
import random
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec

from specks.detections import Detections
from specks.errors import FileError, SpecksError, install_line
from specks.labelling.catalogue import Catalogue
from specks.labelling.lessons import LEAST_OBJECTS, Lesson, Lessons
from specks.labelling.ranking import Offer, best_region
from specks.labelling.scoring import Score, Scorer
from specks.labelling.store import LabelStore
from specks.progress import log
from specks.runtime.detector import Detector
from specks.sources.frame import Frame
from specks.threads import give_way

LEAST_CONFIDENCE = 0.05
FIRST_STEPS, STEPS = 200, 300
_FIRST_THRESHOLD = 0.3
_MOST_SUGGESTIONS = 5000
_REPEATS = 4  # After so many lessons on the same labels, learning rests.
_SEARCHED_FRAMES, _SEARCHED_PIXELS = 32, 60_000_000
_TRIES = 200


def can_train() -> bool:
    return all(map(find_spec, ("torch", "onnx", "timm")))


class Assistant:
    """Given a `detector`, it suggests from that and learns nothing."""

    def __init__(
        self, store: LabelStore, catalogue: Catalogue, detector: Detector | None = None
    ) -> None:
        self._store, self._catalogue, self.detector = store, catalogue, detector
        self.lessons, self._scorer, self._random = Lessons(store), Scorer(), random.Random(0)
        self._offers: list[Offer] = []
        self._found = lru_cache(8)(self._find)
        self._wake, self._is_closed = threading.Event(), False
        self.model_number, self.is_paused = int(detector is not None), False
        self.is_live = detector is None and can_train()
        self.score: Score | None = None
        self.status = "Suggestions come from the model that you gave." if detector else "Starting."

    @property
    def threshold(self) -> float:
        if self.detector and min(given := self.detector.card.thresholds) < 1:
            return min(given)
        return self.score.threshold if self.score else _FIRST_THRESHOLD

    def _find(self, name: str, detector: Detector) -> Detections:
        return self._detect(name, self._catalogue.read(name), detector)

    def _detect(self, name: str, frame: Frame, detector: Detector) -> Detections:
        if self.is_live and name not in self._catalogue.files:
            frame = replace(frame, bits=None)  # The model learned from PNGs, which state no depth.
        return detector(frame, min_confidence=LEAST_CONFIDENCE)[:_MOST_SUGGESTIONS]

    def suggestions(self, name: str) -> Detections | None:
        return self._found(name, self.detector) if self.detector else None

    def _open_frames(self) -> Iterator[str]:
        """Yields frames that are not done, in random order."""
        files = self._catalogue.order
        picks = self._random.sample(files, min(len(files), 10 * _TRIES))
        for file in picks * max(_TRIES // len(picks), 1):  # A video has many frames to offer.
            with suppress(FileError):
                name = self._catalogue.frame_name(file, self._random.getrandbits(32))
                if self._store.state(name) not in ("done", "good"):
                    yield name

    def _offer(self, name: str, frame: Frame, found: Detections | None) -> Offer | None:
        size = frame.width, frame.height
        finished = self._store.read(name).labels.labelled_regions(*size)
        return best_region(name, size, finished, found, self.threshold)

    def search(self) -> None:
        """Ranks a sample of the open frames by the latest model."""
        offers, pixels = dict[str, Offer | None](), 0
        for name in self._open_frames():
            if len(offers) >= _SEARCHED_FRAMES or pixels > _SEARCHED_PIXELS or self._is_closed:
                break
            if name not in offers and self.detector:
                with suppress(FileError):
                    frame = self._catalogue.read_once(name)
                    pixels += frame.width * frame.height
                    offers[name] = self._offer(
                        name, frame, self._detect(name, frame, self.detector)
                    )
        self._offers = sorted(filter(None, offers.values()), key=lambda offer: offer.doubt)

    def next_offer(self) -> Offer | None:
        """Labels may have changed since the search, so the frame's region is chosen anew."""

        def ranked() -> Iterator[str]:
            while self._offers:
                yield self._offers.pop().frame
            yield from self._open_frames()

        for name in ranked():
            with suppress(FileError):
                frame = self._catalogue.read(name)
                if offer := self._offer(name, frame, self.suggestions(name)):
                    return offer
        return None

    def adopt(self, model: bytes, lesson: Lesson) -> None:
        detector = Detector.of(model, "the live model", threads=1)
        self.detector, self.score = detector, self._scorer.score(detector, lesson)
        self.model_number += 1

    def wake(self) -> None:
        """Says that the labels have changed."""
        self._wake.set()

    def _learn(self, process: subprocess.Popen, lesson: Lesson, steps: int) -> None:
        assert process.stdin and process.stdout
        self.status = f"Learning from {lesson.objects:,} objects."
        pickle.dump((lesson.class_names, lesson.training, steps), process.stdin)
        process.stdin.flush()
        if isinstance(answer := pickle.load(process.stdout), str):
            raise SpecksError(answer)
        self.adopt(answer, lesson)

    def _keep_learning(self, process: subprocess.Popen) -> None:
        repeats = 0
        while not self._is_closed:
            repeats = 0 if self._wake.is_set() else repeats + 1
            self._wake.clear()
            try:
                if self.is_paused:
                    self.status = "Learning rests while the final model trains."
                elif (lesson := self.lessons.next()).objects < LEAST_OBJECTS:
                    missing = LEAST_OBJECTS - lesson.objects
                    self.status = f"Draw {missing} more objects, and suggestions will start."
                elif repeats >= _REPEATS:
                    self.status = f"Learned from {lesson.objects:,} objects."
                else:
                    self._learn(process, lesson, STEPS if self.detector else FIRST_STEPS)
                    if self.model_number > 1:  # The first model is too rough to be worth it.
                        self.search()
                    continue
            except SpecksError as error:
                self.status = f"Nothing is learned: {error}"
            self._wake.wait()

    def _run(self, process: subprocess.Popen | None) -> None:
        give_way()
        try:
            self._keep_learning(process) if process else self.search()
        except Exception:
            if not self._is_closed:
                self.status = "Learning has failed, and the terminal says why. Labelling goes on."
                log.exception("learning has failed")

    @contextmanager
    def running(self) -> Iterator[None]:
        process = None
        if self.is_live:
            command = sys.executable, "-P", "-m", "specks.labelling.learning"
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        elif not self.detector:
            self.status = f"Suggestions need specks[train]; {install_line('train')}"
        thread = threading.Thread(target=self._run, args=(process,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_closed = True
            self.wake()
            if process:
                process.kill()
            thread.join()
            if process:
                with suppress(OSError):
                    process.communicate()
