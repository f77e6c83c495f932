import math

import numpy as np
import pytest
from jet.drawn import Drawing, sphere

from specks.measurement.revolution import Rows, sphere_diameter
from specks.measurement.silhouettes import Backlit, trace


def solid_of(drawing, **optics):
    bodies = trace(Backlit(drawing.pixels(**optics).astype(np.float32), 30), 0.85)
    offsets = bodies.points - drawing.start
    rows = Rows(bodies, offsets @ drawing.forward, offsets @ drawing.sideways)
    return rows.solids(rows.start, rows.stop, bodies.blur)


@pytest.mark.parametrize("degrees", [0, 90, 200, 315])
def test_a_truncated_cone_at_any_heading(degrees):
    solid = solid_of(Drawing(160, 160, degrees).cone(40, 120, 12, 30))
    assert solid.volume == pytest.approx([math.pi / 12 * 80 * (12**2 + 12 * 30 + 30**2)], rel=0.02)
    centre = 80 / 4 * (12**2 + 2 * 12 * 30 + 3 * 30**2) / (12**2 + 12 * 30 + 30**2)
    assert solid.along == pytest.approx([40 + centre], abs=0.3)


@pytest.mark.parametrize(("blur", "glint"), [(0, 0), (2.5, 0), (1, 0.5), (1.5, 0.35)])
def test_neither_blur_nor_a_glint_changes_a_spheres_volume(blur, glint):
    solid = solid_of(Drawing(90, 90).ball(45.3, 20, glint=glint), blur=blur)
    assert solid.volume == pytest.approx([sphere(20)], rel=0.02)
    assert sphere_diameter(solid.volume) == pytest.approx([20], rel=0.007)
