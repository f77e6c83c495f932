"""A reading is what one frame shows of one jet. Lengths are in pixels of the frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from specks.measurement.revolution import sphere_diameter

Direction = Literal["right", "down", "left", "up"]
DIRECTIONS: tuple[Direction, ...] = ("right", "down", "left", "up")  # clockwise, 90° apart
UPRIGHT = "down", "up"
LABELS = BALL, SATELLITE, STICK_TOGETHER, TRAILING_TAIL = (
    "ball",
    "satellite",
    "stick-together",
    "trailing-tail",
)
TRAIN = 3  # This many drops in a line are no dust.


class Drop(NamedTuple):
    label: str
    confidence: float | None  # None if the detector missed it
    xyxy: list[float]
    centre: list[float]  # the centre of mass
    volume: float | None  # None if the frame's edge cuts it
    along: float  # from the nozzle, or from the edge where the jet enters
    is_in_line: bool

    @property
    def diameter(self) -> float | None:
        """The diameter of a sphere with the drop's volume."""
        return self.volume and sphere_diameter(self.volume)

    @property
    def is_main(self) -> bool:
        """A main drop is whole, in free flight, and no satellite."""
        return self.label in (BALL, TRAILING_TAIL) and self.is_in_line and self.volume is not None


@dataclass(frozen=True)
class Reading:
    drops: tuple[Drop, ...] = ()  # in the order of their flight
    has_picture: bool = True
    is_faint: bool = False  # There are drops, but they do not stand clear of the noise.
    has_jet: bool = False  # liquid that is attached to the nozzle
    direction: Direction | None = None
    angle_deg: float | None = None  # clockwise from `direction`
    volume: float | None = None  # the main drops' median
    spacing: float | None = None
    breakoff: float | None = None
    jet_width: float | None = None
    nozzle_width: float | None = None
    has_nozzle: bool = False
    origin: Sequence[float] = (0, 0)  # the nozzle, or where the jet enters the frame
    place: float = 0  # of the origin, across the view: x for an upright jet, and else y
    length: float = 0  # of the jet's path through the frame

    @property
    def diameter(self) -> float | None:
        return self.volume and sphere_diameter(self.volume)

    @cached_property
    def mains(self) -> list[Drop]:
        return [drop for drop in self.drops if drop.is_main]

    @property
    def flight(self) -> float | None:
        """How far a lone drop has flown. All nozzles of a row fire at once, so this shows speed."""
        return self.mains[0].along if len(self.mains) == 1 and not self.has_jet else None

    @property
    def satellites(self) -> list[Drop]:
        return [drop for drop in self.drops if drop.label == SATELLITE and drop.is_in_line]

    @property
    def satellites_per_drop(self) -> float | None:
        return len(self.satellites) / len(mains) if (mains := self.mains) else None

    @property
    def drop_size(self) -> float | None:
        """The diameter of the main drops, even if none is yet free or whole."""
        if self.volume:
            return self.diameter
        sizes = (
            min(d.xyxy[2] - d.xyxy[0], d.xyxy[3] - d.xyxy[1])
            for d in self.drops
            if d.label != SATELLITE
        )
        return max(sizes, default=None)
