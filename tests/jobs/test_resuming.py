import os
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import tifffile
from screens import MODEL, emulsion
from support import command, eventually, scene, specks, write, write_video

from specks import SpecksError, read_frames
from specks.jobs.detection import DetectionTask, detect_all
from specks.jobs.frames import FrameJob
from specks.jobs.journal import Journal
from specks.jobs.model import SharedModel
from specks.jobs.pool import Pool
from specks.sources.reader import image_size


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
    work = DetectionTask(SharedModel.of(MODEL), None, None, draws=not labels)

    def run(folder, lines=None):
        with closing(detect_all(work, [str(files)], tmp_path / folder, labels)) as job:
            return [getattr(result, "json", None) or str(result) for result in islice(job, lines)]

    run("job", stop)
    assert run("job") == run("unbroken")
    assert contents(tmp_path / "job") == contents(tmp_path / "unbroken")
    with pytest.raises(SpecksError, match="not an empty folder"):  # labels may be corrected by now
        run("job")


def detect(sources, out, labels=None, stop=None):
    task = DetectionTask(SharedModel.of(MODEL), None, None, draws=not labels)
    with closing(detect_all(task, list(map(str, sources)), out, labels)) as job:
        return list(islice(job, stop))


@pytest.mark.parametrize("labels", [None, "yolo", "voc", "coco"])
def test_a_resumed_detection_keeps_nothing_of_deleted_or_changed_files(files, tmp_path, labels):
    write(files / "0.bmp", scene(20)[0]), write(files / "00/a.png", scene(21)[0])
    write(files / "9.png", scene(22)[0])
    detect([files], tmp_path / "job", labels, stop=15)
    for name in ("0.bmp", "00/a.png", "3.mkv"):  # 0.png takes over the name of 0.bmp
        (files / name).unlink()
    tifffile.imwrite(files / "4.tif", np.array([scene(23)[0]] * 2))
    notes = write(tmp_path / "job/mine.jpg", b"notes")
    detect([files], tmp_path / "job", labels), detect([files], tmp_path / "fresh", labels)
    notes.unlink()
    assert contents(tmp_path / "job") == contents(tmp_path / "fresh")


@pytest.mark.parametrize("labels", [None, "yolo"])
def test_a_command_with_a_mistyped_source_can_be_corrected(files, tmp_path, labels):
    out, good = tmp_path / "job", [files / "0.png", files / "1.png"]
    detect([tmp_path / "typo"], out, labels)
    assert not out.exists()
    detect([good[0], tmp_path / "typo.png"], out, labels)
    with pytest.raises(SpecksError, match=r"also has .*0\.png"):
        detect([good[1]], out, labels)
    detect(good, out, labels), detect(good, tmp_path / "fresh", labels)
    assert contents(out) == contents(tmp_path / "fresh")


def test_resuming_never_overwrites_corrected_labels(files, tmp_path):
    detect([files], tmp_path / "job", "yolo", stop=3)
    corrected = write(tmp_path / "job/labels/0.txt", "0 0.5 0.5 0.1 0.1")
    for _ in range(2):
        with pytest.raises(SpecksError, match="edited"):
            detect([files], tmp_path / "job", "yolo")
    assert corrected.read_text() == "0 0.5 0.5 0.1 0.1"


@pytest.mark.parametrize("labels", [None, "yolo"])
def test_results_inside_the_source_are_not_detected_again(files, labels):
    count = len(detect([files], files / "first", labels))
    detect([files], files / "second", labels, stop=3)
    assert len(detect([files], files / "second", labels)) == len(detect([files], None)) == count
    assert detect([files / "first"], None)


@pytest.mark.parametrize("size", [(70_400, 32), (32, 70_400)])
def test_a_frame_too_long_for_jpeg_is_drawn(tmp_path, size):
    pixels = scene(0, *size)[0]
    write(tmp_path / "in/a.png", pixels)
    write_video(tmp_path / "in/b.mkv", [pixels[:20_000, :20_000]] * 2, 10, "ffv1", "gray")
    assert len(detect([tmp_path / "in"], tmp_path / "out")) == 3
    assert image_size(tmp_path / "out/a.png") == size
    assert len(list(read_frames(tmp_path / "out/b.mp4"))) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such names")
def test_every_frame_gets_a_picture_whatever_its_name(files, tmp_path):
    latin = os.fsdecode("größe".encode("latin-1"))
    for name in ("0.png", "3.mkv", "4.tif"):
        (files / name).rename(files / f"{latin}{name}")
    (files / "1.png").rename(files / f"{latin}4_000001.png")
    detect([files], tmp_path / "out", stop=4), detect([files], tmp_path / "out")
    suffixes = Counter(path.suffix for path in (tmp_path / "out").glob(f"{latin}*"))
    assert suffixes == {".jpg": 7, ".mp4": 1}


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
    work = DetectionTask(SharedModel.of(MODEL), None, None, draws=not labels)
    list(detect_all(work, [str(tmp_path / "a.tif")], tmp_path / "out", labels))
    assert sorted(p.stem for p in (tmp_path / "out").glob(pattern)) == ["a_000000", "a_000001"]
