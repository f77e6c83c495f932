"""A station on simulated bags, asked by a simulated PLC."""

import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import tomli_w

from specks import images
from specks.guard.run import running
from specks.guard.settings import StationSettings
from specks.guard.simulated_plc import SimulatedPlc
from specks.guard.verdicts import Fault, Verdict
from specks.progress import log
from specks.settings import read_settings
from specks.simulation.guard import bags, foreign

IMAGES = 25
_CAMERAS, _PITCH_MM, _CYCLE_S = ("top", "middle", "bottom"), 300, 2
_BAGS: tuple[list[int], ...] = (
    [],
    [foreign.FILING],
    [],
    [foreign.STAPLE, foreign.WIRE, foreign.INSECT],
)
_STATION = {
    "model": "run/model.onnx",
    "store": "records",
    "deadline_ms": 2000,  # Any PC keeps this one. A line uses 600.
    "threshold": 0.6,  # Trained so briefly, the model would stop most clean bags at its own.
    "plc": {"listen": "127.0.0.1:0"},
}


def _write_station(out: Path) -> Path:
    """Each bag has three overlapping views, 30 cm apart, as in the paper."""
    (width, height), pitch = foreign.SIZE, round(_PITCH_MM * bags.PX_PER_MM)
    for number, objects in enumerate(_BAGS):
        bag = foreign.scene(
            objects, np.random.default_rng([1, number]), (width, height + 2 * pitch)
        )[0]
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
        while time.monotonic() < ends:
            status = plc.ask()
            what = Fault(status.fault).name.lower() if status.fault else f"{status.objects} found"
            verdict = Verdict(status.verdict).name.lower()
            print(
                f"request {status.request}: {verdict}, {what}, {status.milliseconds} ms", flush=True
            )
            time.sleep(_CYCLE_S)
    log.info("to see its records again: specks guard run %s", file)
