import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import STORED, scene, write
from torchvision.ops import nms

from specks import Detector, SpecksError
from specks.boxes import iou
from specks.runtime import tiles
from specks.runtime.card import Tiling
from specks.runtime.decode import merge
from specks.sources.frame import Frame


@pytest.fixture(scope="module")
def run():
    return STORED / "2" / "run"


@pytest.fixture(scope="module")
def detector(run):
    return Detector.load(run)


def same(first, second, pixels=0.01):
    order = [np.lexsort((found.xyxy[:, :2] // 4).T) for found in (first, second)]
    first, second = first[order[0]], second[order[1]]
    labels = first.labels.tolist() == second.labels.tolist()
    return labels and np.allclose(first.xyxy, second.xyxy, atol=pixels)


@pytest.mark.parametrize("size", [(128, 96), (37, 1020), (1001, 67)])
def test_objects_are_found_in_frames_of_any_shape(detector, size):
    pixels, xyxy, class_id = scene(900, *size)
    found = detector(pixels)
    overlap = iou(xyxy[:, None], found.xyxy[None])
    assert len(found) == len(xyxy)
    assert overlap.max(1).min() > 0.7
    assert found.class_id[overlap.argmax(1)].tolist() == class_id.tolist()


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (7, 3)])
def test_tiny_frames_give_empty_results(detector, size):
    found = detector(np.full(size, 70, np.uint8))
    assert (found.xyxy.shape, found.labels.shape) == ((0, 4), (0,))


def test_the_model_decides_the_channels_and_depth(detector, tmp_path):
    grey = scene(901)[0]
    rgba = np.dstack([grey] * 3 + [np.full_like(grey, 255)])
    views = [rgba, rgba[..., :3], grey[..., None], np.asfortranarray(grey)]
    for frame in [*views, write(tmp_path / "a.png", rgba), grey.astype(np.uint16) * 257]:
        assert same(detector(frame), detector(grey))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", ["L", "LA", "La", "P", "PA", "RGB", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV", "LAB"])  # fmt: skip
def test_pil_images_of_every_mode_are_taken(detector, mode):
    grey = scene(901)[0]
    between = {"La": "LA", "RGBa": "RGBA", "HSV": "RGB", "LAB": "RGB"}.get(mode, mode)
    image = Image.fromarray(grey).convert(between).convert(mode)
    assert same(detector(image), detector(grey), pixels=0.2)


def test_deep_and_binary_pil_images_are_taken(detector):
    grey = scene(901)[0]
    for dtype in ("<u2", ">u2", "i4"):
        deep = (grey.astype(int) * 257).astype(dtype)
        assert same(detector(Image.fromarray(deep)), detector(grey))
    assert same(detector(Image.fromarray(grey > 150)), detector((grey > 150) * np.uint8(255)))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG"])
def test_bytes_and_pil_images_are_turned_upright(detector, kind):
    grey, exif, file = scene(901)[0], Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    options = {} if kind == "TIFF" else {"quality": 100}
    Image.fromarray(np.rot90(grey)).save(file, kind, exif=exif, **options)
    for frame in (file.getvalue(), bytearray(file.getvalue()), Image.open(file)):
        assert same(detector(frame), detector(grey), pixels=0.3)


def test_a_list_of_frames_gives_a_list(detector):
    frames = [scene(seed, count=seed)[0] for seed in (1, 3)]
    assert [len(found) for found in detector([frames[0], Image.fromarray(frames[1])])] == [1, 3]
    assert detector([]) == []
    with pytest.raises(SpecksError, match="frame 1: must be"):
        detector([frames[0], None])


def test_labels_select_findings(detector):
    pixels, _, class_id = scene(900)
    found = detector(pixels)
    assert len(found[found.labels == "square"]) == class_id.sum()
    assert len(found[:0][found[:0].labels == "square"]) == 0
    assert json.loads(json.dumps(found.to_records()))[0]["label"] == found.labels[0]


@pytest.mark.parametrize(
    "frame",
    [None, 3, {}, b"", b"II*", b"\x89PNG", "no.png", "a\0.png", "", [[1, 2]], np.zeros(3, "u1"), np.array(None), np.zeros((9, 9), "i2"), Image.new("F", (9, 9)), Image.new("I", (9, 9), -1), Image.new("L", (0, 0))],
)  # fmt: skip
def test_what_is_no_frame_is_a_specks_error(detector, frame):
    with pytest.raises(SpecksError):
        detector(frame)


def test_bad_options_are_specks_errors(detector, run):
    for value in (-1, 9999, 8.5, "8", float("nan")):
        for name in ("bits", "min_confidence"):
            with pytest.raises(SpecksError, match=name):
                detector(scene(1)[0], **{name: value})
        for name in ("threads", "device"):
            with pytest.raises(SpecksError, match=name):
                Detector.load(run, **{name: value})
    with pytest.raises(SpecksError, match="path"):
        Detector.load(None)


