import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from specks import images


@given(st.sampled_from([0.125, 0.25, 0.4, 0.5, 0.8, 1.7]), st.integers(400, 420))
def test_rescaling_moves_a_point_by_exactly_the_scale(scale, side):
    y, x = np.mgrid[:side, :side] + 0.5
    blob = (60000 * np.exp(-((x - 301) ** 2 + (y - 113) ** 2) / 600)).astype(np.uint16)
    small = images.rescaled(blob, scale).astype(float)
    y, x = np.mgrid[: small.shape[0], : small.shape[1]] + 0.5
    centre = np.array([(x * small).sum(), (y * small).sum()]) / small.sum()
    assert np.allclose(centre, (301 * scale, 113 * scale), atol=0.03)
