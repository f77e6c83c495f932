import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from support import scene, write, write_set

import specks
from specks.guard.robot import Robot
from specks.guard.run import running
from specks.guard.settings import StationSettings
from specks.settings import read_settings


@pytest.fixture(scope="session")
def station_model(tmp_path_factory):
    root = tmp_path_factory.mktemp("station")
    data = write_set(root / "data", {"train": 40, "val": 10}, lambda seed: bag(seed, seed % 5))
    return specks.train(data, root / "run", epochs=150, device="cpu").model


def bag(seed, count):
    """A striped surface, so that a clean one is no empty view."""
    pixels, xyxy, class_id = scene(seed, count=count)
    pixels[:, ::8] -= 30
    pixels[:, 1::8] -= 30
    pixels[pixels.shape[0] // 2 :] += 20
    return pixels, xyxy, class_id


@pytest.fixture
def frames():
    return SimpleNamespace(clean=bag(800, 0)[0], also_clean=bag(801, 0)[0], dirty=bag(802, 2)[0])


@pytest.fixture
def station_file(station_model, tmp_path):
    def make(
        *pictures,
        top="deadline_ms = 3000",
        camera='source = "left"',
        plc='listen = "127.0.0.1:0"',
        page="",
    ):
        for index, pixels in enumerate(pictures):
            write(tmp_path / "left" / f"{index}.png", pixels)
        text = f"model = {json.dumps(str(station_model))}\nstore = 'records'\n{top}\n[[cameras]]\n{camera}\n"
        return write(
            tmp_path / "station.toml", f"{text}[plc]\n{plc}\n[page]\nlisten = '127.0.0.1:0'\n{page}"
        )

    return make


@pytest.fixture
def start(station_file):
    with ExitStack() as stack:

        def begin(*pictures, **sections):
            settings = read_settings(station_file(*pictures, **sections), StationSettings)
            live = stack.enter_context(running(settings))
            return live, stack.enter_context(closing(Robot(live.plc)))

        yield begin
