import numpy as np
import pytest

from specks.simulation.jet import scene as jet


@pytest.mark.parametrize("condition", range(9))
def test_boxes_hug_dark_drops(condition):
    pixels, xyxy, class_id = jet.scene(condition, np.random.default_rng(condition))
    assert pixels.shape == (1020, 136)
    assert {jet.BALL, jet.STICK_TOGETHER} <= set(class_id)
    for x1, y1, x2, y2 in xyxy[class_id == jet.BALL][:-1].round().astype(int):
        row = pixels[(y1 + y2) // 2]
        assert max(row[x1 + 2], row[x2 - 3]) < min(row[x1 - 3], row[x2 + 2])
