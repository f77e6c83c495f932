"""A station on simulated bags, asked by a simulated PLC."""

import itertools
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from specks import images
from specks.guard.run import running
from specks.guard.settings import StationSettings
from specks.guard.simulated_plc import SimulatedPlc
from specks.guard.verdicts import Fault, Verdict
from specks.progress import log
from specks.settings import read_settings
from specks.simulation.guard import bags, dataset, foreign, unfamiliar

_VIEW = 800, 608  # This is a twentieth of a line's frame, so that the demo can see many good ones.
_LABELLED, _GOOD = 100, 400
_CAMERAS, _PITCH_MM, _CYCLE_S = ("top", "middle", "bottom"), 70, 2
_BAGS: dict[str, list[int] | str] = {
    "a clean bag": [],
    "a filing": [foreign.FILING],
    "another clean bag": [],
    "a staple, a wire and an insect": [foreign.STAPLE, foreign.WIRE, foreign.INSECT],
    "a pebble, which training never saw": "pebble",
}
_STATION = {
    "model": "run/model.onnx",
    "store": "records",
    "deadline_ms": 2000,  # Any PC keeps this one. A line uses 600.
    "plc": {"listen": "127.0.0.1:0"},
}


def simulate(out: Path) -> dict[str, Any]:
    """Writes labelled bags and good ones. Returns the options to train on them with."""
    dataset.simulate(out / "data", _LABELLED, size=_VIEW)
    dataset.simulate_good(out / "good", _GOOD, size=_VIEW)
    # The patch memory would need pretrained weights, and the demo uses no network.
    return {"good": out / "good", "recipe_options": {"patch_memory.time_share": 0}}


def _write_station(out: Path) -> Path:
    """Each bag has three overlapping views, as in the paper."""
    (width, height), pitch = _VIEW, round(_PITCH_MM * bags.PX_PER_MM)
    for number, objects in enumerate(_BAGS.values()):
        rng, size = np.random.default_rng([3, number]), (width, height + 2 * pitch)
        if isinstance(objects, str):
            bag = unfamiliar.scene(objects, rng, size)[0]
        else:
            bag = foreign.scene(objects, rng, size)[0]
        for index, name in enumerate(_CAMERAS):
            images.save(bag[index * pitch :][:height], out / "frames" / name / f"bag{number}.jpg")
    cameras = [
        {"source": f"frames/{name}", "position_mm": [0, i * _PITCH_MM], "px_per_mm": bags.PX_PER_MM}
        for i, name in enumerate(_CAMERAS)
    ]
    (out / "station.toml").write_text(tomli_w.dumps(_STATION | {"cameras": cameras}), "utf-8")
    return out / "station.toml"


def show(out: Path, seconds: float) -> None:
    file = _write_station(out)
    with (
        suppress(KeyboardInterrupt),
        running(read_settings(file, StationSettings)) as live,
        closing(SimulatedPlc(live.plc)) as plc,
    ):
        print(f"Open {live.page} in the next {seconds:g} s. Ctrl-C ends the demo.", flush=True)
        ends = time.monotonic() + seconds
        for bag in itertools.takewhile(lambda _: time.monotonic() < ends, itertools.cycle(_BAGS)):
            status = plc.ask()
            what = Fault(status.fault).name.lower() if status.fault else f"{status.objects} found"
            answer = f"{Verdict(status.verdict).name.lower()}, {what}, {status.milliseconds} ms"
            print(f"request {status.request}: {answer} ({bag})", flush=True)
            time.sleep(_CYCLE_S)
    log.info("to see its records again: specks guard run %s", file)
