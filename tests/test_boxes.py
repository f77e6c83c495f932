import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

from specks import boxes


@given(st.integers(0, 10**6), st.integers(0, 300), st.floats(0.001, 0.95))
def test_the_sweep_finds_the_pairs_that_pycocotools_does(seed, count, least):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-30, rng.choice([30, 400], 2), (count, 2))
    xywh = np.c_[corners, rng.uniform(1, 40, (count, 2)) * rng.choice([1] * 19 + [9], (count, 1))]
    first, second, iou = boxes.overlapping_pairs(
        np.c_[xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], least
    )
    truth = np.reshape(mask.iou(xywh, xywh, [0] * count), (count, count))
    expected = np.argwhere(np.triu(truth >= least, 1)).tolist()
    assert sorted(np.c_[first, second].tolist()) == expected
    assert np.allclose(iou, truth[first, second])
