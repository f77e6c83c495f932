import numpy as np
import pytest
from support import NAMES, eventually, found, scene, write

from specks import boxes
from specks.labelling import assistant
from specks.labelling.catalogue import Catalogue
from specks.labelling.lessons import Lessons
from specks.labelling.ranking import best_region
from specks.labelling.records import FrameLabels
from specks.labelling.scoring import Scorer
from specks.labelling.store import LabelStore


@pytest.fixture
def labeller(tmp_path):
    """Yields a store, its catalogue, and a function that gives a frame its true labels."""
    for seed in range(30):
        write(tmp_path / "in" / f"{seed}.png", scene(seed)[0])
    with LabelStore.opened(tmp_path / "data") as store:
        catalogue = Catalogue([str(tmp_path / "in")], store)
        store.add_classes(NAMES)

        def label(seed, state="done", finished=()):
            name, (_, xyxy, class_id) = f"in/{seed}.png", scene(seed)
            shapes = [
                {"label": NAMES[c], "points": box.reshape(2, 2).tolist()}
                for box, c in zip(xyxy, class_id, strict=True)
            ]
            labels = FrameLabels(state=state, shapes=shapes, finished=finished)
            store.save(name, labels, store.read(name).revision, lambda: catalogue.image_file(name))

        yield store, catalogue, label


def test_no_held_out_region_was_ever_trained_on(labeller):
    store, _, label = labeller
    lessons, taught, rng = Lessons(store), {}, np.random.default_rng(0)
    for _ in range(80):
        x, y = rng.integers(60, size=2).tolist()
        state = rng.choice(["done", "partly done"])
        label(int(rng.integers(30)), str(state), [(x, y, x + 64, y + 36)][: rng.integers(2)])
        lesson = lessons.next()
        for sample in lesson.training if lesson.objects >= 10 else ():
            taught.setdefault(sample.name, []).extend(sample.finished)
        for sample in lesson.held_out:
            before = np.array(taught.get(sample.name, [])).reshape(-1, 1, 4)
            assert not boxes.intersection(before, sample.finished).any()
    held = sum(sample.is_object.sum() for sample in lesson.held_out)
    assert 0.05 < held / (held + lesson.objects) < 0.35


def test_the_trend_compares_two_models_on_the_same_regions(labeller, detector):
    store, _, label = labeller
    for seed in range(30):
        label(seed)
    lesson = Lessons(store).next()
    lesson = lesson._replace(training=lesson.training[:12], held_out=lesson.training[12:])
    blind = type(detector)(detector.card, lambda tiles: detector.network(tiles * 0))
    scorer = Scorer()
    assert scorer.score(blind, lesson._replace(training=lesson.training[:3])).more_helps is None
    score = scorer.score(detector, lesson._replace(training=lesson.training[:6]))
    assert (score.map50 > 0.95, score.earlier_map50 < 0.1, score.more_helps) == (True, True, True)
    assert scorer.score(detector, lesson).more_helps is False
    assert scorer.score(detector, lesson._replace(held_out=lesson.held_out[:1])) is None


def test_the_most_doubtful_region_is_offered_unless_it_is_finished():
    findings = found(
        [[100, 100, 110, 110], [1500, 700, 1510, 710], [800, 100, 810, 110]],
        [0.95, 0.31, 0.15],
        [0, 0, 0],
    )
    size, finished = (2000, 1000), np.empty((0, 4))
    for wanted in findings.xyxy[[1, 2]]:
        region = np.array(best_region("a", size, finished, findings, 0.3).region)
        assert boxes.intersection(region, wanted) == 100
        finished = np.r_[finished, region[None]]
    assert best_region("a", size, np.array([[0.0, 0, *size]]), findings, 0.3) is None


def test_suggestions_follow_ten_drawn_objects_and_never_become_labels(labeller, monkeypatch):
    monkeypatch.setattr(assistant, "FIRST_STEPS", 100)
    store, catalogue, label = labeller
    for seed in range(3):
        label(seed, "partly done")
    before, helper = store.all(), assistant.Assistant(store, catalogue)
    with helper.running():
        eventually(lambda: helper.model_number or "fail" in helper.status, 900)
        suggested = helper.suggestions("in/20.png")
    assert boxes.iou(suggested.xyxy[:8, None], scene(20)[1]).max(0).min() > 0.5
    assert store.all() == before
