import numpy as np
from support import found

from specks.drawing import draw


def test_captions_do_not_hide_dense_findings():
    corners = np.mgrid[20:200:14, 20:200:14].reshape(2, -1).T
    xyxy = np.c_[corners, corners + 10]
    drawn = draw(np.full((220, 220), 90, np.uint8), found(xyxy, [0.9] * len(xyxy), [0] * len(xyxy)))
    assert all((drawn[y1:y2, x1:x2] == 90).all() for x1, y1, x2, y2 in xyxy)
    assert (drawn[:18] != 90).any()  # the first row has room for captions
