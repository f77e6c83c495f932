import numpy as np
import pytest

from specks.simulation.guard import bags, unfamiliar

LENGTHS_MM = {
    "shard": (4.5, 10),
    "pebble": (4, 16),
    "cap": (29.5, 30.5),
    "bar": (68, 105),
    "glove": (150, 235),
    "rag": (90, 360),
}


@pytest.mark.parametrize("kind", unfamiliar.KINDS)
def test_an_object_has_its_true_size_and_fills_its_box(kind):
    picture = np.full((1800, 1800, 3), 255, np.uint8)
    xyxy = unfamiliar.lay_on(picture, kind, np.random.default_rng(2))
    rows, columns = (picture[..., 2] < 245).nonzero()
    shadow_px = 5
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == pytest.approx(
        xyxy, abs=shadow_px
    )
    shortest, longest = LENGTHS_MM[kind]
    assert shortest <= max(xyxy[2:] - xyxy[:2]) / bags.PX_PER_MM <= longest


def test_an_object_may_be_larger_than_the_frame():
    pixels, xyxy = unfamiliar.scene("glove", np.random.default_rng(0), (900, 700))
    assert pixels.shape == (700, 900, 3)
    assert (xyxy[:2] < xyxy[2:]).all() and (xyxy[2:] <= (900, 700)).all()
