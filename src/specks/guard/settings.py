"""The station file."""

import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from specks.errors import first_complaint
from specks.images import MAX_PIXELS
from specks.line.link import require_live_or_loopback
from specks.line.modbus.settings import ModbusSettings
from specks.line.opcua.settings import OpcUaSettings
from specks.line.records.retention import Retention
from specks.settings import LocalPath, StrictModel, beside_the_file
from specks.sources.camera import CameraSettings
from specks.sources.reader import is_camera, is_live
from specks.web.settings import PageSettings

Region = tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt]


class StationCamera(CameraSettings):
    source: str
    name: str = ""
    size: tuple[PositiveInt, PositiveInt] | None = None  # of its frames, if not as in training
    region: Region | None = None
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


class CameraChanges(StrictModel):
    """What a product may set for a camera. None of it needs the camera to be opened afresh."""

    exposure_us: PositiveFloat | None = None
    gain_db: float | None = None
    region: Region | None = None
    position_mm: tuple[float, float] | None = None
    px_per_mm: PositiveFloat | None = None


class ProductSettings(StrictModel):
    number: int = Field(ge=0, le=65534)
    name: str = ""
    model: LocalPath
    threshold: float | None = Field(default=None, gt=0, lt=1)
    cameras: dict[str, CameraChanges] = {}  # by the camera's name


class StationSettings(StrictModel):
    model: LocalPath | None = None  # This and `threshold` are for a station with one product.
    threshold: float | None = Field(default=None, gt=0, lt=1)
    products: list[ProductSettings] = Field(default=[], max_length=100)
    watch_models: bool = True
    store: LocalPath
    deadline_ms: float = Field(default=600, gt=0, le=60_000)
    go_ms: float = Field(default=2000, gt=0, le=60_000)
    cameras: list[StationCamera] = Field(min_length=1, max_length=16)
    plc: ModbusSettings | None = ModbusSettings()
    opcua: OpcUaSettings | None = None
    requests_from: Literal["plc", "opcua"] = "plc"  # The other link can only read.
    page: PageSettings = PageSettings()
    keep: Retention = Retention()

    @model_validator(mode="before")
    @classmethod
    def _opcua_alone_opens_no_modbus(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("opcua") is not None and "plc" not in given:
            return {"plc": None, "requests_from": "opcua"} | given
        return given

    @property
    def all_products(self) -> list[ProductSettings]:
        """A station file that lists no products has one, whose number is 0."""
        if self.model is None:
            return self.products
        return [ProductSettings(number=0, model=self.model, threshold=self.threshold)]

    def cameras_for(self, product: ProductSettings) -> list[StationCamera]:
        """Returns the station's cameras with this product's changes."""
        cameras = []
        for camera in self.cameras:
            changes = product.cameras.get(camera.title, CameraChanges())
            try:
                cameras.append(
                    StationCamera(**dict(camera) | changes.model_dump(exclude_none=True))
                )
            except ValidationError as error:
                place = f"product {product.number}, camera {camera.title}"
                raise ValueError(f"{place}: {first_complaint(error)[1]}") from None
        return cameras

    @model_validator(mode="after")
    def _products_are_clear(self) -> Self:
        if self.products and (self.model or self.threshold):
            raise ValueError("with [[products]], `model` and `threshold` belong in each product")
        if not (self.products or self.model):
            raise ValueError("give `model`, or list [[products]]")
        numbers = [product.number for product in self.products]
        titles = [camera.title for camera in self.cameras]
        for product in self.products:
            if numbers.count(product.number) > 1:
                raise ValueError(f"product {product.number} is listed twice")
            if title := next((each for each in product.cameras if titles.count(each) != 1), None):
                raise ValueError(
                    f"product {product.number} needs one camera named {title!r}, "
                    f"and the cameras are {', '.join(titles)}"
                )
        return self

    @model_validator(mode="after")
    def _cameras_are_safe(self) -> Self:
        setups = list(map(self.cameras_for, self.all_products))
        if any(len({camera.position_mm is None for camera in each}) > 1 for each in setups):
            raise ValueError("give `position_mm` for every camera, or for none")
        for variants in zip(*setups, strict=True):
            for key in ("exposure_us", "gain_db"):
                # A camera keeps what it has, so one product would get the last one's value.
                if len({getattr(camera, key) is None for camera in variants}) > 1:
                    raise ValueError(
                        f"only some products give {variants[0].title} its `{key}`; "
                        "give one in [[cameras]] for the others"
                    )
        live = [camera.source for camera in self.cameras if is_camera(camera.source)]
        if len(set(live)) < len(live):
            raise ValueError("a camera is listed twice")
        return self

    @model_validator(mode="after")
    def _links_are_safe(self) -> Self:
        for link in [own for own in (self.plc, self.opcua) if own]:
            for camera in self.cameras:
                require_live_or_loopback(camera.source, link)
        if getattr(self, self.requests_from) is None:
            raise ValueError(f"`requests_from` names [{self.requests_from}], which is not there")
        plc = self.plc if self.requests_from == "plc" else None
        is_short = plc and plc.connect and not plc.long_blocks
        if is_short and any(product.number for product in self.products):
            raise ValueError("to read the product from the PLC, add `long_blocks = true` to [plc]")
        return self
