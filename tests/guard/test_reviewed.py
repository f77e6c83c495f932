import csv
from dataclasses import asdict

import pytest
from guard.records import entry, finding, stored
from support import STORED, specks, write

from specks import SpecksError
from specks.datasets.load import load_dataset
from specks.guard.entries import MISSED
from specks.guard.findings import Sighting
from specks.guard.reviewed import export_reviewed
from specks.line.records.database import Database, Review

REAL, FALSE = Review(True), Review(False)
TWO = [finding("disc"), finding("square", x=40)]
APART = [finding("disc"), finding("square", camera=1)]
SEEN_TWICE = [finding(also=(Sighting(1, "disc", [50, 10, 58, 20]),))]
SHADOW = {"model": "b", "verdict": "reject", "cause": "", "findings": [asdict(finding())]}
# Each case gives the labels of each camera's frame, or None for a frame that is left out.
CASES = {
    "a pass": (entry(), [], []),
    "not reviewed": (entry(TWO), None, None),
    "half reviewed as real": (entry(TWO, reviews={0: REAL}), None, None),
    "half reviewed as false": (entry(TWO, reviews={1: FALSE}), None, None),
    "real and false": (entry(TWO, reviews={0: FALSE, 1: REAL}), ["square"], None),
    "a false stop": (entry(TWO, reviews={0: FALSE, 1: FALSE}), [], []),
    "one frame reviewed": (entry(APART, reviews={0: REAL}), ["disc"], None),
    "one frame false": (entry(APART, reviews={0: REAL, 1: FALSE}), ["disc"], []),
    "seen twice": (entry(SEEN_TWICE, reviews={0: Review(True, "SQUARE")}), ["square"], ["square"]),
    "unnamed": (entry([finding("unknown")], reviews={0: REAL}), None, None),
    "named": (entry([finding("unknown")], reviews={0: Review(True, "no: é")}), ["no: é"], None),
    "a false unknown": (entry([finding("unknown")], reviews={0: FALSE}), [], []),
    "a fault": (entry(fault=("dark", 5)), None, None),
    "a fault's other frame": (entry(TWO[:1], ("dark", 5), reviews={0: FALSE}), [], None),
    "a wrong pass": (entry(reviews={MISSED: REAL}), None, None),
    "one more object": (entry(TWO[:1], reviews={0: REAL, MISSED: REAL}), None, None),
    "the shadow objects": (entry(shadow=SHADOW), None, None),
    "the shadow is right": (entry(shadow=SHADOW, reviews={0: REAL}), ["disc"], None),
    "the shadow is wrong": (entry(shadow=SHADOW, reviews={0: FALSE}), [], []),
    "another product": (entry(product=4), None, None),
}


def test_a_frame_is_exported_only_if_all_that_it_shows_is_known(tmp_path):
    database = stored(tmp_path / "store", [case[0] for case in CASES.values()], has_frames=True)
    summary = export_reviewed(database, ("disc", "square"), tmp_path / "set").summary
    dataset = load_dataset(tmp_path / "set")
    labels = {
        tuple(map(int, each.image.stem.split("-")[-2:])): [
            dataset.class_names[i] for i in each.class_id
        ]
        for each in dataset.samples
    }
    assert not dataset.problems
    for number, (name, (_, *wanted)) in enumerate(CASES.items(), 1):
        assert [labels.get((number, camera)) for camera in (1, 2)] == wanted, name
    boxes = {each.image.stem[-4:]: each.xyxy.round().tolist() for each in dataset.samples}
    assert (boxes["-5-1"], boxes["-9-2"]) == ([[40, 10, 48, 20]], [[50, 10, 58, 20]])
    assert summary == (
        "17 frames: 7 labelled, 6 of false stops and 4 of passes. Left out: 5 with findings that wait "
        "for a review; 1 with a real object whose class nobody has named; 3 of parts with a missed object."
    )


def test_frames_that_are_gone_are_counted(tmp_path):
    database = stored(tmp_path / "store", [entry(TWO[:1], reviews={0: REAL})] * 3, has_frames=True)
    database.frames(1)[0].unlink()
    database.execute("DELETE FROM frames WHERE entry = 2")
    summary = export_reviewed(database, (), tmp_path / "set").summary
    assert summary.endswith("Left out: 2 reviewed, but no longer in the store.")
    database.frames(3)[0].unlink()
    with pytest.raises(SpecksError, match=r"no frames to train on.* 3 reviewed, but no longer"):
        export_reviewed(database, (), tmp_path / "none")


def test_the_command_exports_one_models_products_with_their_part_ids(tmp_path):
    parts = [entry(product=product, part_id=f"={product}") for product in (1, 2, None)]
    stored(tmp_path / "store", parts, has_frames=True)
    products = "".join(
        f"[[products]]\nnumber = {n}\nmodel = '{STORED / str(n) / 'run'}'\n" for n in (1, 2)
    )
    file = write(tmp_path / "s.toml", f"store = 'store'\n[[cameras]]\nsource = 'a'\n{products}")
    arguments = "guard", "export", file, "--out", tmp_path / "set"
    assert "different models" in specks(*arguments, code=2).stderr
    assert "2 frames" in specks(*arguments, "--product", 2).stdout
    with (tmp_path / "set/frames.csv").open(encoding="utf-8-sig") as table:
        assert [row["part_id"] for row in csv.DictReader(table)] == ["'=2"] * 2


def test_exporting_from_the_wrong_folder_makes_no_store_there(tmp_path):
    with pytest.raises(SpecksError, match="typo: holds no records"):
        export_reviewed(Database(tmp_path / "typo"), ("a",), tmp_path / "out")
    assert not any(tmp_path.iterdir())
