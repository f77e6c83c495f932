"""Everything but the network that a model needs in order to run. It travels in the model file."""

import json
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from specks.errors import FileError, require_readable, validated, wrap_file_errors
from specks.runtime.view_check import Appearance
from specks.settings import StrictModel

FORMAT_VERSION = 1
METADATA_KEY = "specks"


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
    trained_on: tuple[str, ...] = ()  # fingerprints of image files
    tuned_on: tuple[str, ...] = ()  # of those that picked the checkpoint and the thresholds

    @model_validator(mode="after")
    def _one_threshold_each(self) -> Self:
        if len(self.thresholds) != len(self.class_names):
            raise ValueError(f"{len(self.class_names)} classes, {len(self.thresholds)} thresholds")
        return self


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
        return ModelCard.model_validate(content)
