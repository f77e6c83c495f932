from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from specks.cli.console import (
    Bits,
    Json,
    NewFolder,
    amount,
    group,
    print_json,
    print_table,
    printable,
    warn_once_of_dropped_frames,
)
from specks.errors import first_complaint
from specks.progress import log

if TYPE_CHECKING:
    from specks.jet.settings import StationSettings

_PAGE_FPS = 25


def _option(metavar: str, purpose: str) -> Any:
    return typer.Option(metavar=metavar, help=purpose, show_default=False)


JetModel = Annotated[
    Path | None, typer.Option("--model", metavar="MODEL", help="In place of the starter model.")
]
Scale = Annotated[float | None, _option("X", "The size of a pixel. Without one, sizes are pixels.")]
JetWidth = Annotated[float | None, _option("W", "Calibrate on the jet's width at the nozzle.")]
NozzleWidth = Annotated[float | None, _option("W", "Calibrate on the outer width of the nozzle.")]
Frequency = Annotated[float | None, _option("F", "Of the drive, for the velocity.")]
DelayStep = Annotated[float | None, _option("T", "On demand: each frame is strobed so much later.")]
Delays = Annotated[str | None, _option("T,T,...", "On demand: each frame's delay.")]
Nozzles = Annotated[int | None, _option("N", "How many are in view, so that dead ones are named.")]
Offset = Annotated[float | None, _option("X", "From a nozzle out of view to the frame's edge.")]
StillDrop = Annotated[
    bool | None,
    typer.Option("--still-drop", help="A lone drop at a fixed delay, with no nozzle in view."),
]
Direction = Annotated[
    Literal["down", "up", "left", "right"] | None, typer.Option(help="If it is not found rightly.")
]
Region = Annotated[str | None, _option("X1,Y1,X2,Y2", "Look only here.")]
Gamma = Annotated[float | None, _option("G", "Undo a power that the frames were raised to.")]
Zone = Annotated[float | None, _option("N", "Spacings in which satellites may be. [default: 3]")]

app = group("The jet watcher, which tells whether an inkjet breaks up cleanly.")


def _settings(given: dict[str, Any], file: Path | None = None) -> StationSettings:
    """`given` is a command's arguments. Those that are settings override the file's."""
    from pydantic import ValidationError

    from specks.jet.settings import StationSettings
    from specks.settings import read_settings

    stored = read_settings(file, StationSettings) if file else StationSettings()
    changes = {
        name: given[name] for name in StationSettings.model_fields if given.get(name) is not None
    }
    for name, value in changes.items():
        if isinstance(value, Path):
            changes[name] = value.absolute()
        elif name in ("region", "delays_us"):
            changes[name] = value.split(",")
        elif name == "page":
            changes[name] = dict(stored.page or {}) | {"listen": value}
        elif name == "plc":
            changes[name] = dict(stored.plc or {}) | {"listen": value, "connect": None}
            if value.isdecimal():  # a port alone is for this machine, which `allow` would shut out
                changes[name]["allow"] = ()
    if "region" in changes and len(changes["region"]) != 4:
        raise typer.BadParameter("--region is X1,Y1,X2,Y2")
    try:
        return stored.with_changes(changes)
    except ValidationError as error:
        keys, message = first_complaint(error)
        option = f"--{keys[0]}: ".replace("_", "-") if keys else ""
        raise typer.BadParameter(option + message) from None


def _line(record: dict[str, Any]) -> str:
    from specks.jet.monitor.causes import nozzles_in_words, standing
    from specks.jet.vision.record import in_words

    values = [f"{name} {value}" for name, value in in_words(record).items()]
    status = record["status"] + "".join(f" ({name})" for name in record["drifted"])
    if (nozzles := len(record["jets"])) > 1:
        faults = (f"{name} at {nozzles_in_words(own)}" for name, own in standing(record).items())
        status = f"{nozzles} nozzles, {'; '.join(faults) or status}"
    count = len(record["drops"])
    facts = ", ".join([status, f"{count} drop{'s' * (count != 1)}", *values])
    return printable(f"{record['source']} [{record['frame']}]: {facts}")


