"""The watcher's settings, which are the command's options and the keys of a settings file."""

from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from specks.jet.vision.reading import Direction
from specks.line.modbus.settings import ModbusSettings
from specks.line.opcua.settings import OpcUaSettings
from specks.line.records.retention import Retention
from specks.settings import LocalPath, StrictModel
from specks.sources.camera import CameraSettings
from specks.web.settings import PageSettings

Amount = Annotated[float, Field(ge=1e-6, le=1e9)]
# Each group says one thing in several ways, so only one of it may be given.
_ALTERNATIVES = ("um_per_px", "jet_width_um", "nozzle_width_um"), ("delays_us", "delay_step_us")


class WatchSettings(StrictModel):
    model: LocalPath | None = None  # in place of the starter model
    # One of these three is the calibration.
    um_per_px: Amount | None = None
    jet_width_um: Amount | None = None
    nozzle_width_um: Amount | None = None
    frequency_hz: Amount | None = None
    # The strobe's delay for each frame in turn, or by how much it grows from one to the next.
    delays_us: tuple[float, ...] | None = Field(default=None, min_length=2)
    delay_step_us: Amount | None = None
    offset_um: NonNegativeFloat = 0  # from a nozzle that is out of view to the frame's edge
    still_drop: bool = False  # a lone drop that stands still with no nozzle in view is no dust
    direction: Direction | None = None
    nozzles: int | None = Field(default=None, ge=1, le=1000)  # in view
    region: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    gamma: float = Field(default=1, ge=0.2, le=5)  # the power that the frames were raised to
    bits: int | None = Field(default=None, ge=8, le=16)
    zone: NonNegativeFloat = 3  # spacings past the break-off in which tails and satellites may be
    steady_frames: int = Field(default=8, ge=1, le=100_000)
    good: LocalPath | None = None
    camera: CameraSettings = CameraSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for names in _ALTERNATIVES:
            if len(given := [f"`{name}`" for name in names if getattr(self, name)]) > 1:
                raise ValueError(f"give only one of {' and '.join(given)}")
        if self.region and not (
            self.region[0] < self.region[2] and self.region[1] < self.region[3]
        ):
            raise ValueError("`region` is x1, y1, x2, y2, and must have an area")
        return self

    def with_changes(self, changes: dict[str, Any]) -> Self:
        """A calibration takes the place of any other kind, and so does a way to give delays."""
        replaced = (name for names in _ALTERNATIVES if changes.keys() & names for name in names)
        return self.model_validate(dict(self) | dict.fromkeys(replaced) | changes)


class StationSettings(WatchSettings):
    """These add a page, a PLC link and records to a watcher."""

    store: LocalPath | None = None
    plc: ModbusSettings | None = None
    opcua: OpcUaSettings | None = None  # Beside `plc`, it can only read.
    page: PageSettings | None = None
    keep: Retention = Retention()
    silence_s: float = Field(default=1.5, gt=0, le=3600)  # without a frame, until "no-picture"
