"""Everything but the network that a model needs in order to run. It travels in the model file."""

import json
import math
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from specks.detections import UNKNOWN
from specks.errors import FileError, require_readable, validated, wrap_file_errors
from specks.runtime.palette import Palette
from specks.runtime.view_check import Appearance
from specks.settings import StrictModel

FORMAT_VERSION = 2  # Version 1 has none of the fields that have defaults.
METADATA_KEY = "specks"
MOST_CAMERAS = 16


class Preparation(StrictModel):
    """How a frame is turned into the network's input."""

    channels: Literal[1, 3]
    intensity_range: tuple[Literal[0], Annotated[int, Field(ge=255, le=65535)]] = (0, 255)
    gamma: PositiveFloat = 1.0  # applied inside the graph
    scale: PositiveFloat = 1.0
    long_side: PositiveInt | None = None  # if set, each frame is scaled to this instead

    @property
    def white(self) -> int:
        return self.intensity_range[1]

    def scale_for(self, width: int, height: int) -> float:
        scale = self.long_side / max(width, height) if self.long_side else self.scale
        return max(scale, min(2 / min(width, height), 1))  # never down to nothing


class Tiling(StrictModel):
    """How a prepared frame is fed to the network."""

    strides: tuple[PositiveInt, ...]  # of the outputs
    multiple: PositiveInt  # of the input's sides
    fill: tuple[int, ...]  # the padding's value in each channel
    tile_wh: tuple[PositiveInt, PositiveInt]
    margin: int  # a tile's findings this close to a cut belong to its neighbour
    exact: bool = False  # the network pools over its whole input, so that size must not change
    # The frame is also run at half its size, and so on. The graph has outputs for each level.
    pyramid_levels: int = Field(default=1, ge=1, le=8)


class SecondLookSettings(StrictModel):
    classes: tuple[str, ...] = ()  # It judges only these, of which it has seen true examples.
    min_confidence: float = Field(default=0.05, ge=0, le=1)  # It judges no fainter candidate.
    side: PositiveInt = 48  # of the classifier's input
    context: PositiveFloat = 1.25  # A crop is this many times as wide as its box is long.
    least_window_px: PositiveFloat = 32  # The crop of a smaller box still shows this much.
    most_crops: PositiveInt = 192  # The classifier sees no more than this for one frame.


class PatchMemorySettings(StrictModel):
    patches: PositiveInt  # Every frame is resized to about this many, and keeps its shape.
    patch_px: PositiveInt

    def input_wh(self, width: int, height: int) -> tuple[int, int]:
        short = max(round(math.sqrt(self.patches * min(width, height) / max(width, height))), 1)
        sides = self.patches // short * self.patch_px, short * self.patch_px
        return sides if width > height else sides[::-1]


class Scale(StrictModel):
    """Turns a part's own measure into a confidence, by a logistic curve."""

    gain: PositiveFloat
    offset: float

    def confidence(self, measure: NDArray) -> NDArray:
        return np.exp(-np.logaddexp(0, -(self.gain * measure + self.offset))).astype(np.float32)


class UnknownScales(StrictModel):
    """There is a scale for each part that finds `unknown` objects."""

    painted: Scale | None = None  # This is for the network's log-odds.
    memory: Scale | None = None  # This is for the logarithm of the patch memory's distance.
    palette: Scale | None = None  # This is for the palette's distance.


class FalseStops(StrictModel):
    """How the station's threshold was set on good frames that took no part in training."""

    budget: float = Field(gt=0, lt=1)
    frames: NonNegativeInt
    # There is an entry for a station with one camera, with two, and so on.
    thresholds: tuple[float, ...] = Field(min_length=MOST_CAMERAS)
    supported: tuple[float, ...] = Field(min_length=MOST_CAMERAS)  # the share of parts, at most


class ModelCard(StrictModel):
    format_version: int = FORMAT_VERSION
    architecture: str
    class_names: tuple[str, ...]
    thresholds: tuple[float, ...]
    stop_threshold: float  # for a station that stops on any finding
    nms_iou: float
    preparation: Preparation
    tiling: Tiling
    appearance: Appearance
    outlined: tuple[str, ...] = ()  # These classes' findings have outlines.
    trained_on: tuple[str, ...] = ()  # fingerprints of image files
    tuned_on: tuple[str, ...] = ()  # of those that picked the checkpoint and the thresholds
    # The graphs of these two parts are in the model file's metadata too.
    second_look: SecondLookSettings | None = None
    patch_memory: PatchMemorySettings | None = None
    palette: Palette | None = None
    unknown: UnknownScales | None = None
    false_stops: FalseStops | None = None

    @model_validator(mode="after")
    def _one_threshold_each(self) -> Self:
        if len(self.thresholds) != len(self.class_names):
            raise ValueError(f"{len(self.class_names)} classes, {len(self.thresholds)} thresholds")
        if self.unknown and UNKNOWN not in self.class_names:
            raise ValueError(f"the class {UNKNOWN} is missing")
        return self

    def stop_threshold_for(self, cameras: int) -> float:
        """Returns the threshold at which all of a part's frames together keep the budget."""
        return self.false_stops.thresholds[cameras - 1] if self.false_stops else self.stop_threshold


def stored_json(metadata: dict[str, str] | None, file: object, newest_version: int) -> dict:
    """Specks's entry in a file's metadata, if this release can read it."""
    if not metadata or METADATA_KEY not in metadata:
        raise FileError(file, "was not written by Specks")
    with wrap_file_errors(file, "has damaged metadata", ValueError, KeyError, TypeError):
        content = json.loads(metadata[METADATA_KEY])
        require_readable(file, content["format_version"], newest_version)
    return content


def read_card(metadata: dict[str, str], file: object) -> ModelCard:
    content = stored_json(metadata, file, FORMAT_VERSION)
    with validated(file):
        return ModelCard.model_validate(content | {"format_version": FORMAT_VERSION})
