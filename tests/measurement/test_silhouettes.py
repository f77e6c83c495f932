import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jet.drawn import Drawing

from specks.measurement.silhouettes import Backlit, sampled, trace


@given(st.floats(20, 50), st.floats(0, 1), st.floats(0, 0.4), st.floats(0, 0.5))
def test_a_discs_outline_is_found_to_a_fraction_of_a_pixel(diameter, shift, glint, slope):
    drawing = Drawing(120, 120).ball(60 + shift, diameter, shift, glint=glint)
    bodies = trace(Backlit(drawing.pixels(slope=slope).astype(np.float32), diameter), 0.85)
    assert len(bodies) == 1
    radii = np.hypot(*(bodies.points - drawing.at(60 + shift, shift)).T)
    assert np.abs(radii - diameter / 2).max() < 0.3
    assert bodies.darkness[0] == pytest.approx(0.85, abs=0.04)


def test_an_empty_frame_has_no_outlines_and_a_cut_body_is_marked():
    assert trace(Backlit(Drawing(80, 80).pixels().astype(np.float32), 20), 0.85) is None
    pixels = Drawing(80, 120).ball(50, 20).ball(115, 20).pixels().astype(np.float32)
    bodies = trace(Backlit(pixels, 20), 0.85)
    assert bodies.is_cut[bodies.xyxy[:, 1].argsort()].tolist() == [False, True]


def test_any_number_of_places_is_sampled_between_pixel_centres():
    ramp, x = np.tile(np.arange(50, dtype=np.float32), (9, 1)), np.linspace(1, 49, 70_000)
    assert np.abs(sampled(ramp, x + 4j) - (x - 0.5)).max() < 0.02
