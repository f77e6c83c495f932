import json
from contextlib import ExitStack, closing
from types import SimpleNamespace

import onnx
import pytest
from support import STORED, scene, write

from specks.guard.run import running
from specks.guard.settings import StationSettings
from specks.guard.simulated_plc import SimulatedPlc
from specks.runtime.image_stats import image_stats
from specks.settings import read_settings


@pytest.fixture(scope="session")
def station_model(tmp_path_factory):
    """This is a stored model, told that its training frames looked like the bags."""
    model, file = (
        onnx.load(STORED / "1/run/model.onnx"),
        tmp_path_factory.mktemp("model") / "m.onnx",
    )
    looks = [image_stats(bag(seed, seed % 5)[0], 255).model_dump() for seed in range(40)]
    (entry,) = (entry for entry in model.metadata_props if entry.key == "specks")
    card = json.loads(entry.value) | {"stop_threshold": 0.5}
    for key, extreme in (("least", min), ("most", max)):
        card["appearance"][key] = {name: extreme(look[name] for look in looks) for name in looks[0]}
    entry.value = json.dumps(card)
    onnx.save(model, file)
    return file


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
        page_port=0,
    ):
        for index, pixels in enumerate(pictures):
            write(tmp_path / "left" / f"{index}.png", pixels)
        model = "" if "[[products]]" in top else f"model = {json.dumps(str(station_model))}"
        text = f"{model}\nstore = 'records'\n{top}\n[[cameras]]\n{camera}\n"
        return write(
            tmp_path / "station.toml",
            f"{text}[plc]\n{plc}\n[page]\nlisten = '127.0.0.1:{page_port}'\n{page}",
        )

    return make


@pytest.fixture
def start(station_file):
    with ExitStack() as stack:

        def begin(*pictures, **sections):
            stack.close()  # A second call restarts the station.
            settings = read_settings(station_file(*pictures, **sections), StationSettings)
            live = stack.enter_context(running(settings))
            return live, stack.enter_context(closing(SimulatedPlc(live.plc)))

        yield begin