def test_an_ambiguous_depth_is_refused_until_it_is_stated(detector):
    grey = scene(902)[0]
    with pytest.raises(SpecksError, match="bits"):
        detector(grey.astype(np.uint16) * 16)
    assert same(detector(grey.astype(np.uint16) * 16, bits=12), detector(grey), pixels=0.2)
    with pytest.raises(SpecksError, match="float32"):
        detector(grey.astype(np.float32))


def test_thousands_of_objects_are_all_found_whatever_the_tiles(detector):
    pixels, xyxy, _ = scene(903, 2500, 1700, count=3000)
    whole, cut = (
        Detector(detector.card.model_copy(update={"tiling": tiling}), detector.network)(pixels)
        for side in (4096, 400)
        for tiling in [detector.card.tiling.model_copy(update={"tile_wh": (side, side)})]
    )
    assert len(whole) == pytest.approx(len(xyxy), rel=0.01)
    assert same(whole, cut)


@pytest.mark.parametrize("scale", [0.25, 0.5, 0.7])
def test_padding_while_resizing_changes_no_box(detector, scale):
    how = detector.card.preparation.model_copy(update={"scale": scale})
    scaled = Detector(detector.card.model_copy(update={"preparation": how}), detector.network)
    frame = Frame(cv2.resize(scene(905, 131, 101)[0], None, fx=1 / scale, fy=1 / scale), "")
    found = scaled.find(scaled.prepare(frame), frame.width, frame.height)
    assert len(found) and np.array_equal(scaled(frame).xyxy, found.xyxy)


def test_a_box_does_not_move_with_the_threshold(detector):
    pixels = scene(904)[0]
    low = detector(pixels, min_confidence=0.01)
    assert same(low[low.confidence >= 0.4], detector(pixels, min_confidence=0.4))


def test_threads_that_share_a_detector_get_the_same_results(detector):
    frames = [scene(seed)[0] for seed in range(24)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(detector, frames))
    for frame, found in zip(frames, together, strict=True):
        assert np.array_equal(found.xyxy, detector(frame).xyxy)


def test_a_broken_network_is_an_error_not_an_empty_frame(detector):
    broken = Detector(detector.card, lambda x: [m * np.nan for m in detector.network(x)])
    with pytest.raises(SpecksError, match="not a number"):
        broken(scene(0)[0])


def test_foreign_and_future_files_are_refused(run, tmp_path):
    model = onnx.load(run / "model.onnx")
    card = json.loads(model.metadata_props[0].value)
    future = {"specks": json.dumps(card | {"format_version": 99})}
    for metadata, cause in ((future, "upgrade Specks"), ({}, "not written by Specks")):
        onnx.helper.set_model_props(model, metadata)
        with pytest.raises(SpecksError, match=cause):
            Detector.load(write(tmp_path / "m.onnx", model.SerializeToString()))
    with pytest.raises(SpecksError, match="not a readable ONNX"):
        Detector.load(write(tmp_path / "m.onnx", (run / "model.onnx").read_bytes()[:999]))


def test_detecting_needs_only_the_base_install(run):
    script = (
        "import sys, os, numpy, specks;"
        "specks.Detector.load(sys.argv[1])(numpy.zeros((9, 9), 'uint8'));"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], {'torch', 'onnx', 'av'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, run], text=True) == "1 set()\n"


@given(st.integers(0, 10**6), st.integers(0, 200), st.floats(0.2, 0.8))
def test_merging_keeps_what_torchvision_keeps(seed, count, threshold):
    rng = np.random.default_rng(seed)
    low = rng.uniform(0, 50, (count, 2))
    xyxy, confidence = np.c_[low, low + rng.uniform(10, 30, (count, 2))], rng.random(count)
    kept = nms(torch.tensor(xyxy), torch.tensor(confidence), threshold).numpy()
    assert np.array_equal(
        merge(xyxy, confidence, np.zeros(count, int), threshold)[1], confidence[kept]
    )


def test_a_piece_of_an_object_is_dropped_and_does_not_shrink_its_box():
    xyxy = np.array([[0, 0, 100, 20], [0, 0, 40, 20], [60, 0, 100, 20]], float)
    merged, *_ = merge(xyxy, np.array([0.9, 0.8, 0.7]), np.zeros(3, int), 0.3)
    assert merged.tolist() == [[0, 0, 100, 20]]


@given(st.integers(1, 3000), st.integers(5, 30), st.integers(0, 2), st.booleans())
def test_cores_cover_a_frame_once_and_keep_their_margin(length, tile, margin, exact):
    tile, margin = 32 * tile, 32 * margin
    tiling = Tiling(
        strides=(8,), multiple=32, fill=(0,), tile_wh=(tile, tile), margin=margin, exact=exact
    )
    spans = [x for x, _ in tiles.layout(length, 1, tiling)]
    assert [span.core_start for span in spans] == [0, *(span.core_stop for span in spans[:-1])]
    assert spans[-1].core_stop >= length
    assert all(span.core_start - span.start >= margin for span in spans[1:])
    assert all(span.stop - span.core_stop >= margin for span in spans[:-1])
    (size,) = {span.stop - span.start for span in spans}
    assert size == tile if exact else size <= tile
