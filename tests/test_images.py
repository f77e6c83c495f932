import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from specks import images
from specks.runtime import tiles
from specks.runtime.card import Tiling


@given(st.sampled_from([0.125, 0.25, 0.4, 0.5, 0.8, 1.7]), st.integers(400, 420))
def test_rescaling_moves_a_point_by_exactly_the_scale(scale, side):
    y, x = np.mgrid[:side, :side] + 0.5
    blob = (60000 * np.exp(-((x - 301) ** 2 + (y - 113) ** 2) / 600)).astype(np.uint16)
    small = images.rescaled(blob, scale).astype(float)
    y, x = np.mgrid[: small.shape[0], : small.shape[1]] + 0.5
    centre = np.array([(x * small).sum(), (y * small).sum()]) / small.sum()
    assert np.allclose(centre, (301 * scale, 113 * scale), atol=0.03)


@given(st.sampled_from([0.5, 0.7, 1.3]), st.integers(2, 70), st.integers(2, 70), st.booleans())
def test_a_padded_resize_is_opencvs_with_a_border(scale, width, height, is_grey):
    colour = np.random.default_rng(width).integers(256, size=(height, width, 3), dtype=np.uint8)
    pixels, fill = (colour[..., 0], (9,)) if is_grey else (colour, (7, 8, 9))
    plain = cv2.resize(pixels, None, fx=scale, fy=scale)
    below, right = (-side % 16 for side in plain.shape[:2])
    expected = cv2.copyMakeBorder(plain, 0, below, 0, right, cv2.BORDER_CONSTANT, value=fill)
    tiling = Tiling(strides=(8,), multiple=16, fill=fill, tile_wh=(99, 99), margin=0)
    assert np.array_equal(tiles.rescaled(pixels, scale, tiling), expected)
