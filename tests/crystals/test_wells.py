import numpy as np
import pytest
from screens import emulsion, grid, screened
from support import write
from wells import bubble, well

from specks.crystals.droplets import find_droplets

NONE = np.empty((0, 4))


@pytest.mark.parametrize("seed", range(100, 112))
def test_the_drop_is_found_and_neither_its_well_nor_its_bubbles(seed):
    pixels, circle, crystals = well(seed)
    dust = np.array([[5.0, 5, 15, 15]]) + 14 * np.arange(seed % 2 * 20)[:, None] * [0, 1, 0, 1]
    found = find_droplets(pixels.astype(np.float32), np.r_[crystals, dust], NONE)
    assert found.circles.tolist() == [pytest.approx(circle, abs=0.12 * circle[2])]
    assert found.holder.tolist() == [0] * len(crystals) + [-1] * len(dust)


def test_bubbles_and_ignored_findings_among_droplets_are_no_droplets():
    pixels = emulsion("." * 10, grid()[2:])
    pixels = bubble(bubble(pixels, *grid()[0], 26), *grid()[1], 17).astype(np.float32)
    ignored = np.r_[grid()[2] - 27, grid()[2] + 27][None]
    circles = find_droplets(pixels, NONE, ignored).circles
    assert sorted(circles[:, :2].round(-1).tolist()) == sorted(
        (grid()[3:] + 0.5).round(-1).tolist()
    )


def test_a_bubble_in_a_slurry_is_no_droplet():
    pixels = bubble(np.random.default_rng(0).normal(150, 3, (300, 400)), 100, 120, 40)
    assert not len(find_droplets(pixels.astype(np.float32), NONE, NONE).circles)


def test_each_well_of_a_plate_counts_as_one_droplet(tmp_path):
    for seed in range(4):
        write(tmp_path / f"plate/A1/{seed}.png", well(seed)[0])
    tables = screened(tmp_path / "plate", tmp_path / "out")
    assert [(row["unit"], row["n"]) for row in tables["conditions"]] == [("droplets", "4")]
    assert [row["droplets"] for row in tables["images"]] == ["1"] * 4
