import socket
import subprocess
import sys

import cv2
import numpy as np
import pytest
from backbones import write_backbone
from support import interrupt, json_lines, scene, write
from support import specks as run_specks

import specks
from specks import boxes
from specks.datasets.load import load_dataset
from specks.files import fingerprint
from specks.studies.quantize import quantize

QUICK = {"patch_memory.views": 20, "patch_memory.patches": 48, "patch_memory.capacity": 200}
QUICK |= {"second_look.most_steps": 20, "batch": 12}


def clean(seed):
    return scene(seed, count=0)[0]


def scratched(seed):
    return cv2.line(clean(seed), (40, 30), (70, 50), 0, 3)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    root = tmp_path_factory.mktemp("given")
    for seed in range(40):
        write(root / "good" / f"{seed}.png", clean(1000 + seed))
    folders = {"good": root / "good", "good_weights": write_backbone(root / "backbone")}
    return folders | {"recipe_options": QUICK, "device": "cpu"}


@pytest.fixture(scope="module")
def both(shapes, given, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", None)
        return specks.train(shapes, tmp_path_factory.mktemp("both"), epochs=25, **given)


def test_one_file_finds_known_and_unknown_objects_and_passes_good_frames(both):
    detector = specks.Detector.load(both.model)
    assert detector.class_names == ("disc", "square", "unknown")
    assert sum(detector.inspect(clean(seed)).stop for seed in range(2000, 2040)) <= 6
    for seed in range(3000, 3005):
        pixels, xyxy, _ = scene(seed)
        findings = detector.inspect(pixels).findings
        assert "unknown" not in findings.labels
        assert (boxes.iou(findings.xyxy[:, None], xyxy).max(0) > 0.5).all()
        assert set(detector.inspect(scratched(seed)).findings.labels) == {"unknown"}


def test_the_frames_that_set_the_threshold_took_no_part_in_training(both, given):
    card = specks.Detector.load(both).card
    prints = {fingerprint(path) for path in given["good"].iterdir()}
    assert len(prints & {*card.tuned_on}) == len(prints - {*card.trained_on}) == 20
    assert (card.false_stops.frames, card.false_stops.budget) == (20, 0.01)
    assert "These 20 support a rate of 16%, and at least 381" in both.report.read_text("utf-8")


def test_detect_says_what_a_station_would(both, tmp_path):
    frames = clean(1001), scratched(1), np.zeros_like(clean(1)), clean(1)[:50]
    for number, pixels in enumerate(frames):
        write(tmp_path / f"{number}.png", pixels)
    good, bad, dark, small = json_lines(
        run_specks("detect", both.path, tmp_path, "--json", "--stops")
    )
    assert (good["stop"], good["detections"], good["fault"]) == (False, [], None)
    assert bad["stop"] and bad["score"] == bad["detections"][0]["confidence"] > good["score"]
    assert dark["stop"] and "darker" in dark["fault"]
    assert small["stop"] and "128×50" in small["fault"]


def test_the_model_runs_without_pytorch(both, tmp_path):
    program = "import sys, specks; sys.modules['torch'] = sys.modules['onnx'] = None\n"
    program += "print(*specks.Detector.load(sys.argv[1])(sys.argv[2]).labels)"
    arguments = both.model, write(tmp_path / "a.png", scratched(1))
    assert b"unknown" in subprocess.check_output([sys.executable, "-c", program, *arguments])


def test_a_region_is_inspected_by_itself(both):
    detector = specks.Detector.load(both)
    assert len(detector.inspect(scratched(1), region=(30, 20, 80, 60)).findings)
    assert not len(detector.inspect(scratched(1), region=(104, 0, 128, 96)).findings)


def test_fine_tuning_and_quantizing_keep_finding_the_unknown(both, shapes, tmp_path):
    tuned = specks.train(shapes, tmp_path, epochs=3, start_from=both, recipe_options=QUICK)
    file = quantize(tuned, load_dataset(shapes)).after.file
    for detector in (specks.Detector.load(tuned), specks.Detector.of(file, "")):
        assert detector.card.patch_memory and "unknown" in detector(scratched(1)).labels


def test_good_frames_alone_fine_tune_a_model_and_it_keeps_its_classes(run, shapes, given, tmp_path):
    options = QUICK | {"patch_memory.time_share": 0, "rehearsal.inversion_steps": 10}
    tuned = specks.train(
        None, tmp_path, epochs=2, start_from=run, **given | {"recipe_options": options}
    )
    assert specks.Detector.load(tuned).class_names == ("disc", "square", "unknown")
    assert specks.evaluate(tuned, shapes).overall["map50"] > 0.9


def test_a_run_on_good_frames_alone_resumes_exactly(shapes, given, tmp_path, monkeypatch):
    unbroken = specks.train(out=tmp_path / "a", epochs=2, **given)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, 3)
        specks.train(out=tmp_path / "b", epochs=2, **given)
    with pytest.raises(specks.SpecksError, match="began with false_stops"):
        specks.train(out=tmp_path / "b", resume=True, false_stops=0.1, **given)
    resumed = specks.train(out=tmp_path / "b", resume=True, good=given["good"], device="cpu")
    assert resumed.model.read_bytes() == unbroken.model.read_bytes()
    assert list(specks.evaluate(resumed, shapes).by_class) == ["unknown"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--good", "missing"], "missing"),
        (["--good", "few"], "few: gives 2 good frames"),
        (
            ["DATA", "--good", "DATA/images/val"],
            "is given as a good frame, but has labelled objects",
        ),
        (["DATA", "--false-stops", "1"], "such as 0.01 for 1%"),
        (
            ["--good", "GOOD", "--good-weights", "few"],
            "few: is not a folder that holds config.json",
        ),
        (["--good", "GOOD", "--recipe", "mey"], "needs labelled objects"),
        ([], "give DATA, --good, or both"),
    ],
)
def test_bad_input_is_named(shapes, given, tmp_path, monkeypatch, command_here, arguments, words):
    for seed in range(2):
        write(tmp_path / "few" / f"{seed}.png", clean(seed))
    arguments = [
        own.replace("DATA", str(shapes)).replace("GOOD", str(given["good"])) for own in arguments
    ]
    monkeypatch.chdir(tmp_path)
    assert words in command_here("train", *arguments, "--out", "run", code=(1, 2)).err
    assert not (tmp_path / "run").exists()


def test_good_frames_alone_are_enough_to_count_false_stops(both, tmp_path, command_here):
    for number, pixels in enumerate([clean(1001) + 1, scratched(1), np.zeros_like(clean(1))]):
        write(tmp_path / "clean" / f"{number}.png", pixels)
    said = command_here("eval", both.path, "--clean", tmp_path / "clean", "--out", tmp_path / "out")
    assert "2 of 3 good frames stop" in said.out
    assert "darker than in training" in (tmp_path / "out/report.html").read_text("utf-8")
