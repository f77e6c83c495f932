"""The demo maps the paper's nine conditions, and shows the live page of a failing jet."""

import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from specks import images
from specks.errors import SpecksError, extras_explained
from specks.jet.monitor.session import Playback, WatchSession
from specks.jet.settings import StationSettings, WatchSettings
from specks.jet.sweep.recordings import run_sweep
from specks.jet.sweep.report import write_map
from specks.progress import log
from specks.settings import read_settings
from specks.simulation.jet.scene import CONDITIONS, FREQUENCY_HZ, Rig, scene

IMAGES = 450
_FRAMES_EACH, _FPS = 5, 15
# These are each frame's amplitude and pressure. The drive fades, and then recovers.
_SHIFT = [
    (amplitude, 44.2)
    for amplitude in np.interp(range(180), (60, 110, 150, 160), (170, 80, 80, 170))
]
_SETTINGS = """\
um_per_px = {um_per_px:.4f}
frequency_hz = {frequency}
store = "records"

[page]
"""


def _write_recordings(out: Path, rig: Rig, rng: np.random.Generator) -> None:
    rows = ["recording,pressure (psi),amplitude (µm)"]
    for number, (amplitude, pressure) in enumerate(CONDITIONS, 1):
        rows.append(f"recordings/{number},{pressure},{amplitude}")
        for frame in range(_FRAMES_EACH):
            pixels = scene(amplitude, pressure, rig, rng)[0]
            images.save(pixels, out / f"recordings/{number}/{frame}.png")
    (out / "conditions.csv").write_text("\n".join([*rows, ""]), encoding="utf-8")


def _show_live(out: Path, rig: Rig, rng: np.random.Generator, seconds: float) -> None:
    for frame, setting in enumerate(_SHIFT):
        images.save(scene(*setting, rig, rng)[0], out / f"shift/{frame}.png")
    text = _SETTINGS.format(um_per_px=rig.um_per_px, frequency=FREQUENCY_HZ)
    (out / "jet.toml").write_text(text, encoding="utf-8")
    settings = read_settings(out / "jet.toml", StationSettings)
    with (
        suppress(KeyboardInterrupt),
        closing(WatchSession(str(out / "shift"), settings, Playback(_FPS, loop=True))) as run,
    ):
        print(f"Open {run.page} in the next {seconds:g} s. Ctrl-C ends the demo.", flush=True)
        ends, status = time.monotonic() + seconds, None
        for record in run:
            if status != record["status"]:
                status = record["status"]
                print(f"frame {record['frame']}: {status}", flush=True)
            if time.monotonic() > ends:
                break
    again = f"{out / 'shift'} --settings {out / 'jet.toml'} --loop"
    log.info("to see it again: specks jet watch %s", again)


def show(out: Path, seconds: float) -> None:
    rng = np.random.default_rng(3)
    _write_recordings(out, rig := Rig.random(rng, "down"), rng)
    settings = WatchSettings(um_per_px=rig.um_per_px, frequency_hz=FREQUENCY_HZ)
    result = run_sweep(out / "conditions.csv", settings)
    print(*result.advice[0], sep="\n")
    print(f"The map is {write_map(out / 'map', result, 'the starter model')}")
    if not seconds:
        return
    try:
        with extras_explained():
            _show_live(out, rig, rng, seconds)
    except SpecksError as error:  # the first demo must work with no more than training needs
        log.warning("no live page: %s", error)
