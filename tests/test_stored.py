"""Files of every released format version still open. Add a folder; never change one."""

import shutil
from pathlib import Path

import cv2
import pytest
from support import scene, write_set

import specks
from specks.jet.monitor.good import GoodState
from specks.line.records.database import Database
from specks.settings import read_settings

STORED = Path(__file__).with_name("stored")
VERSIONS = sorted(STORED.iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_model_detects(stored, shapes):
    assert specks.evaluate(stored / "run", shapes).overall["map50"] > 0.95


def test_weights_fine_tune(stored, shapes, tmp_path):
    run = specks.train(shapes, tmp_path / "run", epochs=1, start_from=stored / "run")
    assert specks.evaluate(run, shapes).overall["map50"] > 0.9


def test_a_checkpoint_resumes(stored, tmp_path):
    data = write_set(tmp_path / "data", {"train": 40, "val": 8, "test": 8})
    run = specks.train(data, stored / "unfinished", recipe="fast", resume=True, device="cpu")
    assert specks.evaluate(run, data).overall["map50"] > 0.95


def test_records_are_whole(tmp_path):
    database = Database(shutil.copytree(STORED / "1/records", tmp_path / "records"))
    (entry,) = database.entries()
    assert (entry.outcome, len(entry.details["findings"])) == ("reject", 4)
    assert [review.is_real for review in entry.reviews.values()] == [True] * 4
    assert database.frames(entry.id)[0].exists()


def test_a_jets_good_state_is_whole():
    good = read_settings(STORED / "2/good.toml", GoodState)
    assert (good.size, len(good.bands), good.spacing_px.value) == ((136, 1020), 4, 90)


def test_a_models_parts_are_whole():
    detector = specks.Detector.load(STORED / "3/run")
    scratched = cv2.line(scene(1, count=0)[0], (40, 30), (70, 50), 0, 3)
    assert "patch_memory" in detector.parts and detector.card.false_stops.frames == 20
    assert set(detector.inspect(scratched).findings.labels) == {"unknown"}
