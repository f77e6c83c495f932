import csv
import json
import signal
import subprocess
import sys
import time
from functools import partial

import av
import numpy as np
import pytest
from support import command, json_lines, scene, specks, write, write_set, write_video

from specks.datasets.load import load_dataset


def test_help_loads_no_heavy_library():
    script = "import sys, specks.cli; print({'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "train d --out r --minutes 1 --epochs 1",
        "train d --out r --minutes 0",
        "train d --out r --model yolov99",
        "train d --out r --recipe slow",
        "detect m s --labels yolo",
        "detect m s --min-confidence 50",
        "data split d --out o --ratios 80",
        "models --size big",
    ],
)
def test_wrong_usage_exits_with_2(command_here, arguments):
    assert command_here(*arguments.split(), code=2).out == ""


def test_a_missing_extra_gives_the_line_that_installs_it():
    script = "import sys; sys.modules['torch'] = None; from specks.cli import main; main()"
    arguments = [sys.executable, "-c", script, "train", "d", "--out", "r"]
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert result.returncode == 1
    assert 'pip install "specks[train]"' in result.stderr


def test_detect_names_a_damaged_file_and_does_the_others(run, tmp_path):
    write(tmp_path / "in/=1+1.png", scene(1)[0]), write(tmp_path / "in/z/c.png", scene(2)[0])
    write(tmp_path / "in/b.png", b"junk")
    result = specks(
        "detect",
        run.path,
        "=1+1.png",
        "b.png",
        "z",
        "--json",
        "--out=o",
        code=1,
        cwd=tmp_path / "in",
    )
    first, second = json_lines(result)
    assert "b.png" in result.stderr
    assert (first["frame"], first["width"], first["height"]) == (0, 128, 96)
    assert set(second["detections"][0]) == {"label", "confidence", "xyxy"}
    out = tmp_path / "in/o"
    rows = list(csv.DictReader((out / "detections.csv").read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[0]["source"]) == (8, "'=1+1.png")
    assert (out / "detections.jsonl").read_text() == result.stdout
    assert sorted(path.name for path in out.glob("*.jpg")) == ["=1+1.jpg", "c.jpg"]


@pytest.mark.parametrize("label_format", ["yolo", "voc", "coco"])
def test_findings_come_back_as_a_data_set(run, tmp_path, label_format):
    write(tmp_path / "in/a.png", scene(1)[0]), write(tmp_path / "in/b.png", scene(2, count=0)[0])
    options = "--json", "--labels", label_format, "--out", tmp_path / "out"
    lines = json_lines(specks("detect", run.path, tmp_path / "in", *options))
    dataset = load_dataset(tmp_path / "out")
    assert (dataset.problems, [len(sample.xyxy) for sample in dataset.samples]) == ([], [4, 0])
    assert np.allclose(
        dataset.samples[0].xyxy, [d["xyxy"] for d in lines[0]["detections"]], atol=0.01
    )


def test_a_video_is_drawn_for_a_browser_and_gives_frames_to_label(run, tmp_path):
    pictures = [scene(seed, 129, 97)[0] for seed in range(12)]
    video = write_video(tmp_path / "line.mkv", pictures, 10, "ffv1", "gray")
    lines = json_lines(specks("detect", run.path, video, "--json", "--out", tmp_path / "out"))
    assert [(line["frame"], len(line["detections"])) for line in lines] == [
        (n, 4) for n in range(12)
    ]
    with av.open(str(tmp_path / "out/line.mp4")) as drawn:
        stream = drawn.streams.video[0]
        times = [frame.time for frame in drawn.decode(stream)]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
    assert np.diff(times) == pytest.approx([0.1] * 11)
    specks("data", "frames", video, "--count=5", "--out", tmp_path / "picked")
    assert len(list((tmp_path / "picked").iterdir())) == 5


def test_eval_prints_json_and_a_report_that_stands_alone(run, shapes, tmp_path):
    result = specks("eval", run.path, shapes, "--json", "--out", tmp_path)
    assert "test split" in result.stderr
    assert json.loads(result.stdout)["classes"]["disc"]["map50"] > 0.9
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count('src="') == page.count('src="data:') > 3


def test_data_check_reports_problems_and_keeps_names_as_text(tmp_path):
    data = write_set(tmp_path / "data", {"train": 3}, names=("<script>", "[red]$x^$"))
    assert "[red]$x^$" in specks("data", "check", data, "--out", tmp_path / "out").stdout
    assert "<script>" not in (tmp_path / "out/report.html").read_text("utf-8")
    label = write(data / "labels/train/s2.txt", "\n0 0.5")
    (summary,) = json_lines(specks("data", "check", data, "--json", code=1))
    assert (summary["images"], summary["boxes"]) == (3, 8)
    assert [(p["file"], p["line"]) for p in summary["problems"]] == [(str(label), 2)]


def test_simulated_frames_convert_and_split_without_being_changed(tmp_path):
    specks("simulate", "jet", "--images=27", "--out", tmp_path / "jet")
    specks("data", "convert", tmp_path / "jet", "--to=voc", "--out", tmp_path / "voc")
    before = {path: path.read_bytes() for path in (tmp_path / "voc").rglob("*.*")}
    specks(
        "data", "split", tmp_path / "voc", "--hold-out=condition[12]", "--out", tmp_path / "split"
    )
    assert load_dataset(tmp_path / "split").split_sizes() == {"train": 21, "val": 6}
    assert {path: path.read_bytes() for path in (tmp_path / "voc").rglob("*.*")} == before


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_a_stopped_training_resumes(shapes, tmp_path, command_here, how):
    arguments = "train", shapes, "--out", tmp_path / "run", "--epochs=5"
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # background jobs ignore it
    with subprocess.Popen(
        command(*arguments), stderr=subprocess.PIPE, text=True, preexec_fn=listening
    ) as training:
        while not (tmp_path / "run/checkpoint.safetensors").exists() and training.poll() is None:
            time.sleep(0.01)
        training.send_signal(getattr(signal, how))
        said = training.communicate()[1]
    assert how == "SIGKILL" or (training.returncode, "--resume" in said) == (1, True)
    assert command_here(*arguments, "--resume").out.strip() == str(tmp_path / "run/model.onnx")


def test_models_lists_size_and_latency(command_here):
    listing = json.loads(command_here("models", "speck", "yolov8n", "--size=64x128", "--json").out)
    yolo = listing["models"]["yolov8n"]
    assert yolo["gflops"] == pytest.approx(8.1 * 64 * 128 / 640**2, rel=0.02)
    assert yolo["file_mb"] == pytest.approx(4e-6 * yolo["parameters"], rel=0.02)
    assert min(yolo[f"{part}_ms"] for part in ("preprocess", "inference", "postprocess")) > 0