@app.command()
def watch(
    source: Annotated[
        str, typer.Argument(help="An image, video, folder, rtsp:// address or camera.")
    ],
    model: JetModel = None,
    um_per_px: Scale = None,
    jet_width_um: JetWidth = None,
    nozzle_width_um: NozzleWidth = None,
    frequency_hz: Frequency = None,
    delay_step_us: DelayStep = None,
    delays_us: Delays = None,
    offset_um: Offset = None,
    still_drop: StillDrop = None,
    direction: Direction = None,
    nozzles: Nozzles = None,
    region: Region = None,
    gamma: Gamma = None,
    bits: Bits = None,
    zone: Zone = None,
    steady_frames: Annotated[
        int | None, _option("N", "Alarms go by the last N frames; 1 for stills. [default: 8]")
    ] = None,
    good: Annotated[
        Path | None, _option("FILE", "Raise an alarm on drift from this state.")
    ] = None,
    save_good: Annotated[
        Path | None, _option("FILE", "At the end, save the state as good.")
    ] = None,
    json: Json = False,
    out: Annotated[Path | None, _option("DIR", "A new folder for tables and drawn frames.")] = None,
    page: Annotated[str | None, _option("PORT", "Serve the live page.")] = None,
    plc: Annotated[str | None, _option("PORT", "Serve the status over Modbus.")] = None,
    store: Annotated[Path | None, _option("DIR", "Keep records here.")] = None,
    settings: Annotated[Path | None, _option("FILE", "A TOML file with these and more.")] = None,
    fps: Annotated[float | None, amount("F", "Play a recording at this rate.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Play a recording until Ctrl-C.")] = False,
) -> None:
    """Label and measure the drops in each frame, and say whether the jet is healthy."""
    chosen = _settings(locals(), settings)
    from specks.jet.monitor.session import Playback, WatchSession
    from specks.sources.reader import is_live

    if is_live(source) and (fps or loop):
        raise typer.BadParameter("--fps and --loop are for recordings")
    if save_good and not save_good.parent.is_dir():
        raise typer.BadParameter(f"--save-good: there is no folder {save_good.parent}")
    if chosen.page and not is_live(source):
        fps = fps or _PAGE_FPS
    record = None
    # Ctrl-C is how an endless watch is meant to end.
    endings = [KeyboardInterrupt] if loop or is_live(source) else []
    with closing(WatchSession(source, chosen, Playback(fps, loop), save_good, out)) as run:
        with suppress(*endings):
            for record in run:
                if record["dropped"] and is_live(source):
                    warn_once_of_dropped_frames(record["source"])
                if json:
                    print_json(record)
                else:
                    print(_line(record), flush=True)
        run.save_good()
    if record and not record["um_per_px"] and (chosen.jet_width_um or chosen.nozzle_width_um):
        log.warning("no frame showed the width to calibrate on, so sizes are in pixels")
    if run.failures:
        raise typer.Exit(1)


@app.command("map")
def map_(
    conditions: Annotated[
        Path,
        typer.Argument(
            help="A CSV file of recordings and their settings, or a folder with those in its names."
        ),
    ],
    out: NewFolder,
    model: JetModel = None,
    by: Annotated[
        list[str] | None, _option("COLUMN", "A setting; repeatable. [default: those that vary]")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, metavar="N", help="Of each recording.")] = 200,
    target_volume: Annotated[
        float | None, amount("V", "Aim for this, in pL, or in px³ without a calibration.")
    ] = None,
    target_velocity: Annotated[
        float | None, amount("V", "Aim for this, in m/s, or in px/s without a calibration.")
    ] = None,
    um_per_px: Scale = None,
    jet_width_um: JetWidth = None,
    nozzle_width_um: NozzleWidth = None,
    frequency_hz: Frequency = None,
    delay_step_us: DelayStep = None,
    delays_us: Delays = None,
    offset_um: Offset = None,
    still_drop: StillDrop = None,
    direction: Direction = None,
    nozzles: Nozzles = None,
    region: Region = None,
    gamma: Gamma = None,
    bits: Bits = None,
    zone: Zone = None,
    json: Json = False,
) -> None:
    """Map the drop states over a printer's settings, and recommend one."""
    chosen = _settings(locals())
    from specks.datasets.spreadsheet import value_text
    from specks.files import require_empty
    from specks.jet.sweep.recordings import UNREADABLE, run_sweep
    from specks.jet.sweep.report import write_map

    require_empty(out)
    given = {"volume": target_volume, "velocity": target_velocity}
    aim = {name: value for name, value in given.items() if value}
    result = run_sweep(conditions, chosen, by or (), frames, aim)
    report = write_map(out, result, model or "the starter model")
    if json:
        print_json(result.summary())
    else:
        rows = (
            [each.name, *map(value_text, each.setting), each.state, f"{each.clean_share:.0%}"]
            for each in result.recordings
        )
        print_table(["recording", *map(printable, result.columns), "state", "clean"], rows)
        advice = (line for lines in result.advice for line in lines if line)
        print(*map(printable, ["", *result.problems, *advice, f"Open {report}"]), sep="\n")
    if any(each.state == UNREADABLE for each in result.recordings):
        raise typer.Exit(1)
