import json
import shutil
import subprocess

import httpx
import numpy as np
import pytest
import tifffile
from support import (
    NAMES,
    STORED,
    command,
    eventually,
    free_port,
    scene,
    write,
    write_set,
    write_video,
)

from specks import Detector, boxes
from specks.datasets.load import load_dataset
from specks.errors import FileError
from specks.files import fingerprint, walk
from specks.labelling.proposal import outline_at
from specks.labelling.store import LabelStore
from specks.sources.reader import as_frame, read_frames, read_image

BOX = {"label": "disc", "points": [[10, 10], [30, 32]], "suggested": False}
DONE = {"state": "done", "shapes": [BOX]}


def save(client, name, labels, base=""):
    client.post("classes", json={"name": "disc"})
    return client.put("frame", params={"name": name, "base": base}, json=labels)


def opened(client, name):
    return client.get("frame", params={"name": name}).json()


def names(client, **params):
    return dict(client.get("frames", params=params).json())


def test_the_set_holds_only_what_was_labelled_and_the_sources_stay_as_they_are(
    serve, frames, tmp_path
):
    before = {path: fingerprint(path) for path in walk(frames)}
    outline = {"label": "disc", "points": [[50, 50], [70, 50], [60, 70]], "suggested": True}
    with serve(frames) as client:
        save(
            client, "frames/f0.png", {"state": "done", "shapes": [BOX, outline]}
        ).raise_for_status()
        save(client, "frames/f1.png", {"state": "good"}).raise_for_status()
    done, good = load_dataset(tmp_path / "data").require_sound().samples
    assert done.xyxy.tolist() == [[10, 10, 30, 32], [50, 50, 70, 70]] and done.shape(1).area == 200
    assert not len(good.xyxy)
    assert before == {path: fingerprint(path) for path in walk(frames)}
    with serve(frames) as client:
        assert list(names(client).values()) == ["done", "good", "unlabelled"]
    shutil.rmtree(frames)
    with serve() as client:
        assert opened(client, "frames/f0.png")["labels"]["shapes"] == [BOX, outline]


def test_a_stale_edit_is_refused_and_a_repeated_one_is_not(serve, frames):
    with serve(frames) as client:
        revision = save(client, "frames/f0.png", DONE).json()
        assert save(client, "frames/f0.png", {"state": "good"}).status_code == 409
        assert save(client, "frames/f0.png", DONE).json() == revision
        assert save(client, "frames/f0.png", {"state": "good"}, revision).is_success


@pytest.mark.parametrize(("name", "labels"), [
    ("../outside.png", DONE),
    ("frames/f0.png/000001.png", DONE),
    ("frames/f0.png", {"state": "done"}),
    ("frames/f0.png", {"state": "good", "shapes": [BOX]}),
    ("frames/f0.png", {"state": "done", "shapes": [BOX | {"label": "other"}]}),
    ("frames/f0.png", {"state": "done", "shapes": [BOX | {"points": [[500, 0], [600, 9]]}]}),
])  # fmt: skip
def test_an_unsound_edit_is_refused(serve, frames, tmp_path, name, labels):
    with serve(frames) as client:
        assert save(client, name, labels).is_error
    assert not [path for path in walk(tmp_path) if path.endswith(".json") or "outside" in path]
    assert [path.name for path in (tmp_path / "data").iterdir() if path.is_dir()] in (
        [],
        ["frames"],
    )


def test_a_kill_loses_no_saved_edit_and_a_set_has_one_owner(frames, tmp_path):
    port, out = free_port(), tmp_path / "data"
    arguments = command("label", frames, "--out", out, "--page", port, "--model", STORED / "2/run")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "the page is" in process.stderr.readline()
            with httpx.Client(
                base_url=f"http://127.0.0.1:{port}/api/", timeout=60, trust_env=False
            ) as client:
                with pytest.raises(FileError, match="open in another"), LabelStore.opened(out):
                    pass
                save(client, "frames/f0.png", DONE).raise_for_status()
        finally:
            process.kill()
    with LabelStore.opened(out) as store:
        assert store.state("frames/f0.png") == "done"


def test_names_that_would_clash_or_mean_a_split_do_not(serve, tmp_path):
    files = [
        "one/test/a.png",
        "one/test/a.jpg",
        "one/test/val/a.png",
        "two/test/a.png",
        "two/test/é #1.png",
    ]
    for seed, file in enumerate(files):
        write(tmp_path / file, scene(seed)[0])
    with serve(tmp_path / "one/test", tmp_path / "two/test") as client:
        for name in (listed := names(client)):
            save(client, name, DONE).raise_for_status()
    samples = load_dataset(tmp_path / "data").require_sound().samples
    assert [sample.split for sample in samples] == [None] * 5
    with serve(tmp_path / "two/test", tmp_path / "one/test") as client:
        assert names(client) == dict.fromkeys(listed, "done")


def test_frames_of_videos_and_deep_stacks_are_stored_exactly(serve, tmp_path):
    (source := tmp_path / "lab").mkdir()
    stack = np.array([scene(seed)[0] for seed in range(4)], np.uint16) * 10 + 100
    tifffile.imwrite(source / "a.tif", stack, photometric="minisblack")
    write_video(source / "b.mp4", [scene(seed)[0] for seed in range(5)])
    with serve(source) as client:
        last = client.get("place", params={"name": "lab/b.mp4/000000.png", "step": -1}).json()
        assert (last, opened(client, last)["count"]) == ("lab/a.tif/000003.png", 4)
        view = {"name": last, "box": [0, 0, 128, 96], "side": 128, "low": 100, "high": 2650}
        shown = as_frame(client.get("picture", params=view).content).pixels
        assert abs(shown.astype(int) - scene(3)[0]).mean() < 2
        for name in last, "lab/b.mp4/000002.png":
            save(client, name, DONE).raise_for_status()
    deep, filmed = (read_image(s.image).pixels for s in load_dataset(tmp_path / "data").samples)
    assert (deep == stack[3]).all()
    assert (filmed == list(read_frames(source / "b.mp4"))[2].pixels).all()


