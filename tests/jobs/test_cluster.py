"""A real Dask scheduler and its workers, each a process on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from screens import MODEL, emulsion, rows, screened
from support import command, eventually, free_port, specks, write, write_video

from specks import SpecksError, measure
from specks.jobs import cluster
from specks.studies.compare import compare
from specks.studies.study import read_study

LOOPBACK = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's file, and the processes: two workers in a folder of their own, then it."""
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    with ExitStack() as stack:

        def start(role, *options):
            arguments = [sys.executable, "-m", "dask", role, *LOOPBACK, f"--scheduler-file={file}"]
            process = subprocess.Popen(
                [*arguments, *options], cwd=folder, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process), stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port=0")
        workers = [start("worker", "--nthreads=1", "--no-nanny") for _ in range(2)]
        eventually(lambda: file.exists() and file.stat().st_size, 60)
        probe = cluster.Cluster(str(file))
        probe._client.wait_for_workers(2, 60)
        probe.close()
        yield file, [*workers, scheduler]


def test_a_screen_that_loses_a_worker_gives_the_local_tables(dask, tmp_path, monkeypatch):
    (file, workers), rng = dask, np.random.default_rng(0)
    monkeypatch.chdir(tmp_path)
    pictures = [emulsion(rng.choice([*"sd."], 12), seed=seed) for seed in range(100)]
    for number, pixels in enumerate(pictures[:90]):
        write(tmp_path / f"in/c{number % 3}/{number}.png", pixels)
    write_video(tmp_path / "in/c2/film.mkv", pictures[90:], 10, "ffv1", "gray")
    write(tmp_path / "in/c1/bad.png", b"junk")
    address = json.loads(file.read_text())["address"]
    partial = tmp_path / "far/.droplets.csv.partial"
    arguments = "crystals", "screen", MODEL, "in", "--out=far", "--scheduler", address
    with subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True) as job:
        eventually(lambda: partial.exists() and partial.read_bytes().count(b"\n") > 12 * 10, 60)
        workers[0].kill()
        assert partial.read_bytes().count(b"\n") < 12 * 90, "the worker must die midway"
        assert "Traceback" not in job.communicate(timeout=120)[1]
    local = screened("in", tmp_path / "near")
    assert (job.returncode, len(local["droplets"]), len(local["problems"])) == (1, 1200, 1)
    assert {name: rows(tmp_path / f"far/{name}.csv") for name in local} == local


def test_measure_gives_the_local_files(dask, shapes, tmp_path):
    for name, scheduler in (("far", str(dask[0])), ("near", None)):
        measure(MODEL, shapes / "images/val", out=tmp_path / name, scheduler=scheduler)
    files = [*(tmp_path / "far").glob("*.csv"), *(tmp_path / "far").glob("outlines/*")]
    assert len(files) == 4 + 8
    for far in files:
        near = tmp_path / "near" / far.relative_to(tmp_path / "far")
        assert far.read_bytes() == near.read_bytes()


def test_detect_prints_the_same_lines(dask, shapes):
    arguments = "detect", MODEL, "images/val", "--json"
    far = specks(*arguments, "--scheduler", dask[0], cwd=shapes)
    assert (far.stdout, far.stdout.count("\n")) == (specks(*arguments, cwd=shapes).stdout, 8)


def test_a_study_trains_on_the_workers(dask, shapes, tmp_path):
    text = "epochs = 1\nseeds = [0, 1]\n[[models]]\nmodel = 'speck'"
    study = read_study(write(tmp_path / "s.toml", text), data=shapes)
    table = compare(study, tmp_path / "out", "cpu", str(dask[0]))
    assert (len(table.runs["speck"]), table.failures) == (2, {})
    assert len(list(tmp_path.glob("out/runs/*/model.onnx"))) == 2


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.2)
    with pytest.raises(SpecksError, match=r"scheduler at tcp://127\.0\.0\.1"):
        cluster.Cluster(f"tcp://127.0.0.1:{free_port()}")
    with pytest.raises(SpecksError, match="no such file"):
        cluster.Cluster("scheduler.json")
    with pytest.raises(SpecksError, match="empty"):
        cluster.Cluster("")


def test_a_lost_scheduler_ends_the_job_with_one_line(dask, shapes):
    """The last to use the cluster."""
    arguments = "detect", MODEL, *[shapes / "images"] * 100, "--scheduler", dask[0]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(*arguments), **pipes) as job:
        job.stdout.readline()
        dask[1][-1].kill()
        said = job.communicate(timeout=60)[1]
    assert (job.returncode, "has gone" in said, "Traceback" in said) == (1, True, False), said
