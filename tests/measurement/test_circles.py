import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support import real

from specks.images import with_channels
from specks.measurement.circles import find_circles
from specks.simulation.crystals import scene
from specks.sources.reader import read_image


def precision_and_recall(grey, truth):
    found = find_circles(grey.astype(np.float32))
    near = cdist(truth[:, :2], found[:, :2]) < truth[:, 2:] / 2

    def whole(c):
        return ((c[:, :2] >= c[:, 2:]) & (c[:, :2] + c[:, 2:] <= grey.shape[::-1])).all(1)

    return near[:, whole(found)].any(0).mean(), near[whole(truth)].any(1).mean()


@pytest.mark.parametrize("glows", [False, True])
@pytest.mark.parametrize("radius", [10, 24, 70])
def test_packed_droplets_of_any_size_are_found(radius, glows):
    rng = np.random.default_rng(radius)
    droplets = scene.scatter(rng, radius, 480)
    truth = np.array([[*droplet.centre, droplet.radius] for droplet in droplets])
    assert min(precision_and_recall(scene.render(droplets, rng, glows, 480), truth)) >= 0.98


def test_a_disc_gives_its_centre_and_radius():
    y, x = np.mgrid[:200, :240] + 0.5
    grey = (41.3 - np.hypot(x - 101.2, y - 90.7) + 0.5).clip(0, 1).astype(np.float32)
    assert find_circles(1000 * grey) == pytest.approx(np.array([[101.2, 90.7, 41.3]]), abs=0.4)


@pytest.mark.parametrize("blur", [0.1, 3, 5, 9])
def test_noise_and_a_mottled_background_hold_no_circles(blur):
    noise = np.random.default_rng(0).normal(100, 50, (300, 400)).astype(np.float32)
    assert len(find_circles(cv2.GaussianBlur(noise, (0, 0), blur))) == 0


@pytest.mark.parametrize(("scale", "gain"), [(1, 1), (0.5, 0.1), (2.5, -200)])
def test_real_droplets_at_any_scale_and_contrast(scale, gain):
    folder = real("microdroplets")
    grey = with_channels(read_image(folder / "2.bmp").pixels, 1) * float(gain)
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    truth = np.loadtxt(folder / "2.tsv")[:, :3] * scale
    assert min(precision_and_recall(grey, truth)) >= 0.98


@pytest.mark.parametrize("dimming", [5, 20, 80])
def test_vignetting_is_no_circle(dimming):
    y, x = np.mgrid[-1:1:480j, -1.33:1.33:640j]
    grey = 200 - dimming * (x**2 + y**2) / 2 + np.random.default_rng(0).normal(0, 4, x.shape)
    assert len(find_circles(grey.astype(np.float32))) == 0