def test_a_broken_file_hinders_only_its_own_frame(serve, frames, tmp_path):
    write(frames / "f1.png", b"no picture")
    with serve(frames) as client:
        save(client, "frames/f0.png", DONE)
    broken = write(tmp_path / "data/frames/f0.json", "{")
    with serve(frames) as client:
        assert "f1.png: is not a PNG" in client.get("frame", params={"name": "frames/f1.png"}).text
        assert "f0.json" in save(client, "frames/f0.png", DONE).text and broken.read_text() == "{"
        assert client.get("state").is_success
        assert {client.post("next").json()["frame"] for _ in range(5)} == {"frames/f2.png"}


def test_classes_are_renamed_merged_and_removed(serve, frames, tmp_path):
    with serve(frames) as client:
        save(client, "frames/f0.png", DONE)
        for name in "Chip", "chip", "spare":
            client.post("classes", json={"name": name})
        assert client.post("classes", json={"name": "two\nlines"}).is_error
        assert client.put("classes", json={"old": "disc", "new": ""}).is_error
        client.put("classes", json={"old": "spare", "new": ""})
        assert client.put("classes", json={"old": "disc", "new": "CHIP"}).json() == ["Chip"]
    assert load_dataset(tmp_path / "data").class_names == ("Chip",)


def test_a_folder_with_other_files_is_not_written_to(frames):
    with pytest.raises(FileError, match="did not write"), LabelStore.opened(frames):
        pass
    assert len(list(frames.iterdir())) == 3


def test_a_set_opens_with_its_splits_and_its_suspects(serve, tmp_path, run):
    source = write_set(tmp_path / "old", {"train": 6, "val": 2})
    first, second = sorted(source.glob("labels/train/*.txt"))[:2]
    first.write_text("".join(first.read_text().splitlines(True)[1:]))
    second.unlink()
    with serve(source, model=run.path) as client:
        (suspect,) = client.get("suspects").json()
        assert (suspect["kind"], suspect["frame"]) == ("unlabelled", f"old/train/{first.stem}.png")
        assert list(names(client, state="unlabelled")) == [f"old/train/{second.stem}.png"]
        revision = opened(client, suspect["frame"])["revision"]
        save(client, suspect["frame"], DONE, revision).raise_for_status()
    with serve(source):  # The source's labels do not replace the corrected ones.
        copy = load_dataset(tmp_path / "data")
    assert (copy.class_names, copy.split_sizes()) == (NAMES, {"train": 5, "val": 2})
    assert len(copy.split("train")[0].xyxy) == 1
    for own, original in zip(copy.split("val"), load_dataset(source).split("val"), strict=True):
        np.testing.assert_allclose(own.xyxy, original.xyxy, atol=1e-3)


def test_the_set_may_lie_among_raw_frames_but_not_in_another_set(serve, frames, tmp_path):
    write(tmp_path / "notes.txt", "Line 2, Monday")
    for state in "unlabelled", "done":
        with serve(tmp_path) as client:
            first, *others = listed = names(client)
            assert (listed[first], len(others)) == (state, 2)
            save(client, first, DONE).raise_for_status()
    shutil.rmtree(tmp_path / "data")
    write_set(tmp_path, {"train": 2})
    with pytest.raises(FileError, match="lies inside"), serve(tmp_path):
        pass


def test_one_button_trains_on_partly_done_frames(serve, frames, tmp_path):
    with serve(frames) as client:
        for seed in range(3):
            shapes = [BOX | {"points": box.reshape(2, 2).tolist()} for box in scene(seed)[1]]
            labels = {"state": "partly done", "shapes": shapes, "finished": [[0, 0, 96, 96]]}
            save(client, f"frames/f{seed}.png", labels)
        assert client.get("report").is_error
        client.post("final", params={"minutes": 0.01}).raise_for_status()
        assert "running already" in client.post("final", params={"minutes": 1}).text
        eventually(lambda: client.session.final.to_json()["state"] != "running", 900)
        final = client.get("state").json()["final"]
        assert final["state"] == "finished", final["lines"]
        assert "data-run1" in final["detect"] and "Training report" in client.get("report").text
    assert Detector.load(tmp_path / "data-run1").card.false_stops is None  # No frame is good.


def test_a_later_format_is_refused(tmp_path):
    write(tmp_path / ".labelling.json", json.dumps({"version": 2, "news": 1}))
    with pytest.raises(FileError, match="upgrade Specks"), LabelStore.opened(tmp_path):
        pass


def test_a_set_of_the_first_format_opens(tmp_path):
    folder = shutil.copytree(STORED / "2/labelled", tmp_path / "set")
    with LabelStore.opened(folder) as store:
        ((labels, _),) = store.all().values()
    assert (labels.state, [shape.suggested for shape in labels.shapes]) == (
        "partly done",
        [False, True],
    )
    assert load_dataset(folder).require_sound().samples[0].is_object.sum() == 2


@pytest.mark.parametrize("is_dark", [False, True])
@pytest.mark.parametrize("size", [None, 16])
def test_a_click_outlines_its_object(is_dark, size):
    pixels, xyxy, _ = scene(1)
    for box in xyxy:
        outline = outline_at(255 - pixels if is_dark else pixels, *boxes.centres(box) + 2, size)
        assert boxes.iou(np.r_[outline.min(0), outline.max(0)], box) > 0.8
