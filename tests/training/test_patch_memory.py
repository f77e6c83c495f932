import logging

import cv2
import numpy as np
import pytest
import torch
from backbones import write_backbone
from support import write

from specks import boxes
from specks.datasets.dataset import Sample
from specks.errors import SpecksError
from specks.networks import dinov2
from specks.runtime.card import Preparation
from specks.runtime.patch_memory import PatchMemory, network_input
from specks.runtime.regions import regions_of
from specks.runtime.session import Session
from specks.training.export.memory_graph import without_search
from specks.training.stages import coreset
from specks.training.stages.patch_memory import build_patch_memory
from specks.training.stages.settings import PatchMemoryRecipe

QUICK = PatchMemoryRecipe(patches=100, capacity=200, views=10)
GREY = Preparation(channels=1)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return dinov2.load_dinov2(write_backbone(tmp_path_factory.mktemp("backbone")), 9)


@pytest.fixture(scope="module")
def built(backbone, tmp_path_factory):
    frames = [plain(seed) for seed in range(5)]
    return build_patch_memory(saved(tmp_path_factory.mktemp("good"), frames), GREY, backbone, QUICK)


def plain(seed, shape=(200, 200), level=90):
    return np.random.default_rng(seed).normal(level, 6, shape).astype(np.uint8)


def saved(folder, frames):
    return [
        Sample(
            write(folder / f"{n}.png", f),
            f"{n}",
            *f.shape[1::-1],
            np.empty((0, 4)),
            np.empty(0, int),
        )
        for n, f in enumerate(frames)
    ]


def found_in(built, frame, white=255):
    memory = PatchMemory(built.settings, Session(built.graph, "memory", threads=1))
    return memory.find(frame, white, *frame.shape[1::-1])


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "how"),
    [
        ((150, 200), GREY),
        ((40, 900), GREY),
        ((900, 700, 3), Preparation(channels=3)),
        ((30, 20), Preparation(channels=1, intensity_range=(0, 4095))),
    ],
)
def test_five_good_frames_find_a_rag(backbone, tmp_path, shape, how):
    def frame(seed):
        pixels = plain(seed, (shape[0] + seed, *shape[1:]))
        return pixels if how.white == 255 else pixels.astype(np.uint16) * 16

    built = build_patch_memory(saved(tmp_path, map(frame, range(5))), how, backbone, QUICK)
    good, bad = frame(5), frame(6)
    height, width = bad.shape[:2]
    bad[:, width // 2 :] = 0.9 * how.white
    regions = found_in(built, bad, how.white)
    assert regions.distance[0] > 5 * found_in(built, good, how.white).distance[0]
    assert boxes.iou(regions.xyxy[0], np.array([width // 2, 0, width, height])) > 0.8


def test_the_graph_gives_the_distances_of_a_search_in_float(backbone, built):
    frame = cv2.circle(plain(9, (170, 330)), (70, 120), 40, 220, -1)
    pixels = network_input(frame, 255, built.settings)
    features = dinov2.PatchFeatures(backbone)(torch.from_numpy(pixels)).numpy()
    expected = 1 - (features @ without_search(built.graph)[1].T).max(2)
    assert Session(built.graph, "memory")(pixels)[0] == pytest.approx(expected, abs=0.02)


def test_fine_tuning_keeps_what_was_good_before(built, tmp_path):
    frames = [plain(seed, level=200) for seed in range(5)]
    tuned = build_patch_memory(saved(tmp_path, frames), GREY, built, QUICK)
    old, new = plain(7), plain(8, level=200)
    assert found_in(tuned, old).distance[0] <= found_in(built, old).distance[0] + 1e-6
    assert found_in(tuned, new).distance[0] < found_in(built, new).distance[0] / 5


def test_labelled_frames_are_left_out_and_a_seed_repeats(backbone, built, tmp_path):
    labelled = Sample(tmp_path / "unread.png", "", 9, 900, np.ones((1, 4)), np.zeros(1, int))
    good = saved(tmp_path, [plain(seed) for seed in range(5)])
    again = build_patch_memory([labelled, *good], GREY, backbone, QUICK)
    assert np.array_equal(without_search(again.graph)[1], without_search(built.graph)[1])
    with pytest.raises(SpecksError, match="at least one good frame"):
        build_patch_memory([labelled], GREY, backbone, QUICK)


@pytest.mark.parametrize("seed", range(6))
def test_the_coreset_equals_plain_farthest_point_sampling(seed, monkeypatch):
    monkeypatch.setattr(coreset, "_SHORTLIST", 16)
    rng = np.random.default_rng(seed)
    vectors, known = unit(rng.normal(size=(300, 5))), unit(rng.normal(size=(seed + 1, 5)))
    expected = []
    for _ in range(60):
        expected.append((vectors @ np.r_[known, vectors[expected]].T).max(1).argmin())
    assert coreset.farthest_points(vectors, 60, known).tolist() == expected


def test_the_coreset_of_equal_vectors_picks_each_row_once():
    vectors = unit(np.ones((2000, 4)))
    assert sorted(coreset.farthest_points(vectors, 5000, vectors[:0])) == list(range(2000))


def test_each_anomaly_is_one_region():
    distances = np.full((20, 30), 0.05, np.float32)
    distances[2:9, 3:15], distances[15:17, 24:27] = 0.5, 0.8
    distances[4, 5] = distances[7, 12] = 0.6
    regions = regions_of(distances)
    assert regions.xyxy.tolist() == [[24, 15, 27, 17], [3, 2, 15, 9]]
    assert regions_of(np.full((1, 9), -1e-3, np.float32)).distance.tolist() == [0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", None, "holds config.json"),
        ("model.safetensors", None, "holds model.safetensors"),
        ("config.json", '{"architecture": "resnet18"}', "no DINOv2"),
        ("config.json", "<html>", "no DINOv2"),
        ("model.safetensors", "version https://git-lfs", "no DINOv2"),
    ],
)
def test_a_wrong_folder_is_named(tmp_path, name, content, cause):
    file = write_backbone(tmp_path / "weights") / name
    file.write_text(content) if content else file.unlink()
    with pytest.raises(SpecksError, match=f"weights: .*{cause}"):
        dinov2.load_dinov2(file.parent, 9)


def test_fetching_is_announced_and_its_failure_says_what_to_do(monkeypatch, caplog):
    def unreachable(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(dinov2, "snapshot_download", unreachable)
    with (
        caplog.at_level(logging.INFO, "specks"),
        pytest.raises(SpecksError, match=r"(?s)no route.*--good-weights"),
    ):
        dinov2.load_dinov2(None, 9)
    assert "fetching facebook/dinov2-small" in caplog.text
