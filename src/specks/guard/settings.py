"""The station file."""

import math
from pathlib import Path
from typing import Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from specks.images import MAX_PIXELS
from specks.line.link import require_live_or_loopback
from specks.line.modbus.settings import ModbusSettings
from specks.line.records.retention import Retention
from specks.settings import LocalPath, StrictModel, beside_the_file
from specks.sources.camera import CameraSettings
from specks.sources.reader import is_camera, is_live
from specks.web.settings import PageSettings


class StationCamera(CameraSettings):
    source: str
    name: str = ""
    size: tuple[PositiveInt, PositiveInt] | None = None  # of its frames, if not as in training
    region: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    position_mm: tuple[float, float] | None = None  # of the frame's top left corner, on the bag
    px_per_mm: PositiveFloat | None = None

    @field_validator("source")
    @classmethod
    def _camera_or_folder(cls, source: str, info: ValidationInfo) -> str:
        if is_camera(source):
            return source
        if is_live(source):
            raise ValueError("a stream may be seconds old; use a basler: or genicam: camera")
        return str(beside_the_file(Path(source), info))

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.position_mm is None) != (self.px_per_mm is None):
            raise ValueError("give `position_mm` and `px_per_mm` together")
        if self.region and not (
            self.region[0] < self.region[2] and self.region[1] < self.region[3]
        ):
            raise ValueError("`region` is x1, y1, x2, y2, and must have an area")
        if math.prod(self.stated_size or ()) > MAX_PIXELS:
            raise ValueError(f"a frame may have up to {MAX_PIXELS:,} pixels")
        return self

    @property
    def stated_size(self) -> tuple[int, int] | None:
        return self.size or (self.sensor_region and self.sensor_region[2:])

    @property
    def title(self) -> str:
        return self.name or (self.source if is_camera(self.source) else Path(self.source).name)


class StationSettings(StrictModel):
    model: LocalPath
    store: LocalPath
    deadline_ms: float = Field(default=600, gt=0, le=60_000)
    go_ms: float = Field(default=2000, gt=0, le=60_000)
    threshold: float | None = Field(default=None, gt=0, lt=1)
    cameras: list[StationCamera] = Field(min_length=1, max_length=16)
    plc: ModbusSettings = ModbusSettings()
    page: PageSettings = PageSettings()
    keep: Retention = Retention()

    @model_validator(mode="after")
    def _safe(self) -> Self:
        for camera in self.cameras:
            require_live_or_loopback(camera.source, self.plc)
        if len({camera.position_mm is None for camera in self.cameras}) > 1:
            raise ValueError("give `position_mm` for every camera, or for none")
        live = [camera.source for camera in self.cameras if is_camera(camera.source)]
        if len(set(live)) < len(live):
            raise ValueError("a camera is listed twice")
        return self
