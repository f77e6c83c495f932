"""The detectors by name."""

from collections.abc import Mapping
from typing import TypeVar

from specks.errors import SpecksError, validated
from specks.networks.base import Network
from specks.networks.speck import Speck, SpeckOptions
from specks.networks.yolo import Yolo, YoloOptions
from specks.settings import StrictModel

Options = SpeckOptions | YoloOptions
R = TypeVar("R", bound=StrictModel)

MODELS: dict[str, Options] = {
    "speck": SpeckOptions(stem="wide", depth=2),
    "yolov8n": YoloOptions(),
    "mbsim": YoloOptions(backbone="mobilenetv3", neck="bifpn", neck_width=32, attention="simam"),
    "mey": YoloOptions(
        p2=True, attention="gam", attention_at="coarsest", ghost_conv=True, scconv=True
    ),
    "pbesw": YoloOptions(
        p2=True,
        neck="bifpn",
        neck_width=192,
        attention="ema",
        attention_at="finest",
        pooling="simsppf",
        box_loss="wiou-v3",
    ),
}


def preset(presets: Mapping[str, R], what: str, name: str, changes: Mapping[str, object]) -> R:
    """A named model or recipe, with some of its options changed."""
    if name not in presets:
        raise SpecksError(f"unknown {what} {name!r}; choose from {', '.join(presets)}")
    base = presets[name]
    known = [key for key in type(base).model_fields if key != "kind"]
    if unknown := [key for key in changes if key not in known]:
        raise SpecksError(f"{what} {name} has no option {unknown[0]!r}; it has {', '.join(known)}")
    with validated(f"{what} {name}"):
        return base.model_validate(base.model_dump() | dict(changes))


def build(options: Options, *, classes: int, channels: int) -> Network:
    if isinstance(options, SpeckOptions):
        return Speck(options, classes=classes, channels=channels)
    return Yolo(options, classes=classes, channels=channels)
