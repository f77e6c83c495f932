import numpy as np
import pytest
import tifffile
from support import sample, scene, write, write_set

from specks import SpecksError, train
from specks.datasets.dataset import Sample
from specks.runtime.card import Preparation
from specks.sources.depth import white_of
from specks.sources.frame import Frame
from specks.sources.reader import read_image
from specks.training.data.survey import channels_and_white, load_prepared

GREY = scene(1)[0]
DARKEST = GREY.mean() / 255


def deep(bits):
    return GREY if bits == 8 else (GREY * ((2**bits - 1) / 255)).round().astype(np.uint16)


def saved(path, pixels, stated=None, boxes=([1, 1, 9, 9],)):
    if stated:
        path = path.with_suffix(".ome.tif")
        tifffile.imwrite(path, pixels, metadata={"SignificantBits": stated})
    else:
        write(path := path.with_suffix(".png"), pixels)
    return Sample(path, path.name, 128, 96, sample(boxes).xyxy, np.zeros(len(boxes), int))


@pytest.mark.parametrize("model", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("stated", [10, 12, 14, 16])
def test_a_stated_depth_counts_for_every_model(model, stated):
    frame = Frame(deep(stated), "", bits=stated)
    assert white_of(frame, 2**model - 1, DARKEST) == 2**stated - 1
    assert white_of(frame, 2**model - 1, DARKEST, bits=11) == 2047


def test_a_record_that_says_sixteen_says_nothing(tmp_path):
    frame = read_image(saved(tmp_path / "a", deep(12), stated=16).image)
    assert white_of(frame, 4095, DARKEST) == 4095
    for model_white in (255, 65535):
        with pytest.raises(SpecksError, match="--bits"):
            white_of(frame, model_white, DARKEST)


def test_the_values_can_overrule_a_statement_but_a_hot_pixel_cannot():
    assert white_of(Frame(deep(12) << 4, "", bits=12), 255) == 65535
    (pixels := deep(12))[0, 0] = pixels[5, 5] = 65535
    assert white_of(Frame(pixels, "", bits=12), 255) == 4095
    with pytest.raises(SpecksError, match="--bits"):
        white_of(Frame(pixels, ""), 255)


def test_a_camera_is_not_dimmed_for_a_model_of_its_dark_frames():
    with pytest.raises(SpecksError, match="states 12 bits"):
        white_of(Frame(deep(10), "", bits=12), 1023, DARKEST)


@pytest.mark.parametrize(
    "depths", [[(8, None), (12, None)], [(8, None), (12, 12), (16, None)], [(10, 10), (14, 14)]]
)
def test_a_set_of_known_depths_is_brought_to_one_range(tmp_path, depths):
    samples = [saved(tmp_path / str(bits), deep(bits), stated) for bits, stated in depths]
    white = channels_and_white(samples)[1]
    assert white == 2 ** depths[-1][0] - 1
    for own in samples:
        pixels = load_prepared(own, Preparation(channels=1, intensity_range=(0, white)))[0]
        assert np.allclose(pixels / white, GREY / 255, atol=1e-3)


@pytest.mark.parametrize(("odd", "usual"), [(12, 16), (12, 14), (10, 12)])
def test_one_shallower_file_among_many_is_named(tmp_path, odd, usual):
    samples = [saved(tmp_path / "usual", deep(usual))] * 200
    samples.insert(1, saved(tmp_path / "odd", deep(odd)))
    with pytest.raises(SpecksError, match=rf"odd.png: seems to use {odd} .*usual.png uses {usual}"):
        channels_and_white(samples)


def test_a_shallower_validation_frame_is_named(tmp_path):
    write_set(tmp_path / "data", {"train": 3, "val": 1}, lambda seed: (deep(16), *scene(1)[1:]))
    write(tmp_path / "data/images/val/s4.png", deep(12))
    with pytest.raises(SpecksError, match=r"s4.png: seems to use 12"):
        train(tmp_path / "data", tmp_path / "run", epochs=1)


def test_dim_objects_on_the_same_dark_field_are_no_other_depth(tmp_path):
    peaks = {"dim": 900, "bright": 40000}
    field = np.full((96, 128), 300, np.uint16)
    samples = [saved(tmp_path / "shutter", field // 100, boxes=())]
    for name, peak in peaks.items():
        field[1:9, 1:9] = peak
        samples.append(saved(tmp_path / name, field))
    assert channels_and_white(samples) == (1, 65535)
