from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NAMES, found, sample, scene, write

from specks.datasets.dataset import Sample
from specks.evaluation.stops import Stops
from specks.runtime.card import Preparation, SecondLookSettings
from specks.runtime.second_look import SecondLook, crops_around
from specks.runtime.session import Session
from specks.sources.frame import Frame
from specks.sources.reader import read_image
from specks.training import storage
from specks.training.stages.candidates import collect_candidates
from specks.training.stages.second_look import chance_of_gain, train_second_look
from specks.training.stages.settings import SecondLookRecipe

QUICK = SecondLookRecipe(width=8, batch=32, painted=3, least_objects=5, held_out_every=2)
SETTINGS = SecondLookSettings(classes=NAMES)


def with_rivets(seed, objects):
    """The product has rivets, which are shapes with a dark dot. The detector finds them too."""
    pixels, xyxy, class_id = scene(seed)
    for x, y in (xyxy[objects:, :2] + xyxy[objects:, 2:]).astype(int) // 2:
        cv2.circle(pixels, (int(x), int(y)), 2, 130, -1)
    return pixels, xyxy[:objects], class_id[:objects]


def plain(seed, objects):
    return scene(seed, count=objects)


def saved(folder, seeds, objects, make=with_rivets):
    samples = []
    for seed in seeds:
        pixels, xyxy, class_id = make(seed, objects)
        path = write(folder / f"{make.__name__}{seed}.png", pixels)
        samples.append(Sample(path, path.name, *pixels.shape[::-1], xyxy, class_id))
    return samples


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("frames")


@pytest.fixture(scope="module")
def spec(run):
    return storage.load_weights(run)[0].plan.spec


@pytest.fixture(scope="module")
def train(detector, spec, folder):
    def trained(samples, make=with_rivets, steps=120, recipe=QUICK, **options):
        validation = saved(folder, range(100, 110), 3, make)
        return train_second_look(
            detector, spec, samples, validation, recipe, steps=steps, **options
        )

    return trained


@pytest.fixture(scope="module")
def training(folder):
    return saved(folder, range(12), 4) + saved(folder, range(20, 40), 0)


@pytest.fixture(scope="module")
def trained(train, training):
    return train(training)


def missed_where_no_good_frame_stops(detector, trained, folder):
    samples = saved(folder, range(200, 210), 4) + saved(folder, range(210, 220), 0)
    frames = [read_image(own.image) for own in samples]
    findings = [detector(frame, min_confidence=0.05) for frame in frames]
    if trained:
        look = SecondLook(trained.settings, Session(trained.graph, "look"), detector.card)
        findings = list(map(look.rescore, frames, findings, strict=True))
    stops = Stops.of(samples, findings)
    return np.mean(stops.objects <= stops.surest_strays[stops.is_clean].max())


def test_good_frames_teach_it_the_products_own_features(detector, trained, folder):
    assert missed_where_no_good_frame_stops(detector, None, folder) > 0.3
    assert missed_where_no_good_frame_stops(detector, trained, folder) <= 0.05


def test_a_number_of_steps_repeats(train, training, trained):
    assert train(training).graph == trained.graph


def test_fine_tuning_without_the_good_frames_keeps_what_they_taught(
    detector, train, trained, folder
):
    tuned = train(saved(folder, range(50, 52), 1, plain), earlier=trained, steps=60)
    assert tuned.settings.classes == NAMES
    assert missed_where_no_good_frame_stops(detector, tuned, folder) <= 0.05


def test_it_is_left_out_where_it_cannot_help(train, folder):
    samples = saved(folder, range(12), 4, plain) + saved(folder, range(20, 25), 0, plain)
    assert train(samples, plain, steps=20) is None
    assert train(samples[12:], plain) is None


def test_a_rare_class_is_left_to_the_detector(train, training):
    rare = [replace(own, class_id=own.class_id * (n == 0)) for n, own in enumerate(training)]
    unchecked = QUICK.model_copy(update={"least_certainty": 0})
    assert train(rare, steps=1, recipe=unchecked).settings.classes == NAMES[:1]


