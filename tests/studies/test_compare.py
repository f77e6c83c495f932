import csv
import statistics
from pathlib import Path

import pytest
from support import write

import specks
from specks import SpecksError
from specks.studies.compare import compare
from specks.studies.study import read_study
from specks.training.planning import choose_architecture

STUDY = """
epochs = 8
seeds = [0, 1]
recipe_options = { batch = 8 }
[[models]]
model = "speck"
[[models]]
name = "=theirs"
results = "theirs.json"
"""


def test_a_study_tabulates_and_resumes(shapes, tmp_path):
    write(tmp_path / "theirs.json", "[]")
    study, out = read_study(write(tmp_path / "s.toml", STUDY), data=shapes), tmp_path / "out"
    scores = [run["map50"] for run in compare(study, out).runs["speck"]]
    ours, theirs = csv.DictReader((out / "table.csv").read_text("utf-8-sig").splitlines())
    assert float(ours["map50"]) == pytest.approx(statistics.mean(scores))
    assert float(ours["map50_sd"]) == pytest.approx(statistics.stdev(scores))
    assert (theirs["model"], theirs["map50:disc"], theirs["gflops"]) == ("'=theirs", "0.0", "")

    kept, lost = sorted(out.glob("runs/*/model.onnx"))
    written = kept.stat().st_mtime_ns
    lost.rename(lost.with_name("elsewhere"))
    assert [run["map50"] for run in compare(study, out).runs["speck"]] == scores
    assert kept.stat().st_mtime_ns == written


def test_a_wrong_row_is_refused_before_any_training(tmp_path):
    file = write(tmp_path / "s.toml", "[[models]]\nmodel = 'mey'\noptions = { neck = 'fpn' }")
    with pytest.raises(SpecksError, match=r"s\.toml: .*neck"):
        read_study(file, data=tmp_path)


@pytest.mark.parametrize("file", sorted(Path(__file__).parents[2].glob("studies/*.toml")), ids=str)
def test_the_shipped_studies_name_distinct_models(file, tmp_path):
    study = read_study(file, data=tmp_path)
    built = {choose_architecture(study.request(entry, 0))[1] for entry in study.models}
    assert len(built) == len(study.models) > 1


def test_a_failed_training_stops_no_other_and_rows_are_float_unless_asked(
    shapes, tmp_path, monkeypatch
):
    def train(*arguments, **options):
        if options["seed"] == 1:
            raise SpecksError("the loss is not a number")
        return specks.train(*arguments, **options)

    monkeypatch.setattr("specks.studies.compare.train", train)
    monkeypatch.setattr(
        "specks.training.export.exporter.ModelExporter._loses_little", lambda *_: True
    )
    text = (
        "epochs = 1\nseeds = [0, 1]\nmodels = [{model = 'speck'}, {model = 'speck', int8 = true}]"
    )
    table = compare(read_study(write(tmp_path / "s.toml", text), data=shapes), tmp_path / "out")
    in_int8 = {name: [run["int8"] for run in runs] for name, runs in table.runs.items()}
    assert in_int8 == {"speck": [0], "speck int8": [1]}
    assert list(table.failures) == ["speck, seed 1", "speck int8, seed 1"]
    assert "the loss is not a number" in (tmp_path / "out/report.html").read_text("utf-8")


def test_another_release_trains_anew(shapes, tmp_path, monkeypatch):
    text = "epochs = 1\nmodels = [{model = 'speck'}]"
    study = read_study(write(tmp_path / "s.toml", text), data=shapes)
    for version in ("1.0", "1.1", "1.1"):
        monkeypatch.setattr("specks.studies.compare.__version__", version)
        compare(study, tmp_path / "out")
    assert len(list(tmp_path.glob("out/runs/*/model.onnx"))) == 2
