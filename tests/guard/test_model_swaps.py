"""A new model while the line runs."""

import hashlib
import json
import logging
import re
import threading
from contextlib import suppress

import numpy as np
import onnx
import pytest
from support import eventually

from specks import SpecksError, files
from specks.guard import products
from specks.guard.verdicts import Verdict

TOP = 'deadline_ms = 9000\nwatch_models = {}\n[[products]]\nnumber = 0\nmodel = "m.onnx"'


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def variant(station_model):
    def make(weights=lambda values: values, appearance=(), **changes):
        model = onnx.load(station_model)
        (entry,) = (entry for entry in model.metadata_props if entry.key == "specks")
        card = json.loads(entry.value) | changes
        card["appearance"].update(appearance)
        entry.value = json.dumps(card)
        for tensor in model.graph.initializer:
            if tensor.data_type == onnx.TensorProto.FLOAT:
                values = weights(onnx.numpy_helper.to_array(tensor))
                tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(values), tensor.name))
        return model.SerializeToString()

    return make


@pytest.fixture
def lenient(variant):
    """This model passes the dirty frame."""
    return variant(stop_threshold=0.999999)


@pytest.fixture
def line(start, variant, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(products, "_WATCH_EVERY_S", 0.02)
    (tmp_path / "m.onnx").write_bytes(variant())

    def begin(watch="false"):
        live, plc = start(frames.dirty, top=TOP.format(watch))
        return live.station, live.station.products[0], plc

    return begin


def test_a_file_that_is_copied_in_takes_over_only_once_it_is_whole(line, lenient):
    station, product, plc = line(watch="true")
    old = product.active.sha256
    with product.file.open("wb", buffering=0) as file:
        file.write(lenient[:50_000])
        assert "m.onnx" in eventually(lambda: product.error)
        assert plc.ask().verdict == Verdict.REJECT
        file.write(lenient[50_000:])
    eventually(lambda: product.active.sha256 != old and not product.error)
    assert plc.ask().verdict == Verdict.PASS
    assert [entry.model for entry in station.recorder.database.entries()] == [old, sha256(lenient)]


@pytest.mark.parametrize("role", ["active", "shadow"])
def test_a_locked_file_is_loaded_once_it_is_free(line, lenient, role, monkeypatch, caplog):
    _, product, _ = line(watch="true")
    attempts = []

    def locked(path, *_, **__):
        attempts.append(path)
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(files, "open", locked, raising=False)
        patch.setattr(logging.getLogger("specks"), "propagate", True)
        (product.file if role == "active" else product.shadow_file).write_bytes(lenient)
        eventually(lambda: len(attempts) > 3)
        assert "Permission denied" in product.error
    eventually(lambda: not product.error)
    assert getattr(product, role).sha256 == sha256(lenient)
    assert caplog.text.count("Permission denied") == 1


def test_a_bad_file_changes_nothing_and_says_why_also_after_a_restart(line, variant):
    station, product, plc = line()
    old, whole = product.active.sha256, variant()
    plc.ask()
    cuts = np.random.default_rng(0).integers(0, len(whole), 10)
    for content, cause in [
        *((whole[:cut], "") for cut in (0, *cuts, -1)),
        (whole[:-999] + bytes(999), ""),  # Windows sets a file's size before it fills it.
        (variant(format_version=99), "upgrade Specks"),
        (variant(class_names=["disc", "cap"]), "lacks the classes square"),
        (variant(appearance={"sizes_wh": [[640, 480]]}), "fault 4 .*128×96"),
        (variant(weights=lambda values: values * np.nan), ""),
    ]:
        product.file.write_bytes(content)
        with pytest.raises(SpecksError, match=rf"m\.onnx: .*{cause}") as refusal:
            station.products.load(0)
        assert (product.active.sha256, product.error) == (old, str(refusal.value))
    assert plc.ask().verdict == Verdict.REJECT
    station, product, _ = line()
    station.products.drop_shadow(0)  # This settles nothing about the model file.
    assert product.active.sha256 == old
    assert "refused" in product.error


def test_a_model_that_would_miss_the_deadline_is_refused(line, lenient):
    station, product, _ = line()
    station._loader._deadline_ms = 0
    product.file.write_bytes(lenient)
    with pytest.raises(SpecksError, match="deadline"):
        station.products.load(0)


def test_every_verdict_is_that_of_the_model_on_its_record(line, variant, lenient):
    station, product, plc = line()
    strict, verdicts = variant(), []

    def swap():
        for content in (lenient, strict) * 4:
            product.file.write_bytes(content)
            station.products.load(0)
            count = len(verdicts)
            eventually(lambda count=count: len(verdicts) > count + 1)

    (swapping := threading.Thread(target=swap)).start()
    while swapping.is_alive():
        verdicts.append(plc.ask().verdict)
    models = [entry.model for entry in station.recorder.database.entries()]
    expected = {(sha256(lenient), Verdict.PASS), (sha256(strict), Verdict.REJECT)}
    assert set(zip(models, verdicts, strict=True)) == expected


def test_a_shadow_is_only_recorded_until_it_is_promoted(line, lenient):
    station, product, plc = line(watch="true")
    old = product.active.sha256
    product.shadow_file.write_bytes(lenient)
    eventually(lambda: product.shadow)
    assert plc.ask().verdict == Verdict.REJECT
    shadow = eventually(lambda: station.recorder.database.entry(1).shadow)
    assert (shadow["model"], shadow["verdict"]) == (sha256(lenient), "pass")
    station.products.promote(0)
    assert (plc.ask().verdict, product.shadow) == (Verdict.PASS, None)
    product.shadow_file.unlink()
    station, product, _ = line()
    assert product.active.sha256 == sha256(lenient)
    station.products.load(0)
    assert line()[1].active.sha256 == old


def test_a_model_with_other_classes_takes_over_by_way_of_the_shadow(line, variant):
    _, product, _ = line(watch="true")
    other = variant(class_names=["disc", "cap"])
    product.shadow_file.write_text("not a model")
    eventually(lambda: product.error)
    product.shadow_file.unlink()
    eventually(lambda: not product.error)
    product.shadow_file.write_bytes(other)
    eventually(lambda: product.shadow)

    def is_moved():
        with suppress(PermissionError):  # Windows refuses while the station looks at the file.
            return product.shadow_file.replace(product.file)

    eventually(is_moved)
    eventually(lambda: product.active.sha256 == sha256(other))
    assert (product.shadow, product.error) == (None, None)


def test_a_shadow_that_hangs_holds_up_no_verdict_and_few_frames(line, lenient):
    station, product, plc = line()
    product.shadow_file.write_bytes(lenient)
    station.products.load(0, as_shadow=True)
    detector, release = product.shadow.inspector.detector, threading.Event()
    network = detector.network
    detector.network = lambda tiles: release.wait() and network(tiles)
    assert [plc.ask().verdict for _ in range(6)] == [Verdict.REJECT] * 6
    plc.send(0)
    plc.wait_for("ready")
    release.set()
    eventually(lambda: station.recorder.database.entry(2).shadow)
    station.products.drop_shadow(0)
    assert [bool(entry.shadow) for entry in station.recorder.database.entries()].count(True) == 2
    with pytest.raises(SpecksError, match="no shadow"):
        station.products.promote(0)


@pytest.mark.parametrize(
    ("frames_seen", "supported", "threshold", "words"),
    [
        (0, 1, "", "no good frames"),
        (900, 0.008, "", "budget for false stops is 1% of good parts$"),
        (40, 0.07, "", "is 1% of good parts, but its 40 good frames support only 7%"),
        (900, 0.008, "threshold = 0.6", "no rate of false stops is promised"),
    ],
)
def test_the_log_says_what_is_promised_for_this_many_cameras(
    start, variant, frames, tmp_path, caplog, frames_seen, supported, threshold, words
):
    stops = {"budget": 0.01, "frames": frames_seen, "thresholds": [0.5] * 16}
    stops["supported"] = [0.001] + [supported] * 15
    (tmp_path / "m.onnx").write_bytes(variant(false_stops=stops))
    cameras = 'source = "left"\n[[cameras]]\nsource = "left"'
    with caplog.at_level(logging.INFO, products.log.name):
        start(frames.clean, top=f"{TOP.format('false')}\n{threshold}", camera=cameras)
    (message,) = (message for message in caplog.messages if "product 0 runs" in message)
    assert re.search(words, message)
