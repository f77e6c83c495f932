import shutil
import sqlite3
import subprocess
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import tifffile
from screens import MODEL, emulsion
from support import command, eventually, scene, specks, write, write_video

from specks import SpecksError
from specks.jobs.detection import Detection, detect_all
from specks.jobs.frames import FrameJob
from specks.jobs.journal import Journal
from specks.jobs.model import SharedModel
from specks.jobs.pool import Pool


@pytest.fixture
def files(tmp_path):
    pictures = [scene(seed)[0] for seed in range(11)]
    for number in range(2):
        write(tmp_path / f"in/{number}.png", pictures[number])
    write(tmp_path / "in/2.png", b"junk")
    write_video(tmp_path / "in/3.mkv", pictures[2:6], 10, "ffv1", "gray")
    tifffile.imwrite(tmp_path / "in/4.tif", np.array(pictures[6:]))
    return tmp_path / "in"


def contents(folder):
    return {
        p.relative_to(folder): p.read_bytes()
        for p in folder.rglob("*.*")
        if p.stem not in ("job", "report")
    }


@pytest.mark.parametrize("stop", [1, 4, 6, 12])
def test_no_frame_is_done_twice_or_lost(files, tmp_path, stop):
    done = []

    def work(frame):
        done.append((frame.source, frame.index))
        return {"sum": int(frame.pixels.sum())}, None

    def run(folder, steps=None):
        with closing(Journal(tmp_path / folder, {})) as journal:
            job = FrameJob(work, Pool(), journal).run(sorted(map(str, files.iterdir())))
            return list(filter(None, (getattr(s, "record", "bad") for s in islice(job, steps))))

    run("job", stop)
    resumed = run("job")
    assert len(set(done)) == 11
    assert len(done) <= 12  # the one in hand at the interruption
    assert resumed == run("unbroken")


@pytest.mark.parametrize("labels", [None, "coco"])
@pytest.mark.parametrize("stop", [2, 5, 10])
def test_a_resumed_detection_writes_what_an_unbroken_one_does(files, tmp_path, labels, stop):
    work = Detection(SharedModel.of(MODEL), None, None, draws=not labels)

    def run(folder, lines=None):
        with closing(detect_all(work, [str(files)], tmp_path / folder, labels)) as job:
            return list(map(str, islice(job, lines)))

    run("job", stop)
    assert run("job") == run("unbroken")
    assert contents(tmp_path / "job") == contents(tmp_path / "unbroken")
    with pytest.raises(SpecksError, match="not an empty folder"):  # labels may be corrected by now
        run("job")


def test_a_journal_serves_one_job_at_a_time(tmp_path):
    with closing(Journal(tmp_path, {"model": "a"})), pytest.raises(SpecksError, match="in use"):
        Journal(tmp_path, {"model": "a"})
    with pytest.raises(SpecksError, match="another model"):
        Journal(tmp_path, {"model": "b"})
    with closing(sqlite3.connect(tmp_path / "job.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(SpecksError, match="format version 2"):
        Journal(tmp_path, {"model": "a"})
    write(tmp_path / "job.sqlite", b"junk" * 99)
    with pytest.raises(SpecksError, match=r"job\.sqlite: cannot be used"):
        Journal(tmp_path, {"model": "a"})


def test_a_killed_screen_resumes_to_the_same_tables(tmp_path):
    first = write(tmp_path / "in/0.png", emulsion("ssdd..sd.sd."))
    for number in range(1, 160):
        shutil.copy(first, first.with_stem(str(number)))
    arguments = "crystals", "screen", MODEL, tmp_path / "in", "--out"
    partial = tmp_path / "job/.crystals.csv.partial"
    with subprocess.Popen(command(*arguments, tmp_path / "job")) as job:
        eventually(lambda: partial.exists() and partial.read_bytes().count(b"\n") > 8 * 100, 60)
        job.kill()
    assert not (tmp_path / "job/crystals.csv").exists()
    assert "were done already" in specks(*arguments, tmp_path / "job").stderr
    specks(*arguments, tmp_path / "unbroken")
    assert contents(tmp_path / "job") == contents(tmp_path / "unbroken")


@pytest.mark.parametrize(("labels", "pattern"), [(None, "*.jpg"), ("yolo", "images/*.png")])
def test_each_channel_packed_in_one_page_gets_a_picture(tmp_path, labels, pattern):
    channels = np.dstack([scene(seed)[0] for seed in range(2)])
    tifffile.imwrite(tmp_path / "a.tif", channels, photometric="minisblack", planarconfig="contig")
    work = Detection(SharedModel.of(MODEL), None, None, draws=not labels)
    list(detect_all(work, [str(tmp_path / "a.tif")], tmp_path / "out", labels))
    assert sorted(p.stem for p in (tmp_path / "out").glob(pattern)) == ["a_000000", "a_000001"]