def test_the_search_keeps_the_surest_false_alarms_within_its_capacity(detector, training):
    def collected(capacity):
        recipe = QUICK.model_copy(update={"capacity": capacity})
        rng = np.random.default_rng(0)
        return collect_candidates(detector, training, SETTINGS, recipe, rng, np.inf)

    few, every = collected(20), collected(1000)
    assert max(len(own.crops) for own in few.objects + few.false_alarms) <= 20
    kept, possible = (np.sort(own.false_alarms[-1].weight) for own in (few, every))
    assert len(possible) >= 80
    assert kept[-15:].tolist() == possible[-15:].tolist()


def judging(detector, log_odds, seen=None, settings=SETTINGS):
    def network(crops):
        if seen is not None:
            seen.append(len(crops))
        return [np.resize(np.float32(log_odds), len(crops))]

    return SecondLook(settings, network, detector.card)


BLANK = Frame(np.zeros((90, 120), np.uint8), "blank")


@given(st.integers(0, 3000), st.floats(width=32))
def test_any_crowd_costs_the_same_and_loses_no_candidate(detector, count, log_odds):
    confidence, seen = np.linspace(0.99, 0.05, count), []
    xyxy = np.arange(count)[:, None] / 50 + [0, 0, 8, 8]
    before = found(xyxy, confidence, np.zeros(count))
    after = judging(detector, log_odds, seen).rescore(BLANK, before)
    assert sum(seen) <= min(SETTINGS.most_crops, 4 * count)
    assert (np.diff(after.confidence) <= 0).all()
    after = after[after.xyxy[:, 0].argsort()]
    assert (after.confidence <= confidence).all()
    unseen = slice(0 if np.isnan(log_odds) else SETTINGS.most_crops, None)
    assert after.confidence[unseen].tolist() == confidence[unseen].tolist()


def test_only_the_classes_that_it_learned_are_rescored(detector):
    before = found([[0, 0, 9, 9], [20, 20, 29, 29]], [0.8, 0.6], [0, 1])
    look = judging(detector, 0, settings=SecondLookSettings(classes=NAMES[:1]))
    after = look.rescore(BLANK, before)
    assert after.class_id.tolist() == [1, 0]
    assert after.confidence == pytest.approx([0.6, 0.4])


@pytest.mark.parametrize("size", [6, 24, 50, 200, 1500])
@pytest.mark.parametrize(("channels", "white"), [(1, 255), (3, 255), (1, 4095), (3, 65535)])
def test_a_crop_is_centred_and_scaled_to_its_box(detector, size, channels, white):
    how = Preparation(channels=channels, intensity_range=(0, white))
    card = detector.card.model_copy(update={"preparation": how})
    pixels = np.zeros((1700, 1600), np.uint16)
    pixels[100 : 100 + size, 40 : 40 + size] = 1023
    xyxy = np.array([[40.0, 100, 40 + size, 100 + size]])
    (crop,) = crops_around(Frame(pixels, "box"), xyxy, card, SETTINGS, bits=10)
    assert crop.shape == (48, 48, channels)
    assert crop.max() == pytest.approx(1)
    moments = cv2.moments(crop[..., 0].copy())
    window = max(SETTINGS.context * size, SETTINGS.least_window_px)
    assert moments["m00"] ** 0.5 == pytest.approx(48 * size / window, abs=0.7)
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert centre == pytest.approx((23.5, 23.5), abs=0.7)


def test_a_box_may_span_a_long_narrow_frame(detector):
    frame = Frame(np.full((8, 70_000), 51, np.uint8), "strip")
    crops = crops_around(frame, np.array([[0.0, 0, 70_000, 8]]), detector.card, SETTINGS)
    assert crops == pytest.approx(0.2)


def test_a_gain_is_sure_only_if_it_rests_on_several_frames():
    samples = [sample([0, 0, 10, 10])] * 30

    def findings(strays):
        boxes = [[0, 0, 10, 10], [50, 50, 60, 60]]
        return [found(boxes, [0.5, 0.9 if n < strays else 0.1], [0, 0]) for n in range(30)]

    assert chance_of_gain(samples, findings(8), findings(0)) > 0.99
    # One frame of 30 is in 1 - (29/30)^30 of the resamples.
    assert chance_of_gain(samples, findings(1), findings(0)) == pytest.approx(0.64, abs=0.1)
    assert chance_of_gain(samples, findings(0), findings(0)) == 0
    assert chance_of_gain(samples, findings(0), findings(8)) == 0
